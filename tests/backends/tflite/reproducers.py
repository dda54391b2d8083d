"""A reproducer for each of LiteRT's faults."""

import numpy as np

from tests.backends.reproducers import case
from tests.harness import floats, ints

_IMAGE = floats(1, 720, 720, 3, low=2.9, high=2.94)
_CODES = np.arange(-128, 128, dtype=np.int8)

REPRODUCERS = {
    "long_running_sum": case(
        "g (float[1, 720, 720, 3] x) => (float[1, 1, 1, 3] y) { y = ReduceMean(x, axes) }",
        axes=[1, 2],
        feeds=[[_IMAGE]],
        want=[[np.float32(_IMAGE.mean((1, 2), np.float64, keepdims=True))]],
    ),
    "coarse_rescaling": case(
        "g (int8[256] x) => (int8[256] y) { f = DequantizeLinear(x, fine, zero) y = QuantizeLinear(f, coarse, zero) }",
        fine=0.1113,
        coarse=1.0,
        zero=np.int8(0),
        feeds=[[_CODES]],
    ),
    "wrapping_quantization": case(
        "g (float[3] x) => (int16[3] y) { e = Exp(x) y = QuantizeLinear(e, step, zero) }",
        opset=21,
        step=1e-4,
        zero=np.int16(0),
        feeds=[[np.float32([0, 12, 60])]],
    ),
    "untaken_branch": case(
        """g (bool even, float[N] x) => (float[?] y) {
            y = If(even) <
                then_branch = pairs () => (float[?] s) { m = Reshape(x, shape) s = ReduceSum<keepdims = 0>(m, last) },
                else_branch = same () => (float[?] n) { n = Neg(x) }
            >
        }""",
        shape=[-1, 2],
        last=[1],
        feeds=[[np.False_, floats(3)], [np.True_, floats(4)]],
    ),
    "growth_from_empty": case(
        """g (float[1] x, int64 count) => (float[?] y) {
            y = Loop(count, going, none) <body = b (int64 i, bool c, float[?] a) => (bool d, float[?] z) {
                d = Identity(c)
                z = Concat<axis = 0>(a, x)
            }>
        }""",
        going=np.True_,
        none=np.zeros(0, "f"),
        feeds=[[floats(1), np.int64(3)]],
    ),
    "overwritten_view": case(
        """g (int32[4, 4, 1, 2, 3] x, int32[2, 3] z) => (int32[4, 4, 1, 2, 3] y, int32[4, 4, 1, 2, 3] w) {
            y = Sub(z, x)
            w = Mul(y, x)
        }""",
        feeds=[[ints(4, 4, 1, 2, 3), ints(2, 3)]],
    ),
    "layer_without_rows": case(
        """g (float[N, 2, 4, 4] x, bool[N] keep) => (float[?, 2, 2, 2] y) {
            found = Compress<axis = 0>(x, keep)
            y = Conv(found, w)
        }""",
        w=floats(2, 2, 3, 3),
        feeds=[[floats(3, 2, 4, 4), np.array([True, False, True])], [floats(3, 2, 4, 4), np.zeros(3, bool)]],
    ),
    "unreadable_empty_output": case(
        "g (int64[1] size) => (float[?] y) { y = ConstantOfShape(size) }", feeds=[[np.int64([2])], [np.int64([0])]]
    ),
}

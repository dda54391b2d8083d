"""For each of onnxruntime's faults, a model that shows it."""

import ml_dtypes
import numpy as np
from onnx.reference import ReferenceEvaluator

import nnport
from tests.backends.reproducers import Reproducer, case
from tests.harness import floats, ints

QUANTIZED = "q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)"
UNSIGNED = {"scale": 0.034, "zero": np.uint8(128)}
FLAT = floats(1, 16, 720, 720, low=2.9, high=2.94)
RACING = np.zeros((200_000, 1), np.int64)


def by_reference(text, x, opset=18, **keywords):
    """For a source that onnxruntime itself does not run, or runs wrongly."""
    reproducer = case(text, opset, feeds=[[x]], **keywords)
    return reproducer._replace(want=[ReferenceEvaluator(reproducer.source).run(None, {"x": x})])


def large_weights():
    """As a graph, since an ONNX source keeps its weights' type."""
    b, x, unsigned = nnport.Builder(), floats(3, 16, low=0.9), (np.float32(0.004), np.uint8(0))
    data = b.DequantizeLinear(b.QuantizeLinear(b.input("x", np.float32, x.shape), *unsigned), *unsigned)
    y = b.MatMul(data, b.DequantizeLinear(np.full((16, 8), 127, np.int8), np.float32(0.01), np.int8(0)))
    return Reproducer(b.finish(y, names=["y"]), [[x]], [[np.rint(x / 0.004) * 0.004 @ np.full((16, 8), 1.27, "f")]])


def masked_attention(mask):
    """As a graph, since an ONNX source's own Attention keeps the runtime's numbers."""
    b, x = nnport.Builder(), floats(1, 2, 3, 4)
    data = b.input("x", np.float32, x.shape)
    graph = b.finish(b.Attention(data, data, data, b.input("mask", np.float32, mask.shape)), names=["y"])
    scores = x @ x.swapaxes(2, 3) / 2 + mask
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return Reproducer(graph, [[x, mask]], [[weights / weights.sum(-1, keepdims=True) @ x]], {"opset": 23})


REPRODUCERS = {
    "normalization_without_bias": case(
        "g (float[1, 2, 4] x) => (float[1, 2, 4] y) { n = LayerNormalization(x, w) e = Exp(n) y = Add(n, e) }",
        w=floats(4),
    ),
    "reduction_over_no_axes": case(
        "g (float[2, 3] x) => (float[2, 3] y) { y = ReduceL1<noop_with_empty_axes = 1>(x) }",
        feeds=[[floats(2, 3)]],
        want=[[np.abs(floats(2, 3))]],
    ),
    "newer_type": case(
        "g (int8[3] x) => (int8[3] y) { y = Add(x, x) }", feeds=[[np.int8([1, 2, 100])]], want=[[np.int8([2, 4, -56])]]
    ),
    "inverse_real_transform": case(
        "g (float[1, 3, 2] x) => (float[1, 5, 1] y) { y = DFT<inverse = 1, onesided = 1>(x, n) }",
        n=5,
        feeds=[[floats(1, 3, 2)]],
        want=[[np.float32(np.fft.irfft(floats(1, 3, 2) @ [1, 1j], 5))[..., None]]],
    ),
    "lowest_mask_hides_rows": masked_attention(np.full((3, 3), np.finfo("f").min)),
    "mask_without_rows": masked_attention(floats(1, 3)),
    "missing_version": by_reference("g (float[4] x) => (float[4] y) { y = Swish(x) }", floats(4), 25),
    "missing_type": by_reference("g (int16[4] x) => (int16[4] y) { y = Max(x, x) }", ints(4, dtype="i2")),
    "one_hot_types": by_reference(
        "g (uint8[2] x) => (float[2, 4] y) { y = OneHot(x, depth, values) }",
        np.uint8([2, 0]),
        depth=np.int32(4),
        values=np.float32([0, 1]),
    ),
    "scatter_race": case(
        'g (float[2, 64] x, float[200000, 64] u) => (float[2, 64] y) { y = ScatterND<reduction = "add">(x, at, u) }',
        at=RACING,
        feeds=[[np.zeros((2, 64), "f"), np.ones((len(RACING), 64), "f")]] * 3,
        want=[[np.float32([[len(RACING)] * 64, [0] * 64])]] * 3,
    )._replace(is_race=True),
    "exponent_type": by_reference("g (float[4] x) => (float[4] y) { y = Pow(x, n) }", floats(4), n=np.uint32(3)),
    "early_float64_clip": by_reference(
        "g (double[4] x) => (double[4] y) { y = Clip(x, low) }", floats(4, dtype="f8"), 11, low=np.float64(0.1)
    ),
    "channel_zero_points": by_reference(
        "g (uint8[1, 2, 3, 3] x) => (int32[1, 2, 2, 2] y) { y = ConvInteger(x, w, zero, zeros) }",
        ints(1, 2, 3, 3, low=0, dtype="u1"),
        w=ints(2, 2, 2, 2, low=0, dtype="u1"),
        zero=np.uint8(1),
        zeros=np.uint8([2, 5]),
    ),
    "long_pool_sum": case(
        "g (float[1, 16, 720, 720] x) => (float[1, 16, 1, 1] y) { f = Conv(x, w) y = GlobalAveragePool(f) }",
        w=np.eye(16, dtype="f")[..., None, None],
        feeds=[[FLAT]],
        want=[[np.float32(FLAT.mean((2, 3), np.float64, keepdims=True))]],
    ),
    "statistics_updated_in_place": by_reference(
        """g (float[2, 3, 4] x) => (float[2, 3, 4] y) {
            y, m, v = BatchNormalization<training_mode = 1>(x, ones, zeros, mean, variance) }""",
        floats(2, 3, 4, low=2, high=3),
        ones=np.ones(3, "f"),
        variance=np.ones(3, "f"),
        zeros=np.zeros(3, "f"),
        mean=np.zeros(3, "f"),
        atol=1e-4,
    ),
    "missing_epsilon": case(
        "g (float[1, 2, 2, 2] x) => (float[1, 2, 2, 2] y) { y = MeanVarianceNormalization(x) }",
        feeds=[[np.ones((1, 2, 2, 2), "f")]],
        want=[[np.zeros((1, 2, 2, 2), "f")]],
    ),
    "batch_first_sequence": by_reference(
        "g (float[2, 3, 4] x) => (float[2, 3, 1, 2] y) { y = GRU<hidden_size = 2, layout = 1>(x, w, r) }",
        floats(2, 3, 4),
        w=floats(1, 6, 4),
        r=floats(1, 6, 2),
    ),
    "misplaced_padding": by_reference(
        """g (float[1, 4, H, W] x) => (float[1, 3, ?, ?] y) {
            y = Conv<auto_pad = "SAME_UPPER", dilations = [2, 3], strides = [2, 3]>(x, w) }""",
        floats(1, 4, 6, 7),
        w=floats(3, 4, 3, 2),
    ),
    "transposed_matrix_times_vector": case(
        "g (float[3, 3] x) => (float[3] y) { t = Transpose(x) y = MatMul(t, v) }", v=floats(3)
    ),
    "axes_behind_transpose": case(
        """g (float[N, 4, 6, 7] x) => (float[N, 8, 12, 7] y) {
            t = Transpose<perm = [0, 3, 1, 2]>(x) r = Resize<axes = [2, 3]>(t, , , sizes)
            y = Transpose<perm = [0, 2, 3, 1]>(r) }""",
        sizes=[8, 12],
    ),
    "relu_before_rare_type": case(
        f"g (float[40] u) => (float[40] d) {{ x = Relu(u) {QUANTIZED} }}",
        21,
        scale=0.31,
        zero=np.array(2, ml_dtypes.uint4),
    ),
    "float_weights_rounded": case(
        f"""g (float[1, 4, 3, 3] x) => (float[1, 2, 3, 3] y) {{
            {QUANTIZED} c = Conv(d, w) r = QuantizeLinear(c, scale, zero) y = DequantizeLinear(r, scale, zero) }}""",
        w=floats(2, 4, 1, 1) * np.float32([500, 0.5]).reshape(2, 1, 1, 1),
        **UNSIGNED,
        atol=0.035,
    ),
    "output_rounded": case(
        f"g (float[3, 4] u) => (float[3, 4] a, float[4, 3] d) {{ a = Sin(u) x = Transpose(a) {QUANTIZED} }}", **UNSIGNED
    ),
    "merged_quantizations": case(
        f"""g (float[50, 4] u) => (float[50, 4] d) {{
            p = QuantizeLinear(u, coarse, zero) x = DequantizeLinear(p, coarse, zero) {QUANTIZED} }}""",
        coarse=0.1148,
        **UNSIGNED,
    ),
    "early_quantized_extreme": case(
        """g (uint8[2, 4] x) => (uint8[2, 1] y) {
            d = DequantizeLinear(x, scale, zero) m = ReduceMax<axes = [1]>(d) y = QuantizeLinear(m, scale, zero) }""",
        11,
        **UNSIGNED,
    ),
    "reciprocal_loses_axes": case(
        "g (float[3] x) => (float[1, 3] y) { e = Exp(x) r = Div(one, e) y = Mul(x, r) }", one=np.float32([[1]])
    ),
    "normalization_of_integers": case(
        """g (uint8[3, 4] x) => (float[3, 4] y) {
            f = Cast<to = 1>(x) m = ReduceMean<axes = [-1]>(f) d = Sub(f, m) p = Pow(d, two)
            v = ReduceMean<axes = [-1]>(p) a = Add(v, two) s = Sqrt(a) n = Div(d, s) g = Mul(n, c) y = Add(g, c) }""",
        14,
        two=2.0,
        c=floats(4),
    ),
    "captured_dequantization": case(
        """g (int8[2, 1, 4] x, bool c) => (float[2, 4] y) {
            d = DequantizeLinear(x, scale, zero) s = Squeeze(d, axes)
            y = If(c) <then_branch = a () => (float[2, 4] u) { u = Neg(s) },
                       else_branch = b () => (float[2, 4] v) { v = Abs(s) }> }""",
        scale=0.174,
        zero=np.int8(6),
        axes=[1],
    ),
    "moved_signed_quantization": case(
        """g (int8[2, 3, 4] x) => (int8[3, 2, 4] y) {
            d = DequantizeLinear(x, scale, zero) r = Reshape(d, to) t = Sin(r) y = QuantizeLinear(t, scale, zero) }""",
        scale=0.03,
        zero=np.int8(-7),
        to=[3, 2, 4],
        options={"opset": 21},
    ),
    "overflowing_weights": large_weights(),
    "rounded_activations": case(
        "g (float[3, 128] x) => (float[3, 64] y) { d = DequantizeLinear(w, scales) y = MatMul(x, d) }",
        21,
        w=ints(128, 64, dtype=np.int8),
        scales=floats(64, low=0.01, high=0.02),
        atol=1e-4,
    ),
    "two_bit_weights": case(
        f"""g (float[3, 32] x) => (float[3, 8] y) {{
            {QUANTIZED} k = DequantizeLinear<axis = 0>(w, scales, zeros) m = Gemm<transB = 1>(d, k)
            r = QuantizeLinear(m, scale, zero) y = DequantizeLinear(r, scale, zero) }}""",
        25,
        w=ints(8, 32, low=-2, high=1).astype(ml_dtypes.int2),
        zeros=np.zeros(8, ml_dtypes.int2),
        scales=floats(8, low=0.1),
        **UNSIGNED,
    ),
}

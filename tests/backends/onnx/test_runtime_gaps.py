"""Operations for which onnxruntime has no kernel run all the same, and give what ONNX's reference gives."""

import ml_dtypes
import numpy as np
import pytest
import tensorflow as tf

import nnport
from nnport.ir import Builder
from nnport.ir.ops import schemas
from tests.harness import check, check_tf, floats, ints, load_onnx, onnx_model

IMAGE = floats(2, 4, 6, 7)
DOUBLES = floats(2, 4, 6, 7, dtype=np.float64)
MASK = ints(2, 3, low=0, high=1, dtype=bool)


def whole_range(dtype, seed=0):
    return np.random.default_rng(seed).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (2, 3), dtype)


CASES = [
    ("Where", [MASK, ~MASK, MASK[0]], {}),
    *[("Where", [MASK, whole_range(each), whole_range(each, 1)], {}) for each in ("i1", "i2", "u2", "u4", "u8")],
    ("Relu", [ints(2, 3, dtype="i2")], {}),
    ("Max", [whole_range("u2"), whole_range("u2", 1)], {}),
    ("Clip", [whole_range("i2"), np.int16(-9), np.int16(9000)], {}),
    ("Clip", [DOUBLES, np.float64(0.1)], {}),
    ("Pad", [whole_range("i2"), np.int64([1, 0, 0, 2]), np.int16(-7)], {}),
    ("ReduceMax", [whole_range("u4"), np.int64([1])], {}),
    ("ArgMin", [whole_range("i2")], {"axis": 1}),
    ("Trilu", [whole_range("i1")], {}),
    ("OneHot", [np.int32([2, 0, -1]), np.int32(4), np.uint8([3, 200])], {}),
    ("OneHot", [np.uint8([2, 0]), np.int32(4), np.float32([0, 1])], {}),
    ("ScatterND", [IMAGE, np.int64([[[1, -1], [0, 2], [1, 3]]]), floats(1, 3, 6, 7)], {"reduction": "add"}),
    ("SpaceToDepth", [ints(1, 1, 2, 4)], {"blocksize": 2}),
    ("Conv", [IMAGE, floats(3, 4, 3, 2)], {"auto_pad": "SAME_UPPER", "dilations": [2, 3], "strides": [2, 3]}),
    ("Conv", [IMAGE, floats(3, 4, 2, 2)], {"auto_pad": "SAME_LOWER", "dilations": [2, 1], "strides": [2, 2]}),
    ("MaxPool", [IMAGE], {"kernel_shape": [2, 2], "dilations": [4, 1], "pads": [2, 0, 2, 1]}),
    *[(each, [DOUBLES], {}) for each in ("Elu", "LeakyRelu", "Softplus")],
    ("GRU", [floats(2, 3, 4), floats(1, 6, 4), floats(1, 6, 2)], {"hidden_size": 2, "layout": 1}),
]


@pytest.mark.parametrize("opset", [11, 21])
@pytest.mark.parametrize(
    ("op_type", "arrays", "attrs"), CASES, ids=[f"{case[0]}-{case[1][-1].dtype}" for case in CASES]
)
def test_runs_in_onnxruntime(op_type, arrays, attrs, opset):
    b = Builder()
    constants = [b.constant(array) for array in arrays]
    want = schemas.run_reference(op_type, constants, attrs, 1)[:1]
    x = b.input("x", arrays[0].dtype, [None] * arrays[0].ndim)
    graph = b.finish(*b.apply(op_type, [x, *constants[1:]], attrs), names=["y"])
    tolerance = 1e-7 if want[0].dtype == np.float64 else 1e-4
    check(graph, [arrays[0]], want=[want], targets=["onnx"], opset=opset, rtol=tolerance, atol=tolerance / 10)


@pytest.mark.parametrize(("kind", "dtype", "name"), [("Atan", "double", "float64"), ("Relu", "int64", "int64")])
def test_an_operation_without_a_kernel_is_kept_with_a_warning(kind, dtype, name, tmp_path, caplog):
    nnport.convert(onnx_model(f"g ({dtype}[2] x) => ({dtype}[2] y) {{ y = {kind}(x) }}"), tmp_path / "model.onnx")
    assert caplog.messages == [f"The model is valid ONNX, but onnxruntime has no kernel for {kind} on {name}."]


@pytest.mark.parametrize("size", [5, 8])
@pytest.mark.parametrize("dilation", [1, 2])
@pytest.mark.parametrize("op_type", ["AveragePool", "Conv", "MaxPool"])
def test_same_padding_at_run_time_is_that_of_fixed_sizes(tmp_path, op_type, dilation, size):
    def graph(shape):
        b = Builder()
        inputs = [b.input("x", np.float32, shape), floats(2, 2, 2, 2) if op_type == "Conv" else None]
        attrs = {"kernel_shape": [2, 2], "strides": [4, 1], "dilations": [1, dilation], "auto_pad": "SAME_UPPER"}
        return b.finish(*b.apply(op_type, inputs, attrs), names=["y"])

    x = floats(1, 2, size, size)
    nnport.save(graph(x.shape), tmp_path / "fixed.onnx")
    check(graph([1, 2, None, None]), [x], want=[load_onnx(tmp_path / "fixed.onnx")({"x": x})], targets=["onnx"])


def test_resize_between_transposes():
    b = Builder()
    planes = b.Transpose(b.input("x", np.float32, [None, 4, 6, 7]), perm=[0, 3, 1, 2])
    graph = b.finish(b.Transpose(b.Resize(planes, None, None, [8, 12], axes=[2, 3]), perm=[0, 2, 3, 1]), names=["y"])
    check(graph, [IMAGE], want=[[IMAGE.repeat(2, 1).repeat(2, 2)]], targets=["onnx"])


def test_a_quantized_average_pool_loads():
    text = """g (uint8[1,2,4,4] x) => (uint8[1,2,2,2] y) {
        a = DequantizeLinear(x, s, z) b = AveragePool<kernel_shape=[2,2], strides=[2,2]>(a) y = QuantizeLinear(b, s, z)
    }"""
    check(onnx_model(text, 21, s=np.float32(0.1), z=np.uint8(9)), atol=1, targets=["onnx"])


@pytest.mark.parametrize("codes", [ml_dtypes.uint4, ml_dtypes.int4, ml_dtypes.float8_e4m3fn])
def test_a_relu_survives_before_a_rare_quantization(codes):
    text = "g (float[40] x) => (float[40] y) { r = Relu(x) q = QuantizeLinear(r, s, z) y = DequantizeLinear(q, s, z) }"
    zero = np.array(0 if codes is ml_dtypes.float8_e4m3fn else 2, codes)
    check(onnx_model(text, 21, s=np.float32(0.31), z=zero), targets=["onnx"])


@pytest.mark.parametrize(("name", "dtype"), [("int8", np.int8), ("int32", np.int32), ("double", np.float64)])
def test_a_relu_before_a_clip_loads(name, dtype):
    text = f"g ({name}[40] x) => ({name}[40] y) {{ r = Relu(x) y = Clip(r, low, high) }}"
    check(onnx_model(text, low=dtype(-1), high=dtype(2)), targets=["onnx"], pipeline="none")


def test_a_pad_keeps_its_axes_between_transposes():
    text = """g (float[2, 3, 4] x) => (float[?, ?, ?] y) {
        t = Transpose<perm = [2, 0, 1]>(x) p = Pad(t, pads, "", axes) y = Transpose<perm = [1, 2, 0]>(p) }"""
    check(onnx_model(text, pads=[1, 2, 3, 0, 1, 0], axes=[1, 2, 0]), pipeline="none")


@pytest.mark.parametrize(("first", "second"), [(0.1148, 0.0319), (0.0112, 0.1628)])
def test_two_grids_in_a_row_both_round(first, second):
    text = """g (float[50, 4] x) => (float[50, 4] y) {
        p = QuantizeLinear(x, first, zero) d = DequantizeLinear(p, first, zero)
        q = QuantizeLinear(d, second, zero) y = DequantizeLinear(q, second, zero) }"""
    check(onnx_model(text, first=np.float32(first), second=np.float32(second), zero=np.uint8(128)))


def test_a_branch_reads_dequantized_values_in_another_shape():
    text = """g (int8[2, 1, 4] x, bool c) => (float[2, 4] y) {
        d = DequantizeLinear(x, scale, zero) s = Squeeze(d, axes)
        y = If(c) <then_branch = a () => (float[2, 4] u) { u = Neg(s) },
                   else_branch = b () => (float[2, 4] v) { v = Abs(s) }> }"""
    check(onnx_model(text, scale=np.float32(0.174), zero=np.int8(6), axes=[1]))


def test_a_quantized_extreme_loads_at_opset_11():
    text = """g (uint8[2, 4] x) => (uint8[2, 1] y) {
        d = DequantizeLinear(x, scale, zero) m = ReduceMax<axes = [1]>(d) y = QuantizeLinear(m, scale, zero) }"""
    check(onnx_model(text, 11, scale=np.float32(0.174), zero=np.uint8(6)), targets=["onnx"])


def test_a_normalization_of_cast_integers_loads():
    text = """g (uint8[3, 4] x) => (float[3, 4] y) {
        f = Cast<to = 1>(x) m = ReduceMean<axes = [-1]>(f) d = Sub(f, m) p = Pow(d, two) v = ReduceMean<axes = [-1]>(p)
        a = Add(v, two) s = Sqrt(a) n = Div(d, s) g = Mul(n, c) y = Add(g, c) }"""
    check(onnx_model(text, 14, two=np.float32(2), c=floats(4)), targets=["onnx"])


def test_zero_points_that_do_not_fit_the_scales_are_refused(tmp_path):
    text = "g (int8[2, 4] x) => (float[2, 4] y) { y = DequantizeLinear(x, scales, zeros) }"
    with pytest.raises(nnport.NnportError, match="4 scales and 3 zero points"):
        nnport.convert(onnx_model(text, scales=floats(4), zeros=np.int8([1, 2, 3])), tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("output", "transposed"),
    [("Sin(x)", "a"), ("Identity(s)", "s"), ("Sin(x)", "copy")],
    ids=["same", "copy", "copied"],
)
@pytest.mark.parametrize("between", ["Identity", "Relu"])
def test_an_output_stays_exact_where_its_transpose_is_quantized(output, transposed, between):
    text = f"""g (float[3, 4] x) => (float[3, 4] a, float[4, 3] y) {{
        s = Sin(x) a = {output} copy = Identity(a) t = Transpose({transposed}) r = {between}(t)
        q = QuantizeLinear(r, scale, zero) y = DequantizeLinear(q, scale, zero) }}"""
    check(onnx_model(text, scale=np.float32(0.04), zero=np.uint8(0)), pipeline="none")


@pytest.mark.parametrize("vector", ["fixed", "given"])
@pytest.mark.parametrize("perm", [[1, 0], [0, 2, 1]], ids=len)
def test_a_transposed_matrix_times_a_vector(perm, vector):
    text = f"""g (float{[3] * len(perm)} x, float[3] given) => (float{[3] * (len(perm) - 1)} y) {{
        t = Transpose<perm = {perm}>(x) y = MatMul(t, {vector}) }}"""
    check(onnx_model(text, fixed=floats(3)))


@pytest.mark.parametrize("between", ["Div(d, one)", "Mul(one, d)", "Identity(d)"])
def test_two_grids_round_with_a_no_op_between(between):
    text = f"""g (float[50, 4] x) => (float[50, 4] y) {{
        p = QuantizeLinear(x, first, zero) d = DequantizeLinear(p, first, zero) same = {between}
        q = QuantizeLinear(same, second, zero) y = DequantizeLinear(q, second, zero) }}"""
    scales = {"first": np.float32(0.1148), "second": np.float32(0.0319)}
    check(onnx_model(text, zero=np.uint8(128), one=np.float32(1), **scales), pipeline="none")


def test_a_reciprocal_keeps_the_axes_of_its_one():
    text = "g (float[3] x) => (float[1, 3] y) { e = Exp(x) r = Div(one, e) y = Mul(x, r) }"
    check(onnx_model(text, one=np.float32([[1]])))


@pytest.mark.parametrize("opset", [18, 23])
@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x[::-1],
        lambda x: tf.nn.relu(tf.matmul(x, x)),
        lambda x: tf.nn.softmax(tf.tile(x, [2, 1])),
        lambda x: tf.where(x > 0, tf.sqrt(tf.abs(x)), tf.reduce_max(x)),
        lambda x: tf.nn.avg_pool2d(tf.nn.conv2d(x[None, ..., None], x[:2, :2, None, None], 1, "SAME"), 2, 1, "VALID"),
        lambda x: tf.pad(tf.tanh(x), [[1, 0], [0, 1]]),
    ],
)
def test_bfloat16_is_computed_in_float32(function, opset):
    def model(x):
        return tf.cast(function(tf.cast(x, tf.bfloat16)), tf.float32)

    check_tf(model, floats(3, 3), opset=opset, atol=0.02)


def test_batch_statistics_beside_equal_constants():
    text = """g (float[2, 3, 4] x) => (float[2, 3, 4] y) {
        y, m, v = BatchNormalization<training_mode = 1>(x, scale, bias, mean, variance) }"""
    ones, zeros = np.ones(3, "f"), np.zeros(3, "f")
    check(onnx_model(text, scale=ones, bias=zeros, mean=zeros, variance=ones), [floats(2, 3, 4, low=2, high=3)])

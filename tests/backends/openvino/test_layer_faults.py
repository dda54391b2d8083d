"""Layers and their fusions that the CPU plugin gets wrong, or does not load, when each operator is written plainly."""

import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.harness import check, check_tf, floats, ints, load, load_onnx, onnx_model

HALVES = "r = Relu(x) n = Neg(x) m = Relu(n) s = Mul(m, slope) y = Sub(r, s)"

CASES = {
    "a part of a split as booleans": """g (int64[4, N] x) => (bool[2, N] y) {
        a, b = Split<num_outputs = 2>(x)  y = Cast<to = 9>(a) }""",
    "a slope that widens the result": onnx_model(
        f"g (float[2, 1, 1] x) => (float[2, 3, 3] y) {{ {HALVES} }}", slope=floats(1, 3, 3)
    ),
    "a reshape that adds an axis behind a reduced one": onnx_model(
        "g (float[2, 7] x) => (float[1, 7, 1] y) { u = Reshape(x, to) y = ReduceSum(u, axes) }", to=[2, 7, 1], axes=[0]
    ),
    "negative new axes before a reduction": onnx_model(
        "g (float[N, M, 3] x) => (float[1, N, 1] y) { u = Unsqueeze(x, new) y = ReduceMean<keepdims = 0>(u, axes) }",
        new=[-5, -3],
        axes=[3, 4],
    ),
    "a join with nothing": onnx_model(
        """g (float[8] u) => (float[8] y) {
            x = Concat<axis = 0>(u, none) r = Relu(x) a = Abs(x) d = Sub(x, a) m = Mul(d, c) y = Add(r, m) }""",
        none=np.float32([]),
        c=np.float32(0.3),
    ),
    "a transposed image joined with its flattened source": onnx_model(
        """g (float[1, 2, 6, 6] x) => (float[1, 144] y) {
            u = Sin(x) t = Transpose<perm = [0, 3, 1, 2]>(u) c = Conv(t, w) s = Sin(c)
            a = Flatten(s) b = Flatten(u) j = Concat<axis = 1>(a, b) y = Sin(j) }""",
        w=floats(6, 6, 1, 1),
    ),
    "a mean of powers over a dynamic batch": """g (float[N, 2, 2, 4] x) => (float[N, 2, 2, 2] y) {
        y = LpPool<ceil_mode = 1, kernel_shape = [1, 3], strides = [1, 2], p = 3>(x) }""",
    "a single bound that adds an axis": onnx_model(
        "g (int32[6, 4] x) => (int32[1, 4] y) { g = Gather(x, at) c = Clip(g, one) y = Max(c, bound) }",
        at=np.int32(0),
        one=np.int32(1),
        bound=np.int32([[0]]),
    ),
    "groups in a matrix": onnx_model(
        "g (float[N, 4] x) => (float[N, 4] y) { y = GroupNormalization<num_groups = 2>(x, c, c) }", 21, c=floats(4)
    ),
    "zeros before automatic padding": onnx_model(
        """g (float[1, 2, H, W] x) => (float[1, 3, ?, ?] y) {
            p = Pad(x, pads) y = Conv<auto_pad = "SAME_UPPER", strides = [2, 2]>(p, w) }""",
        pads=[0, 0, 1, 0, 0, 0, 1, 0],
        w=floats(3, 2, 4, 2),
    ),
    "a convolution of a batch taken from one image": onnx_model(
        """g (float[N, 2, 6, 5] x, float[1, 2, 6, 5] u) => (float[N, 2, 6, 5] y) {
            c = Conv<group = 2>(x, w) y = Sub(u, c) }""",
        w=floats(2, 1, 1, 1),
    ),
    "a reduction from the back after a new axis": onnx_model(
        "g (float[N, M] x) => (float[1, M, 1] y) { u = Unsqueeze(x, new) y = ReduceMin(u, axes) }", new=[-1], axes=[-3]
    ),
    "a single factor that adds an axis": onnx_model(
        "g (float[N, 4] x) => (float[1, 4, N] y) { t = Transpose(x) y = Mul(t, a) }", a=floats(1, 1, 1)
    ),
    "a new axis before two reductions": onnx_model(
        """g (float[3, 3, 3] x) => (float[1, 3, 1] y) {
            u = Unsqueeze(x, two) r = ReduceL1<keepdims = 0>(u, last) y = ReduceL1(r, first) }""",
        two=[2],
        last=[-1],
        first=[-3],
    ),
    "non-zeros after truncation": """g (float[4, 9] x) => (int64[2, ?] y) {
        i = Cast<to = 6>(x) f = Cast<to = 1>(i) y = NonZero(f) }""",
    "an empty target": onnx_model(
        "g (float[2, 3] x) => (float[2, 3] y) { s = Sin(x) y = Expand(s, none) }", none=np.int64([])
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_numbers_are_the_sources(case):
    check(CASES[case], pipeline="none")


def test_a_mean_over_a_batch_of_images_starts_afresh_on_each_call():
    text = """g (float[2, 3, 5, 4] x) => (float[1, 3, 1, 1] y) {
        p = AveragePool<kernel_shape = [2, 1]>(x)  y = ReduceMean(p, axes) }"""
    check(onnx_model(text, axes=np.int64([0, 2, 3])), *[[floats(2, 3, 5, 4, seed=seed)] for seed in range(2)])


@pytest.mark.parametrize(("start", "end", "step"), [(-4, 3, 1), (-1, 3, 2), (2, -5, -1), (0, -99, -2)])
def test_a_slice_that_shrinks_as_a_bounded_axis_grows(start, end, step):
    text = """g (float[N, 2] x) => (float[?, 2] y) {
        a = Slice(x, zero, most, zero) s = Sin(a) y = Slice(s, start, end, zero, step) }"""
    model = onnx_model(text, zero=[0], most=[99], start=[start], end=[end], step=[step])
    check(model, *[[floats(rows, 2)] for rows in (1, 3, 5, 8)])


@pytest.mark.parametrize(
    "activation",
    [
        *(f"y = {name}(p)" for name in ("Abs", "Gelu", "HardSwish", "Mish", "Elu<alpha = -1.0>")),
        "s = Sigmoid(p) y = Mul(p, s)",
        "s = Tanh(p) y = Abs(s)",
    ],
)
def test_an_activation_that_falls_stays_behind_a_pool(activation):
    text = f"""g (float[1, 4, 6, 6] x) => (float[1, 4, 3, 3] y) {{
        c = Conv(x, w, bias) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c) {activation} }}"""
    check(onnx_model(text, 20, w=floats(4, 4, 1, 1), bias=floats(4)), rtol=1e-3)


def test_an_output_is_also_transposed_for_a_convolution():
    def outputs(x):
        rows = (tf.nn.lrn(x, 2) * floats(7))[::-2, :3, :, -2]
        return rows, tf.nn.conv1d_transpose(rows, floats(3, 2, 4), [1, 5, 2], 1, "VALID")

    check_tf(outputs, floats(1, 8, 4, 7))


def test_bytes_are_subtracted_in_places():
    check_tf(lambda x, u: tf.tensor_scatter_nd_sub(x, [[4], [1]], u), ints(7, low=0, dtype="u1"), np.uint8([3, 200]))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_quotient_or_mean_of_narrow_integers_is_truncated(dtype, dynamic):
    x = ints(4, 12, low=max(np.iinfo(dtype).min, -128), high=127, dtype=dtype)
    check_tf(lambda x: [tf.truncatediv(x, dtype(5)), tf.reduce_mean(x, 1)], x, dynamic=dynamic)


@pytest.mark.parametrize(
    "function",
    [lambda x: tf.pow(x, 3), lambda x: tf.reduce_sum(x, 1), lambda x: tf.math.cumprod(x[:3])],
    ids=["power", "sum", "products"],
)
def test_narrow_integers_wrap(function):
    check_tf(function, ints(4, 6, low=-128, high=127, dtype=np.int8))


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_an_antialiased_image_of_bytes_is_rounded(tmp_path, mode):
    resizing = f'y = Resize<antialias = 1, mode = "{mode}">(x, , , s)'
    text = f"g (uint8[1, 3, 30, 40] x) => (uint8[1, 3, 13, 57] y) {{ {resizing} }}"
    nnport.convert(model := onnx_model(text, s=[1, 3, 13, 57]), path := tmp_path / "model.xml")
    feed = {"x": ints(1, 3, 30, 40, low=0, high=255, dtype=np.uint8)}
    steps = np.abs(load(path)(feed)[0].astype(int) - load_onnx(model)(feed)[0])
    assert steps.max() <= 1
    assert steps.mean() < 0.01  # Only ties may fall differently.


@pytest.mark.parametrize("sizes", [(4,), (3, 4), (3, 4, 5), (3, 4, 5, 2)], ids=len)
@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize(("reduction", "arithmetic"), [("Sum", "Sub"), ("Max", "Add"), ("Mean", "Mul")])
def test_arithmetic_with_a_scalar_after_an_integer_reduction(reduction, arithmetic, keepdims, sizes):
    result = ["?"] * (len(sizes) - 1 + keepdims)
    text = f"""g (int32{list(sizes)} x) => (int32{f"[{','.join(result)}]" if result else ""} y) {{
        r = Reduce{reduction}<keepdims = {keepdims}>(x, axes)  y = {arithmetic}(r, three)
    }}"""
    check(onnx_model(text, axes=[min(1, len(sizes) - 1)], three=np.int32(3)), {"x": ints(*sizes, low=0, high=50)})


def test_a_scattered_mean_of_integers_is_rounded_down(tmp_path):
    text = 'g (int32[3] x, int32[3] u) => (int32[3] y) { y = ScatterElements<reduction = "mean">(x, places, u) }'
    nnport.convert(onnx_model(text, opset=29, places=[0, 0, 1]), path := tmp_path / "model.xml")
    assert load(path)({"x": np.int32([-2, 8, 9]), "u": np.int32([-3, -3, 5])})[0].tolist() == [-3, 6, 9]


def test_a_float64_filling_stays_infinite():
    text = """g (float[N] x) => (float[N] y) {
        s = Shape(x) f = ConstantOfShape<value = double[1] {-inf}>(s) d = Cast<to = 11>(x)
        a = Add(d, f) y = Cast<to = 1>(a) }"""
    check(onnx_model(text), [floats(3)])


@pytest.mark.parametrize(
    "step",
    [
        "a = If(c) <then_branch = t () => (double[2] r) { r = Identity(k) },"
        " else_branch = e () => (double[2] q) { q = Neg(d) }>",
        "a = Loop(n, , k) <body = b (int64 i, bool go, double[2] m) => (bool on, double[2] r) {"
        " on = Identity(go) r = Add(m, d) }>",
    ],
    ids=["If", "Loop"],
)
def test_a_float64_infinity_passes_through_control_flow(step):
    text = f"g (float[2] x, int64 n, bool c) => (float[2] y) {{ d = Cast<to = 11>(x) {step} y = Cast<to = 1>(a) }}"
    check(onnx_model(text, k=np.float64([-np.inf, 1])), [floats(2), np.array(2), np.array(True)])


def test_float64_ports_stay_beside_an_infinity(tmp_path):
    text = """g (double[2] x) => (double[2] y, double[2] z, double[2] same) {
        y = Max(x, k) z = Identity(y) same = Identity(x) }"""
    nnport.convert(onnx_model(text, k=np.float64([-np.inf, 1])), path := tmp_path / "model.xml")
    results = load(path)({"x": np.float64([-3, 0.1])})
    assert [(each.dtype, each.tolist()) for each in results] == [(float, [-3, 1]), (float, [-3, 1]), (float, [-3, 0.1])]


@pytest.mark.parametrize("test", ["IsNaN", "IsInf", "IsInf<detect_negative = 0>", "IsInf<detect_positive = 0>"])
def test_a_value_survives_being_tested(test):
    text = f"g (float[40] x) => (bool[40] found, float[40] y) {{ t = Neg(x) found = {test}(t) y = Where(found, x, t) }}"
    check(onnx_model(text), [np.tile(np.float32([1, np.nan, np.inf, -np.inf, -2]), 8)])


@pytest.mark.parametrize(
    "move",
    [tf.transpose, lambda x: x[None], lambda x: tf.gather(x, [1, 0, 1]), lambda x: tf.broadcast_to(x, [2, 2, 3])],
    ids=["transposed", "reshaped", "gathered", "broadcast"],
)
@pytest.mark.parametrize("reduce", [tf.reduce_max, tf.reduce_mean])
def test_a_factor_after_a_moved_reduction_of_integers(reduce, move):
    check_tf(lambda x: move(reduce(x, 1)) * -2, ints(2, 7, 3, low=0, high=50))


@pytest.mark.parametrize("indices", [[0, 0], [[0, 0], [0, 0]]], ids=str)
def test_a_new_axis_is_repeated_by_gathering(indices):
    check_tf(lambda x: tf.gather(x[:, None], indices, axis=1), floats(3, 4), dynamic=True)


@pytest.mark.parametrize("sizes", [(6, 6), (6, 6, 6)], ids=len)
@pytest.mark.parametrize("factor", [np.float32(2), floats(6, seed=1)], ids=["scalar", "vector"])
def test_a_factor_after_the_product_with_a_vector(sizes, factor):
    text = f"g (float{list(sizes)} x) => (float{list(sizes[1:])} y) {{ m = MatMul(x, vector) y = Mul(m, factor) }}"
    check(onnx_model(text, vector=floats(6), factor=factor))


def test_two_products_around_a_softmax_of_one_column():
    check_tf(lambda x: tf.nn.softmax(x @ floats(1, 1)) @ floats(1, 4), floats(1, 3, 5, 1))


@pytest.mark.parametrize(("scatter", "places"), [("ScatterElements", [0, 0, 1]), ("ScatterND", [[0], [0], [1]])])
def test_scattered_booleans_add_up_to_true(scatter, places):
    text = (
        f'g (bool[3] x, bool[3] u) => (float[3] y) {{ s = {scatter}<reduction = "add">(x, at, u) y = Cast<to = 1>(s) }}'
    )
    check(onnx_model(text, at=places), [np.array([True, True, False]), np.array([True, True, False])])


def test_a_mean_of_powers_rounds_a_dynamic_size_up():
    text = """g (float[1, 2, H, W] x) => (float[1, 2, ?, ?] y) {
        y = LpPool<ceil_mode = 1, kernel_shape = [2, 3], strides = [2, 2], pads = [1, 1, 0, 1], p = 3>(x) }"""
    check(text, *[[floats(1, 2, size, size + 1)] for size in (4, 5)])


def test_a_vector_widens_a_reduction_of_dynamic_size():
    text = """g (float[1, N] x) => (float[1, 3] y) {
        m = ReduceMean(x, axes) s = Sqrt(m) a = Add(s, c) y = Div(x, a) }"""
    feeds = [[floats(1, size, low=0.5)] for size in (1, 3)]
    check(onnx_model(text, axes=[0], c=floats(1, 3, low=1, high=3)), *feeds, pipeline="none")


def test_a_dynamic_summand_broadcasts_to_a_convolution_in_one_dimension():
    text = "g (float[N, 4, T] x, float[A, B, C] z) => (float[?, 4, ?] y) { c = Conv(x, w) y = Sub(z, c) }"
    check(onnx_model(text, w=floats(4, 4, 1)), [floats(2, 4, 2), floats(1, 1, 1)])


@pytest.mark.parametrize(("dims", "sizes"), [("N, K", (5, 3)), ("1, N, 3", (1, 5, 3)), ("B, N, 3", (1, 5, 3))])
def test_a_matrix_of_dynamic_size_times_a_stack_of_weights(dims, sizes):
    text = f"g (float[{dims}] x) => (float[2, N, 4] y) {{ y = MatMul(x, w) }}"
    check(onnx_model(text, w=floats(2, 3, 4)), [floats(*sizes)])


def test_a_pool_after_a_convolution_gives_only_its_indices():
    text = """g (float[2, 1, 4] x) => (int64[2, 1, 3] at) {
        c = Conv(x, w) largest, at = MaxPool<kernel_shape = [2]>(c) }"""
    check(onnx_model(text, w=floats(1, 1, 1)))


@pytest.mark.parametrize("layer", ["p = Pad(x, pads) y = Conv(p, w)", "y = Conv<pads = [0, 1, 1, 2]>(x, w)"])
def test_a_padded_pointwise_convolution_of_one_channel(layer):
    text = f"g (float[3, 1, 2, 2] x) => (float[3, 1, 3, 5] y) {{ {layer} }}"
    check(onnx_model(text, w=floats(1, 1, 1, 1), pads=[0, 0, 0, 1, 0, 0, 1, 2]), pipeline="none")


@pytest.mark.parametrize("batch", ["2", "N"])
@pytest.mark.parametrize(("kind", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
@pytest.mark.parametrize(
    "other", ["{kind}<hidden_size = 2>(x, u, r)", "Transpose<perm = [1, 0, 2]>(x) z = Unsqueeze(t, one)"]
)
def test_a_recurrent_layer_shares_its_input(kind, gates, batch, other):
    second = ("t = " if "Transpose" in other else "z = ") + other.format(kind=kind)
    text = f"""g (float[3, {batch}, 4] x) => (float[?, ?, ?, ?] y, float[?, ?, ?, ?] z) {{
        y = {kind}<hidden_size = 2>(x, w, r) {second} }}"""
    w, u = (floats(1, 2 * gates, 4, seed=seed) for seed in (0, 1))
    check(onnx_model(text, w=w, u=u, r=floats(1, 2 * gates, 2), one=[1]), [floats(3, 2, 4)])


@pytest.mark.parametrize("boxes", [0, 3])
@pytest.mark.parametrize("most", [0, 2, "fed"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_suppression_that_keeps_no_box(boxes, most, dynamic):
    def kept(x, fed):
        return tf.gather(x, tf.image.non_max_suppression(x[:, :4], x[:, 4], fed if most == "fed" else most))

    check_tf(kept, floats(boxes, 5, low=0), np.int32(0), dynamic=[0] * dynamic)

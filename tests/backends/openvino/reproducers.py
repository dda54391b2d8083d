"""For each of the CPU plugin's faults, a model that shows it."""

import numpy as np

from nnport.ir import Builder, Constant
from tests.backends.reproducers import Reproducer, case
from tests.backends.tflite.written import written
from tests.harness import floats, ints

HALVES = "r = Relu(x) n = Neg(x) m = Relu(n) s = Mul(m, slope) y = Sub(r, s)"
QUANTIZED = "q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero)"
SIGNED = {"scale": 0.034, "zero": np.int8(0)}
UNSIGNED = {"scale": 0.0101, "zero": np.uint8(0)}
FLAT = floats(1, 8, 720, 720, low=2.9, high=2.94)
FEW_CHANNELS = floats(1, 3, 720, 720, low=2.9, high=2.94)
MEANS = [[np.float32(FEW_CHANNELS.mean((2, 3), np.float64, keepdims=True))]]


def identity(channels):
    """Behind a convolution, the runtime keeps the channels last or in blocks."""
    return np.eye(channels, dtype="f")[..., None, None]


def delay_line():
    """The input less the one before, and 1 more from the second call on."""
    b = Builder()
    x, before, started = (b.input(name, np.float32, [2]) for name in ("x", "before", "started"))
    graph = b.finish(b.Add(b.Sub(x, before), started), x, b.constant([1.0, 1.0]), names=["y", "now", "always"])
    graph.initial_states = [Constant.of([0, 0], np.float32)] * 2
    return written(graph)


def sliding_window():
    """The sum of the last two inputs."""
    b = Builder()
    x, window = b.input("x", np.float32, [1, 2]), b.input("window", np.float32, [2, 2])
    moved = b.Concat(b.Slice(window, [1], [2]), x, axis=0)
    graph = b.finish(b.ReduceSum(moved, [0], keepdims=0), moved, names=["y", "moved"])
    graph.initial_states = [Constant.of(np.zeros((2, 2)), np.float32)]
    return written(graph)


def associative_memory():
    """The input times a matrix, to each row of which it is then added."""
    b = Builder()
    x, matrix = b.input("x", np.float32, [1, 2]), b.input("matrix", np.float32, [2, 2])
    graph = b.finish(b.MatMul(x, matrix), b.Add(matrix, x), names=["y", "learned"])
    graph.initial_states = [Constant.of(np.eye(2), np.float32)]
    return written(graph)


def growing_list(first, *skipped):
    text = """g (float[N, W] x, int64 count) => (float[?, ?] y) {
        y = Loop(count, , first) <body = b (int64 i, bool c, float[?, ?] rows) => (bool again, float[?, ?] more) {
            again = Identity(c) more = Concat<axis = 0>(rows, x) }> }"""
    return case(text, feeds=[[floats(2, first.shape[1]), np.int64(3)]], options={"skip": skipped}, first=first)


def flat_plane(body, groups):
    rows = FLAT.astype(np.float64).reshape(groups, -1)
    want = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)
    text = f"g (float[1, 8, 720, 720] x) => (float[1, 8, 720, 720] y) {{ f = Conv(x, w) {body} }}"
    constants = {"ones": np.ones(8, "f"), "zeros": np.zeros(8, "f"), "one": np.ones((1, 1), "f"), "w": identity(8)}
    return case(text, 21, feeds=[[FLAT]], want=[[np.float32(want).reshape(FLAT.shape)]], atol=1e-3, **constants)


REPRODUCERS = {
    "bound_between_levels": case(
        f"g (float[8, 9] x) => (float[8, 9] y) {{ {QUANTIZED} y = Clip(d, low, high) }}",
        low=np.float32(-1),
        high=np.float32(2),
        **SIGNED,
    ),
    "offsets_along_another_axis": case(
        f"g (float[1, 3, 3] x) => (float[1, 3, 3] y) {{ {QUANTIZED} t = Tanh(d) m = Mul(t, a) y = Add(m, b) }}",
        a=floats(1, 3, 1),
        b=floats(1, 1, 3),
        **SIGNED,
    ),
    "gather_displaces_scales": case(
        f"""g (float[1, 4, 5, 3] x) => (float[1, 4, 1, 2, 3] y) {{
            {QUANTIZED} a = Abs(d) m = Mul(a, c) y = Gather<axis = 2>(m, at) }}""",
        c=floats(1, 4, 1, 1),
        at=[[1, 3]],
        **SIGNED,
    ),
    "scaled_rows_before_reduction": case(
        f"""g (float[2, 4, 3] u) => (float[4, 3] d) {{
            n = InstanceNormalization(u, c, c) m = ReduceMean<keepdims = 0>(n, axes) x = Softplus(m) {QUANTIZED} }}""",
        c=floats(4),
        axes=[0],
        **SIGNED,
    ),
    "factor_joins_shared_weights": case(
        f"""g (float[1, 2, 3, 3] x) => (float[1, 2, 1, 1] y, float[1, 2, 1, 1] z) {{
            {QUANTIZED} k = DequantizeLinear(w, scale) c = Conv(d, k) y = Neg(c) z = Conv(x, k) }}""",
        w=ints(2, 2, 3, 3, dtype=np.int8),
        **SIGNED,
    ),
    "factors_after_quantization": case(
        f"""g (float[3, 3, 3] x) => (float[3, 3, 3] y) {{
            {QUANTIZED} m = MatMul(d, d) p = QuantizeLinear(m, coarse, zero) e = DequantizeLinear(p, coarse, zero)
            f = Mul(e, c) r = QuantizeLinear(f, scale, zero) y = DequantizeLinear(r, scale, zero) }}""",
        c=floats(3, 1),
        coarse=np.float32(0.1013),
        **SIGNED,
    ),
    "shift_becomes_zero_point": case(
        f"""g (float[1, 2, 4, 4] x) => (float[1, 2, 2, 2] y) {{
            {QUANTIZED} a = Add(d, shift) k = DequantizeLinear(w, scale) y = Conv(a, k) }}""",
        shift=np.float32(0.05),
        w=ints(2, 2, 3, 3, dtype=np.int8),
        **SIGNED,
    ),
    "normalized_integers": case(
        f"""g (float[2, 4, 4, 4] x) => (float[2, 4, 4, 4] y) {{
            {QUANTIZED} p = Pow(d, two) s = ReduceSum(p, axes) a = Add(s, two) r = Sqrt(a) y = Div(d, r) }}""",
        two=np.float32(2),
        axes=[1],
        **SIGNED,
    ),
    "slice_before_gather_elements": case(
        "g (float[2, N] x) => (float[2, 2] y) { y = GatherElements(x, at) }", at=np.int64([[1, 0], [0, 1]])
    ),
    "products_through_one_column": case(
        "g (float[8, 1] x) => (float[8, 4] y) { a = MatMul(x, v) y = MatMul(a, w) }", v=floats(1, 1), w=floats(1, 4)
    ),
    "column_after_attention": case(
        """g (float[N, 2, T, 192] x, float[N, 2, T, 1] gate) => (float[N, 2, T, 192] y) {
            k = Transpose<perm = [0, 1, 3, 2]>(x) p = MatMul(x, k) w = Softmax(p)
            a = MatMul(w, x) y = Mul(a, gate) }""",
        feeds=[[floats(2, 2, 12, 192) / 8, floats(2, 2, 12, 1)]],
    ),
    "halves_as_prelu": case(f"g (float[2, 3, 3] x) => (float[2, 3, 3] y) {{ {HALVES} }}", slope=floats(3)),
    "new_axis_before_reduction": case(
        "g (float[2, 7] x) => (float[1, 7, 1] y) { u = Unsqueeze(x, new) y = ReduceMax(u, axes) }", new=[2], axes=[0]
    ),
    "transposed_view": case(
        """g (float[1, 2, 6, 6] x) => (float[1, 4, 6, 6] y) {
            u = Sin(x) t = Transpose<perm = [0, 3, 1, 2]>(u) c = Conv(t, w) s = Sin(c)
            r = Transpose<perm = [0, 2, 3, 1]>(s) y = Concat<axis = 1>(r, u) }""",
        w=floats(6, 6, 1, 1),
    ),
    "abs_of_joined_vector": case("""g (float[N] a, float[M] b) => (float[?] y) {
        j = Concat<axis = 0>(a, b) s = Abs(j) y = Mul(s, j) }"""),
    "vector_after_reduction": case(
        "g (float[3, 8, N] x) => (float[3, 8, 1] y) { m = ReduceMax(x, axes) y = BatchNormalization(m, c, c, c, v) }",
        axes=[-1],
        c=floats(8),
        v=floats(8, low=0.5),
    ),
    "gather_from_new_axis": case(
        "g (float[N, M] x) => (float[N, 2, M] y) { u = Unsqueeze(x, one) y = Gather<axis = 1>(u, at) }",
        one=[1],
        at=[0, 0],
    ),
    "widened_rms_normalization": case(
        """g (float[3, 1] x) => (float[3, 4] y) {
            p = Mul(x, x) m = ReduceMean(p, axes) a = Add(m, e) s = Sqrt(a) n = Div(x, s) y = Mul(n, c) }""",
        axes=[-1],
        e=0.001,
        c=floats(4),
    ),
    "lrn_of_dynamic_channels": case("""g (float[2, C, 5, 2] x) => (float[2, C, 5, 2] y) {
        y = LRN<size = 5, alpha = 0.5>(x) }"""),
    "vector_after_product": case(
        """g (float[1, 2, K] x, float[K, 2] w) => (float[1, 2, 2] y) {
            s = Sin(x) t = Sin(w) m = MatMul(s, t) y = Div(m, c) }""",
        c=floats(1, 1, 2),
        feeds=[[floats(1, 2, inner), floats(inner, 2)] for inner in (5, 2)],
    ),
    "nearly_gelu": case(
        """g (float[40] x) => (float[40] y) {
            p = Pow(x, three) a = Mul(p, near) s = Add(x, a) m = Mul(s, root) t = Tanh(m) o = Add(t, one)
            h = Mul(x, half) y = Mul(h, o) }""",
        **dict(zip(["three", "near", "root", "one", "half"], np.float32([3, 0.0456, 0.7978846, 1, 0.5]))),
    ),
    "tile_layout": case(
        "g (float[N, 1, 2, W] x) => (float[?, 3, 2, ?] y) { y = Tile(x, repeats) }", repeats=[3, 3, 1, 2]
    ),
    "factors_make_channels": case(
        "g (float[1, 1, 3, 8] x) => (float[1, 2, 3, 8] y) { m = Mul(x, c) y = Conv(m, w) }",
        c=floats(1, 4, 1, 1),
        w=floats(2, 4, 1, 1),
    ),
    "missing_group_normalization": case(
        "g (float[27, 1, 9] x) => (float[27, 1, 9] y) { y = GroupNormalization<num_groups = 1>(x, c, c) }",
        21,
        c=floats(1),
    ),
    "tied_transposed_weights": case(
        "g (float[4, 3, 1, 2] x) => (float[4, 3, 1, 2] y) { t = ConvTranspose(x, w) y = Conv(t, w) }",
        w=floats(3, 3, 1, 3),
    ),
    "sum_broadcasts_convolution": case(
        """g (float[1, 3, 4, 4] x, float[N, 3, 4, 4] u) => (float[N, 3, 4, 4] y) {
            c = Conv(x, w) s = Sin(u) y = Add(c, s) }""",
        w=floats(3, 3, 1, 1),
    ),
    "pad_joins_other_pads": case(
        """g (float[1, 2, 7, 1] x) => (float[1, 3, 21, 12] y) {
            p = Pad(x, pads) y = ConvTranspose<dilations = [2, 3], pads = [2, 2, 2, 2], strides = [2, 2]>(p, w) }""",
        pads=[0, 0, 1, 1, 0, 0, 2, 2],
        w=floats(2, 3, 4, 4),
    ),
    "broadcast_adds_axes": case(
        """g (float[N, M, K] x) => (float[K, N, 1, M] y) {
            t = Transpose<perm = [0, 2, 1]>(x) e = Expand(t, ones) y = Transpose<perm = [2, 1, 0, 3]>(e) }""",
        ones=[1, 1, 1, 1],
    ),
    "constant_adds_axes": case(
        "g (float[N, 3] x) => (float[1, N, 3] y) { m = MatMul(x, w) y = Add(m, c) }", w=floats(3, 3), c=floats(1, 1, 3)
    ),
    "axes_dropped_between_transposes": case(
        """g (float[1, 2, 4, 3] x) => (float[1, 2, 4] y) {
            c = Conv(x, w) t = Transpose<perm = [0, 2, 3, 1]>(c) r = Relu(t) s = Reshape(r, rows)
            y = Transpose<perm = [0, 2, 1]>(s) }""",
        w=floats(2, 2, 1, 3),
        rows=[1, 4, 2],
    ),
    "integer_mean_of_rank_6": case(
        "g (int16[3, 3, 3, 3, 3, 3] x) => (int32[1, 3, 1, 3, 1, 3] y) { z = Cast<to = 6>(x)  y = ReduceMean(z, axes) }",
        axes=[0, 2, 4],
    ),
    "integer_mean_in_floats": case(
        "g (int32[40, 3] x) => (int32[40, 1] y) { y = ReduceMean(x, axes) }",
        axes=[1],
        feeds=[[ints(40, 3, low=-limit, high=limit)] for limit in (2**29, 9)],
    ),
    "wide_integer_product": case(
        "g (int32[2, 4, 3] x, int32[3, 5] w, int32[3] v) => (int32[2, 4, 5] y, int32[2, 4] z, int32[5] u) {"
        " y = MatMul(x, w)  z = MatMul(x, v)  u = MatMul(v, w) }",
        feeds=[[ints(*shape, low=-20_000, high=20_000) for shape in ((2, 4, 3), (3, 5), (3,))]],
    ),
    "slopes_after_product": case(
        "g (float[4, 4, 4, 4] x) => (float[4, 4, 4, 4] y) { m = MatMul(x, w) y = PRelu(m, slope) }",
        w=floats(4, 4),
        slope=floats(1, 4, 1, 1),
    ),
    "arithmetic_after_integer_reduction": case(
        "g (int8[40, 3, 5] x) => (int32[40, 1, 5] y) { z = Cast<to = 6>(x) m = ReduceMean(z, axes) y = Mul(m, three) }",
        axes=[1],
        three=np.int32(3),
    ),
    "factors_in_kernel_shape": case(
        "g (float[2, 3, 3, 3] x) => (float[2, 1, 3, 1] y) { m = Mul(x, c) y = Conv<pads = [1, 0, 1, 0]>(m, w) }",
        c=floats(3, 1),
        w=floats(1, 3, 3, 3),
    ),
    "centred_by_two_means": case(
        """g (float[3, 3] x) => (float[3, 3] y) {
            m = ReduceMean(x, rows) d = Sub(x, m) n = ReduceMean(x, columns) e = Sub(x, n) p = Pow(e, two)
            v = ReduceMean(p, columns) a = Add(v, two) s = Sqrt(a) r = Pow(s, minus) y = Mul(d, r) }""",
        rows=[1],
        columns=[0],
        two=np.float32(2),
        minus=np.float32(-1),
    ),
    "padded_strided_pointwise": case(
        """g (float[1, 2, 8, 8] x) => (float[1, 2, 5, 5] y) {
            c = Conv<pads = [1, 1, 1, 1]>(x, v) r = Relu(c) y = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(r, w) }""",
        v=floats(2, 2, 3, 3),
        w=floats(2, 2, 1, 1),
    ),
    "padded_thin_convolution": case(
        "g (float[3, 1, 2, 2] x) => (float[3, 1, 3, 5] y) { y = Conv<pads = [0, 1, 1, 2]>(x, w) }", w=floats(1, 1, 1, 1)
    ),
    "pad_before_thin_convolution": case(
        "g (float[3, 1, 2, 2] x) => (float[3, 1, 3, 5] y) { p = Pad(x, pads) y = Conv(p, w) }",
        w=floats(1, 1, 1, 1),
        pads=[0, 0, 0, 1, 0, 0, 1, 2],
    ),
    "smaller_summand_in_one_dimension": case(
        "g (float[N, 4, T] x, float[A, B, C] z) => (float[?, 4, ?] y) { c = Conv(x, w) y = Sub(z, c) }",
        w=floats(4, 4, 1),
        feeds=[[floats(2, 4, 2), floats(1, 1, 1)]],
    ),
    "convolutions_of_split": case(
        """g (float[1, 4, 5, 5] x) => (float[1, 4, 3, 3] y) {
            a, b = Split<axis = 1, num_outputs = 2>(x) c = Conv(a, v) d = Conv(b, w) y = Concat<axis = 1>(d, c) }""",
        v=floats(2, 2, 3, 3),
        w=floats(2, 2, 3, 3, seed=1),
    ),
    "activation_hoisted_over_pool": case(
        """g (float[1, 4, 6, 6] x) => (float[1, 4, 3, 3] y) {
            c = Conv(x, w, bias) p = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(c) y = Abs(p) }""",
        w=floats(4, 4, 1, 1),
        bias=floats(4),
    ),
    "indices_with_dynamic_padding": case(
        """g (float[1, 2, H, W] x) => (float[1, 2, ?, ?] y, int64[1, 2, ?, ?] at) {
            y, at = MaxPool<auto_pad = "SAME_UPPER", kernel_shape = [3, 3], strides = [2, 2]>(x) }""",
        feeds=[[floats(1, 2, 7, 6)], [floats(1, 2, 6, 5)]],
    ),
    "quantized_recurrent_weights": case(
        """g (float[3, 2, 4] x) => (float[3, 1, 2, 2] y) {
            w = DequantizeLinear(u, scale) r = DequantizeLinear(v, scale) y = LSTM<hidden_size = 2>(x, w, r) }""",
        u=ints(1, 8, 4, dtype=np.int8),
        v=ints(1, 8, 2, dtype=np.int8),
        scale=0.05,
    ),
    "unsigned_convolution_weights": case(
        f"""g (float[1, 4, 5, 5] x) => (float[1, 4, 7, 7] y) {{
            {QUANTIZED} k = DequantizeLinear(w, scale, middle) y = ConvTranspose(d, k) }}""",
        w=ints(4, 4, 3, 3, low=100, high=255, dtype=np.uint8),
        middle=np.uint8(130),
        **UNSIGNED,
    ),
    "pointwise_convolution_as_product": case(
        """g (float[1, 5, 5, 5] x) => (float[1, 5, 3, 3] y) {
            t = Transpose<perm = [0, 3, 1, 2]>(x) k = DequantizeLinear(w, scale) y = Conv<strides = [2, 2]>(t, k) }""",
        w=ints(5, 5, 1, 1, dtype=np.int8),
        scale=0.034,
    ),
    "stride_over_one_column": case(
        "g (float[1, 1, 9, 3] x) => (float[1, 8, 7, 1] y) { y = Conv<strides = [1, 2]>(x, w) }", w=floats(8, 1, 3, 3)
    ),
    "gather_from_quantized_table": case(
        "g (int64[3] at) => (float[3, 16] y) { k = DequantizeLinear<axis = 1>(w, scales) y = Gather(k, at) }",
        w=ints(16, 16, dtype=np.int8),
        scales=floats(16, low=0.1),
    ),
    "scales_across_product": case(
        "g (float[3, 16] x) => (float[3, 16] y) { k = DequantizeLinear<axis = 0>(w, scales) y = MatMul(x, k) }",
        w=ints(16, 16, dtype=np.int8),
        scales=floats(16, low=0.1),
    ),
    "one_scale_for_a_product": case(
        "g (float[1, 128] x) => (float[1, 64] y) { k = DequantizeLinear(w, scale) y = MatMul(x, k) }",
        w=ints(128, 64, dtype=np.int8),
        scale=0.01,
    ),
    "arithmetic_before_broadcast": case(
        "g (float[1] x, int64[2] to) => (float[?, ?] y) { e = Expand(x, to) y = Add(e, c) }",
        c=2.0,
        feeds=[[floats(1), np.int64([0, 3])]],
    ),
    "stacked_cells": case(
        """g (float[1, 2, 3] x, float[1, 2, 3] h) => (float[1, 2, 3] y) {
            p, a = GRU<hidden_size = 3>(x, w, r, , , h) s = Sin(a) q, y = GRU<hidden_size = 3>(s, w, r, , , a) }""",
        w=floats(1, 9, 3),
        r=floats(1, 9, 3, seed=1),
    ),
    "shared_transposed_sequence": case(
        """g (float[3, 2, 4] x) => (float[3, 1, 2, 2] y, float[3, 1, 2, 2] z) {
            y = GRU<hidden_size = 2>(x, w, r) z = GRU<hidden_size = 2>(x, u, r) }""",
        w=floats(1, 6, 4),
        u=floats(1, 6, 4, seed=1),
        r=floats(1, 6, 2),
    ),
    "narrow_integers_saturate": case("g (int8[40] x, int8[40] u) => (int8[40] y) { y = Add(x, u) }"),
    "short_integers_do_not_wrap": case(
        "g (int32[1] x) => (float[1] y) { s = Cast<to = 5>(x) y = Cast<to = 1>(s) }", feeds=[[np.int32([70000])]]
    ),
    "integer_division_in_floats": case(
        "g (int32[2] x) => (int32[2] y) { y = Div(x, c) }", c=np.int32(3), feeds=[[np.int32([2**30 + 1, 2**29 + 77])]]
    ),
    "truncated_quotient": case(
        "g (float[99] x) => (float[99] y) { d = Div(x, c) y = Floor(d) }", c=41.0, feeds=[[np.float32(range(99)) * 41]]
    ),
    "integer_power_in_floats": case(
        "g (int32[2] x) => (int32[2] y) { y = Pow(x, c) }", c=np.int32(3), feeds=[[np.int32([1001, 999])]]
    ),
    "absolute_value_of_sizes": case(
        "g (float[H, W] x) => (int64[1] y) { h = Shape<end = 1>(x) w = Shape<start = 1>(x) d = Sub(h, w) y = Abs(d) }",
        feeds=[[floats(2, 9)]],
    ),
    "pad_value_in_floats": case(
        "g (int32[2] x) => (int32[3] y) { y = Pad(x, pads, value) }", pads=[0, 1], value=np.int32(2**24 + 1)
    ),
    "scattered_booleans": case(
        """g (bool[3] x, bool[3] u) => (float[3] y) {
            s = ScatterElements<reduction = "add">(x, at, u) y = Cast<to = 1>(s) }""",
        at=[0, 0, 1],
        feeds=[[np.array([True, True, False])] * 2],
    ),
    "moved_wide_input": case(
        "g (int64[3] x) => (float[2] y) { g = Gather(x, at) y = Cast<to = 1>(g) }",
        at=[1, 0],
        feeds=[[np.int64([1700000000123, -1700000000456, 7])]],
    ),
    "uint32_as_int32": case(
        "g (uint32[2] x, uint32[2] u) => (bool[2] y) { y = Less(x, u) }",
        feeds=[[np.uint32([1, 4000000001]), np.uint32([4000000001, 1])]],
    ),
    "empty_results": case(
        """g (float[1, 0, 4] boxes, float[1, 1, 0] scores, float[3, 5] x) => (float[?, 5] y) {
            kept = NonMaxSuppression(boxes, scores, none) i = Gather<axis = 1>(kept, two) y = Gather(x, i) }""",
        none=[0],
        two=2,
    ),
    "infinite_double": case(
        """g (float[2] x, bool[2] c) => (float[2] y) {
            d = Cast<to = 11>(x) e = Exp(d) w = Where(c, e, hidden) y = Cast<to = 1>(w) }""",
        hidden=np.float64(-np.inf),
        feeds=[[np.float32([3, -2]), np.array([True, False])]],
    ),
    "zero_parameter": case("g (float[9] x) => (float[9] y) { y = HardSigmoid<beta = 0.0>(x) }"),
    "remainder_by_infinity": case(
        "g (float[2] x, float[2] u) => (float[2] y) { y = Mod<fmod = 1>(x, u) }",
        feeds=[[np.float32([3, -2]), np.float32([np.inf, np.inf])]],
    ),
    "lengths_of_dynamic_sequences": case(
        "g (float[T, N, 4] x, int32[N] n) => (float[T, 1, N, 2] y) { y = GRU<hidden_size = 2>(x, w, r, , n) }",
        w=floats(1, 6, 4),
        r=floats(1, 6, 2),
        feeds=[[floats(3, 2, 4), np.int32([1, 3])]],
    ),
    "backward_steps": case(
        """g (float[N, 4, 3, 9] x) => (float[?, 4, 3, 9] y) {
            s = Slice(x, last, first, zero, back)
            y = Scan<num_scan_inputs = 1, body = b (float[4, 3, 9] u) => (float[4, 3, 9] v) { v = Sin(u) }>(s) }""",
        last=[-1],
        first=[-(2**63)],
        zero=[0],
        back=[-2],
    ),
    "shrinking_slice": case(
        """g (float[N, 2] x) => (float[?, 2] y) {
            a = Slice(x, zero, most, zero) s = Sin(a) y = Slice(s, start, end, zero) }""",
        zero=[0],
        most=[99],
        start=[-4],
        end=[3],
    ),
    "unsorted_unique": case(
        "g (float[7] x) => (float[?] y, int64[?] n) { y, at, back, n = Unique<sorted = 0>(x) }",
        feeds=[[np.float32([3, 1, 1, 2, 3, 3, 0])]],
    ),
    "shared_random_seed": case(
        """g (float[64] x) => (bool y) {
            a = RandomUniformLike(x) b = RandomUniformLike(x) e = Equal(a, b) i = Cast<to = 1>(e)
            m = ReduceMin<keepdims = 0>(i) y = Cast<to = 9>(m) }""",
        want=[[np.False_]],
    ),
    "quantized_groups_in_3d": case(
        f"""g (float[2, 4, 4, 4, 4] x) => (float[2, 4, 4, 4, 4] y) {{
            {QUANTIZED} k = DequantizeLinear(w, scale) y = Conv<group = 4, pads = [1, 1, 1, 1, 1, 1]>(d, k) }}""",
        w=ints(4, 1, 3, 3, 3, dtype=np.int8),
        **SIGNED,
    ),
    "vector_before_dynamic_quantization": case(
        f"g (float[N, 4] u) => (float[N, 4] d) {{ x = Mul(u, c) {QUANTIZED} }}",
        c=np.float32([2, -1, 0.5, -3]),
        **SIGNED,
    ),
    "quantized_short_integers": case(
        f"g (int16[2, 8] u) => (float[2, 8] d) {{ x = DequantizeLinear(u, fine) {QUANTIZED} }}", 21, fine=1e-4, **SIGNED
    ),
    "lost_block_results": case(
        """g (bool c, float[N, 3] x) => (float[?, ?] y) {
            t = If(c) <then_branch = a () => (float[?, ?] u) { u = Neg(x) },
                       else_branch = b () => (float[?, ?] v) { v = Abs(x) }>
            r = Tile(t, twice) y = Relu(r) }""",
        twice=[2, 2],
        feeds=[[rows % 2 == 0, floats(rows, 3)] for rows in (2, 5, 40)],
    ),
    "selected_slice_bound": case(
        """g (float[5] x, int64[1] size) => (float[?] y) {
            all = Less(size, zero) twice = Add(size, size) end = Where(all, far, twice) y = Slice(x, zero, end) }""",
        zero=[0],
        far=[2**31 - 1],
        feeds=[[floats(5), np.int64([-1])]],
    ),
    "extreme_of_two_parts": case(
        "g (float[1] a, float[3] b) => (float y) { both = Concat<axis = 0>(a, b) y = ReduceMax<keepdims = 0>(both) }"
    ),
    "inverted_short_integers": case("g (uint16[3] x) => (uint16[3] y) { y = BitwiseNot(x) }"),
    "stale_branch_result": case(
        """g (bool c, float[N] x) => (float[N] y) {
            y = If(c) <then_branch = a () => (float[N] u) { u = Neg(x) },
                       else_branch = b () => (float[N] v) { v = Exp(x) }> }""",
        feeds=[[False, floats(3)], [True, floats(3)]],
    ),
    "carried_value_that_grows": growing_list(np.zeros((0, 2), "f"), "empty_carried_value"),
    "empty_carried_value": growing_list(np.zeros((0, 1), "f")),
    "overwritten_loop_invariant": case(
        """g (float[3, 3] x, float[3, 3] z) => (float[3, 3] y) {
            w = Sin(z)
            y = Loop(n, "", x) <body = body (int64 i, bool go, float[3, 3] u) => (bool on, float[3, 3] t) {
                s = Softmax(w) t = Add(s, u) on = Less(i, n) }> }""",
        n=np.int64(3),
    ),
    "long_mvn": flat_plane("y = LayerNormalization<axis = 2>(f, one)", 8),
    "large_instance_normalization": case(
        """g (float[1, 8, 719, 719] x) => (float[1, 8, 719, 719] y) {
            f = Conv(x, w) y = InstanceNormalization(f, ones, zeros) }""",
        w=identity(8),
        ones=np.ones(8, "f"),
        zeros=np.zeros(8, "f"),
        feeds=[[floats(1, 8, 719, 719, low=2.9, high=2.94)]],
        atol=1e-3,
    ),
    "long_group_normalization": flat_plane("y = GroupNormalization<num_groups = 1>(f, ones, zeros)", 1),
    "long_sum": case(
        "g (float[1, 3, 720, 720] x) => (float[1, 3, 1, 1] y) { f = Conv(x, w) y = GlobalAveragePool(f) }",
        w=identity(3),
        feeds=[[FEW_CHANNELS]],
        want=MEANS,
    ),
    "merged_sums": case(
        """g (float[1, 3, 720, 720] x) => (float[1, 3, 1, 1] y) {
            f = Conv(x, w) rows = ReduceMean(f, last) y = ReduceMean(rows, first) }""",
        w=identity(3),
        last=[3],
        first=[2],
        feeds=[[FEW_CHANNELS]],
        want=MEANS,
    ),
    "int8_overflow": case(
        f"""g (float[1, 16, 6, 6] x) => (float[1, 8, 4, 4] y) {{
            {QUANTIZED} k = DequantizeLinear(w, scale) y = Conv(d, k) }}""",
        w=ints(8, 16, 3, 3, low=87, high=127, dtype=np.int8),
        **UNSIGNED,
        feeds=[[floats(1, 16, 6, 6, low=1, high=2.5)]],
    ),
    "activations_overflow": case(
        f"""g (float[2, 32, 32] x) => (float[2, 32, 32] y) {{
            {QUANTIZED} r = QuantizeLinear(x, coarse, centre) e = DequantizeLinear(r, coarse, centre)
            y = MatMul(d, e) }}""",
        **UNSIGNED | {"coarse": 0.0133, "centre": np.int8(0)},
        feeds=[[floats(2, 32, 32, low=1, high=2.5)]],
    ),
    "integer_product_in_floats": case(
        "g (uint8[2, 2048] x) => (int32[2, 3] y) { y = MatMulInteger(x, w) }",
        w=ints(2048, 3, low=200, high=255, dtype=np.uint8),
        feeds=[[ints(2, 2048, low=200, high=255, dtype=np.uint8)]],
    ),
    "product_with_constant_vector": case(
        "g (float[6, 6] x) => (float[6] y) { m = MatMul(x, v) y = Mul(m, c) }", v=floats(6), c=floats(6, seed=1)
    ),
    "quantized_weights_with_more_axes": case(
        "g (float[3, 21] x) => (float[1, 3, 21] y) { k = DequantizeLinear(w, scale) y = MatMul(x, k) }",
        w=ints(1, 21, 21, dtype=np.int8),
        scale=0.034,
    ),
    "broadcast_to_stacked_weights": case(
        "g (float[N, K] x) => (float[2, N, 4] y) { y = MatMul(x, w) }", w=floats(2, 3, 4), feeds=[[floats(5, 3)]]
    ),
    "empty_sum": case(
        "g (float[2, 0] x) => (float[2, 3] y) { y = MatMul(x, w) }",
        w=floats(0, 3),
    )._replace(is_race=True),
    "quantization_between_products": case(
        f"""g (float[4, 8] u) => (float[4, 8] y) {{
            p = QuantizeLinear(u, scale, zero) e = DequantizeLinear(p, scale, zero) k = DequantizeLinear(v, scale)
            x = MatMul(e, k) {QUANTIZED} l = DequantizeLinear(w, scale) y = MatMul(d, l) }}""",
        v=ints(8, 8, dtype=np.int8) * 2,
        w=ints(8, 8, dtype=np.int8, seed=1) * 2,
        scale=0.034,
        zero=np.uint8(128),
        options={"assume_vnni": True},
    ),
    "integer_sum_in_floats": case(
        "g (int32[3, 8] x) => (int32[3, 1] y) { y = ReduceSum(x, last) }",
        last=[1],
        feeds=[[ints(3, 8, low=2**24, high=2**26)]],
    ),
    "stale_channel_means": case(
        """g (float[2, 3, 5, 4] x) => (float[1, 3, 1, 1] y) {
            p = AveragePool<kernel_shape = [2, 1]>(x) y = ReduceMean(p, axes) }""",
        axes=[0, 2, 3],
        feeds=[[floats(2, 3, 5, 4, seed=seed)] for seed in range(2)],
    ),
    "quantized_extreme": case(
        "g (float[2, 5, 6, 7] u) => (int8[2, 5, 1, 1] y) { x = ReduceMax(u, axes) y = QuantizeLinear(x, scale, zero) }",
        axes=[2, 3],
        **SIGNED,
    ),
    "vector_widens_reduction": case(
        "g (float[1, N] x) => (float[1, 3] y) { m = ReduceMean(x, axes) s = Sqrt(m) a = Add(s, c) y = Div(x, a) }",
        axes=[0],
        c=floats(1, 3, low=1, high=3),
        feeds=[[floats(1, size, low=0.5)] for size in (1, 3)],
    ),
    "dropped_axes_normalized": case(
        """g (float[3, 3] x) => (float[3, 3] y) {
            e = Exp(x) s = ReduceSum<keepdims = 0>(e, last) y = Div(e, s) }""",
        last=[1],
    ),
    "input_joined_into_state": Reproducer(
        sliding_window(),
        [[np.float32([[at, 10]])] for at in (1, 2, 4)],
        [[np.float32(y)] for y in ([1, 10], [3, 20], [6, 20])],
    ),
    "state_as_weights": Reproducer(
        associative_memory(), [[np.float32([[1, 2]])]] * 3, [[np.float32([y])] for y in ([1, 2], [4, 8], [7, 14])]
    ),
    "state_without_history": Reproducer(
        delay_line(), [[np.float32([at, 10])] for at in (1, 2, 4)], [[np.float32(y)] for y in ([1, 10], [2, 1], [3, 1])]
    ),
}

"""The arena is smaller than the tensors that it holds, and the results are the same."""

import numpy as np
import pytest

from tests.backends.c import machines
from tests.backends.c.written import arena_bytes, written
from tests.frontends.tflite.building import Model, const, options, result, state
from tests.harness import assert_close, check, floats, generated_feed, load, load_onnx, onnx_model, transformed

IMAGE = 32 * 32 * 8 * 4


def arena_of_right(model, folder, **options):
    """The arena's size, once the results are seen to be right under the sanitizers."""
    size, inputs = arena_bytes(model, folder, **options), transformed(model).plain_inputs
    feed = generated_feed(inputs)
    want = load_onnx(model, optimize=False)({x.name: value for x, value in zip(inputs, feed)})
    run = machines.sanitized(folder, [feed])
    assert run.status == 0
    assert_close(np.frombuffer(run.outputs, np.float32), np.concatenate([each.ravel() for each in want]), atol=1e-4)
    return size


def network(body, channels=8, **constants):
    text = f"g (float[1, 32, 32, {channels}] x) => (float[?, ?, ?, ?] y) {{"
    text += f"a = Transpose<perm = [0, 3, 1, 2]>(x) {body} y = Transpose<perm = [0, 2, 3, 1]>(z) }}"
    return onnx_model(text, **{name: floats(*shape, seed=name) / 4 for name, shape in constants.items()})


def test_elementwise_operators_and_reshapes_take_no_more_than_their_input(tmp_path):
    text = """g (float[64, 4] x) => (float[4, 64] y) {
        a = Tanh(x) b = Reshape(a, shape) c = Softmax(b) d = Sigmoid(c) y = Mul(c, d)
    }"""
    assert arena_of_right(onnx_model(text, shape=[4, 64]), tmp_path) == 1024


def test_a_convolution_overwrites_the_input_that_it_has_consumed(tmp_path):
    assert arena_of_right(network("z = Conv<pads = [1, 1, 1, 1]>(a, w)", w=(8, 8, 3, 3)), tmp_path) < 1.05 * IMAGE


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_conv_pool_runs_without_its_inner_tensor(pool, tmp_path):
    body = f"b = Conv<pads = [1, 1, 1, 1]>(a, w) c = Relu(b) z = {pool}<kernel_shape = [4, 4], strides = [4, 4]>(c)"
    model = network(body, channels=1, w=(8, 1, 3, 3))
    assert arena_of_right(model, tmp_path) < 0.3 * IMAGE
    assert arena_of_right(model, tmp_path, skip="fuse_conv_pool") > IMAGE


def test_a_residual_block_takes_turns_by_rows(tmp_path):
    body = """b = Conv<pads = [1, 1, 1, 1]>(a, first) c = Relu(b)
        d = Conv<pads = [2, 1, 2, 1], dilations = [2, 1]>(c, w) e = Add(c, d)
        f = Concat<axis = 1>(e, c) g = Conv<strides = [2, 2]>(f, last) z = GlobalAveragePool(g)"""
    model = network(body, channels=1, first=(8, 1, 3, 3), w=(8, 8, 3, 3), last=(8, 16, 3, 3))
    assert arena_of_right(model, tmp_path) < 0.6 * IMAGE


def test_each_branch_shrinks_before_the_next_grows(tmp_path):
    wide = " ".join(f"wide{n} = MatMul(x, up{n})" for n in range(3))
    narrow = " ".join(f"s{n} = Softmax(wide{n}) narrow{n} = MatMul(s{n}, down)" for n in range(3))
    text = f"g (float[1, 4] x) => (float[1, 4] y) {{ {wide} {narrow} y = Sum(narrow0, narrow1, narrow2) }}"
    model = onnx_model(text, down=floats(1000, 4), **{f"up{n}": floats(4, 1000, seed=n) for n in range(3)})
    assert arena_of_right(model, tmp_path) < 4100


def test_a_recurrent_layer_computes_its_products_step_by_step(tmp_path):
    text = "g (float[100, 1, 2] x) => (float[1, 1, 16] y) { all, y = LSTM<hidden_size = 16>(x, w, r, b) }"
    model = onnx_model(text, w=floats(1, 64, 2), r=floats(1, 64, 16), b=floats(1, 128))
    assert arena_of_right(model, tmp_path) < 2000 < 100 * 64 * 4


def test_state_is_updated_where_it_lies_and_each_arena_has_its_own(tmp_path):
    model = Model()
    inputs = [
        model.main.input(floats(1, 4)),
        const(floats(6, 4)),
        const(floats(6, 100)),
        const(floats(3)),
        state(1, 600),
    ]
    model.main.finish(model.main.op("SVDF", inputs, options("SVDF", rank=2), result(shape=(1, 3))))
    check(model.bytes(), *[[floats(1, 4, seed=seed)] for seed in range(4)], targets=["c"])
    footprint = written(model.bytes(), tmp_path).footprint
    assert footprint.state_bytes == 2400 < footprint.arena_bytes < 2500
    first, second = load(tmp_path / "model.c"), load(tmp_path / "model.c")
    results = [run(model.main.feed)[0].tolist() for run in (first, first, second)]
    assert results[0] == results[2] != results[1]


def test_a_loop_may_swap_its_values_and_stop_early(tmp_path):
    text = """g (float[3] x, float[3] z) => (float[3] y, float[3] w) {
        y, w = Loop(many, yes, x, z) <body = body (int64 i, bool go, float[3] a, float[3] b)
            => (bool again, float[3] same, float[3] next) {
            next = Add(a, b) size = ReduceL2<keepdims = 0>(next) again = Less(size, limit) same = Identity(b)
        }>
    }"""
    model = onnx_model(text, many=np.int64(50), yes=np.array(True), limit=np.float32(100))
    assert arena_of_right(model, tmp_path) < 100

"""State, loops, and the operators of a TFLite source that pass through."""

import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.backends.tflite.written import builtins, written
from tests.frontends.tflite.building import Model, const, options, result, single, state
from tests.harness import check, floats, onnx_model


class RunningMean(tf.Module):
    def __init__(self):
        self.mean, self.last = tf.Variable([1.0, 2.0]), tf.Variable([0.0, 0.0])

    @tf.function(input_signature=[tf.TensorSpec([2])], autograph=False)
    def __call__(self, x):
        before = self.last + 0
        self.last.assign(x)
        return self.mean.assign(0.5 * self.mean + x) - before


def test_state_is_variables_that_start_with_their_values():
    module = RunningMean()
    model = tf.lite.TFLiteConverter.from_concrete_functions([module.__call__.get_concrete_function()], module).convert()
    check(model, *[[floats(2, seed=seed)] for seed in range(3)])
    found = builtins(model)
    assert (found["CALL_ONCE"], found["READ_VARIABLE"], found["ASSIGN_VARIABLE"]) == (1, 2, 4)


@pytest.mark.parametrize(("steps", "loops"), [("1", 0), ("5", 1), ("T", 1)])
def test_a_recurrent_layer_forgets_between_calls_and_loops_unless_it_has_one_step(steps, loops):
    text = f"g (float[{steps}, N, 3] x) => (float[{steps}, 1, N, 4] y) {{ y = LSTM<hidden_size = 4>(x, w, r) }}"
    model = onnx_model(text, w=floats(1, 16, 3), r=floats(1, 16, 4))
    check(model, *[[floats(int(steps.replace("T", str(size))), size, 3)] for size in (2, 2, 3)])
    assert builtins(model)["WHILE"] == loops


def svdf():
    inputs = [floats(1, 4), const(floats(6, 4)), const(floats(6, 3)), const(floats(3)), state(1, 18)]
    model = Model()
    inputs[0] = model.main.input(inputs[0])
    model.main.finish(model.main.op("SVDF", inputs, options("SVDF", rank=2), result(shape=(1, 3))))
    return model.bytes()


def test_a_source_s_recurrent_operator_stays_one():
    check(svdf(), *[[floats(1, 4, seed=seed)] for seed in range(4)])
    assert builtins(svdf()) == {"SVDF": 1}
    assert builtins(svdf(), batch=1) == {"SVDF": 1}
    assert "SVDF" not in builtins(svdf(), dequantize=True)


def test_a_source_s_custom_operator_passes_through(tmp_path):
    model = single("Vendor", [floats(2, 3)], b"\x01\x02", result(shape=(2, 3))).bytes()
    (op,) = nnport.parse(written(model)).walk()
    assert (op.op_type, op.attrs["custom_options"], op.output.shape) == ("Vendor", b"\x01\x02", (2, 3))
    with pytest.raises(nnport.NnportError, match="Vendor"):
        nnport.convert(model, tmp_path / "model.onnx")


def test_a_custom_operator_keeps_its_calls_its_variables_and_its_types():
    model, weights = Model(), const(floats(64).astype(np.float16))
    x = model.main.input(floats(64))
    noise = [model.main.op("Noise", [x], b"a", result(shape=(64,))) for _ in range(2)]
    model.main.finish(model.main.op("Vendor", [*noise, weights, state(64)], b"b", result(np.float16, shape=(64,))))
    *calls, vendor = nnport.parse(written(model.bytes())).walk()
    assert [op.op_type for op in calls] == ["Noise", "Noise"]
    assert (vendor.input(2).dtype, vendor.output.dtype) == (np.float16, np.float16)
    assert tuple(vendor.attrs["variable_inputs"]) == (3,)


def test_a_loop_that_stops_by_itself_stacks_values_of_dynamic_shape():
    text = """g (float[N, 2] x, float limit) => (float[?, N, 2] y) {
        last, y = Loop("", going, x) <body = b (int64 i, bool c, float[N, 2] a) => (bool d, z, s) {
            z = Add(a, a)  s = Neg(z)  top = ReduceMax<keepdims = 0>(z)  d = Less(top, limit)
        }>
    }"""
    check(
        onnx_model(text, going=np.True_), *[[floats(size, 2, low=1, high=2), np.float32(10 * size)] for size in (1, 3)]
    )

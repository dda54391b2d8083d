"""Damage that the outputs of generated inputs would not show."""

from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.converter.verification.files import saved, swapping, with_changed_weights
from tests.harness import floats
from tests.transforms.quantize.networks import CALIBRATION, residual_cnn, weights

# The first class wins by so much that every other probability is 0.
BIAS = np.array([300, 0, 0, 0, 0, 0, 0], np.float32)


@pytest.fixture(scope="module")
def quantized(tmp_path_factory):
    """A saturated int8 classifier."""

    def network(x):
        for layer, shape in enumerate([(3, 3, 3, 12), (3, 3, 12, 20), (1, 1, 20, 10)]):
            x = tf.nn.relu(tf.nn.conv2d(x, floats(*shape, seed=layer) / 3, 1, "SAME"))
        return tf.nn.softmax(tf.reduce_mean(x, [1, 2]) @ (floats(10, 7) * 4) + BIAS / 20)

    function = tf.function(network).get_concrete_function(tf.TensorSpec([1, 8, 8, 3]))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    converter.optimizations, converter.inference_output_type = [tf.lite.Optimize.DEFAULT], tf.int8
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.representative_dataset = lambda: ([floats(1, 8, 8, 3, seed=seed)] for seed in range(16))
    (path := tmp_path_factory.mktemp("quantized") / "model.tflite").write_bytes(converter.convert())
    return path


@pytest.mark.parametrize("output", ["m.onnx", "m.xml"])
def test_a_saturated_quantized_model_is_proved_inside(cli, quantized, output):
    verification = nnport.convert(quantized, output, verify=True).verification
    assert (verification.status, verification.inner_tensors >= 5) == ("passed", True), verification


@pytest.mark.parametrize(
    ("shape", "change"),
    [((7, 10), swapping(7, 3)), ((20, 12, 3, 3), swapping(20)), ((20,), lambda scales: scales * np.float32(1.5))],
    ids=["classes", "channels", "scales"],
)
def test_damage_inside_a_quantized_model_is_found(cli, quantized, shape, change):
    nnport.convert(quantized, "m.onnx")
    run = cli("verify", quantized, with_changed_weights("m.onnx", shape, change))
    assert (run.status, "The first tensor that differs" in run.out) == (3, True), run


def classifier():
    body = "h = MatMul(x, w1) t = Tanh(h) logits = Gemm(t, w2, b) y = Softmax(logits)"
    return saved(f"g (float[1,16] x) => (float[1,7] y) {{ {body} }}", w1=floats(16, 9), w2=floats(9, 7), b=BIAS)


@pytest.mark.parametrize(("shape", "size"), [((9, 7), 7), ((16, 9), 9)])
def test_damage_inside_a_saturated_float_model_is_found(cli, shape, size):
    assert cli("convert", source := classifier(), "-o", "m.onnx", "--verify").status == 0
    assert cli("verify", source, with_changed_weights("m.onnx", shape, swapping(size, 3))).status == 3


def test_a_transform_is_blamed_for_what_only_shows_inside(cli, planting):
    nnport.register_transform("drop_tanh")(nnport.rule(nnport.op.Tanh("x"))(lambda b, x: b.Softsign(x)))
    run = cli("convert", classifier(), "-o", "m.onnx", "--transforms", "drop_tanh,default", "--verify")
    assert (run.status, "At fault: the transform drop_tanh" in run.out) == (3, True), run


@pytest.mark.parametrize(("rows", "status"), [(2, "inconclusive"), (900, "passed")])
def test_class_numbers_vouch_for_a_layer_only_if_they_are_many(cli, rows, status):
    """The inside of a branch is out of reach."""
    inside = "a () => (int64[?,1] t) { h = MatMul(x, w) s = Sigmoid(h) t = ArgMax<axis=1>(s) }"
    body = f"y = If(flag) <then_branch = {inside}, else_branch = {inside}>"
    source = saved(f"g (float[{rows},16] x, bool flag) => (int64[?,1] y) {{ {body} }}", w=floats(16, 7))
    assert nnport.convert(source, "m.onnx", verify=True).verification.status == status


def test_a_saturated_output_is_judged_on_other_scores_too(cli, planting):
    nnport.register_backend("onnx", op="Softmax")(lambda b, x, **_: b.Hardmax(x))
    assert cli("convert", classifier(), "-o", "m.onnx", "--verify").status == 4


def test_a_saturated_output_alone_proves_nothing(cli):
    """The other file has no inner tensors to compare."""
    body = "z = MatMul(x, zeros) y = Add(z, first)"
    constants = {"zeros": np.zeros((16, 7), np.float32), "first": BIAS / 300}
    other = saved(f"g (float[1,16] x) => (float[1,7] y) {{ {body} }}", "other.onnx", **constants)
    run = cli("verify", classifier(), other)
    assert (run.status, "no result shows what" in run.out) == (4, True), run


@pytest.mark.parametrize("is_joined", [True, False], ids=["two layers", "one layer"])
def test_small_scores_beside_large_boxes_are_judged(cli, is_joined):
    boxes, scores = floats(16, 4) * 1000, floats(16, 3, seed=1) / 2

    def detector(name, scores):
        if not is_joined:
            return saved("g (float[5,16] x) => (float[5,7] y) { y = MatMul(x, w) }", name, w=np.hstack([boxes, scores]))
        body = "b = MatMul(x, boxes) s = MatMul(x, scores) y = Concat<axis=1>(b, s)"
        return saved(f"g (float[5,16] x) => (float[5,7] y) {{ {body} }}", name, boxes=boxes * 100, scores=scores)

    source = detector("source.onnx", scores)
    assert cli("verify", source, detector("same.onnx", scores)).status == 0
    assert cli("verify", source, detector("other.onnx", scores[:, ::-1].copy())).status == 3


@pytest.mark.parametrize("options", [["--max-error", "100", "--calibration", "data.npy"], ["--all-layers"]])
def test_no_option_verifies_a_ruined_model(cli, options):
    """The first row of the weights is never used, and leaves no steps for the others."""
    fragile = np.vstack([np.full((1, 8), 1000, np.float32), floats(15, 8)])
    body = "m = Mul(x, mask) r = Relu(m) y = MatMul(r, w)"
    source = saved(
        f"g (float[1,16] x) => (float[1,8] y) {{ {body} }}", mask=np.sign(np.arange(16.0, dtype="f")), w=fragile
    )
    np.save("data.npy", floats(8, 16))
    run = cli("convert", source, "-o", "m.onnx", "--quantize", "weights-int8", "--verify", *options)
    assert (run.status, "That ruins the model" in run.out, "allowed 3.0e-01" in run.out) == (3, True, True), run
    assert Path("m.onnx").exists()


def test_rounding_that_builds_up_is_no_mismatch(cli):
    """Each layer quantizes its input anew, and the two runtimes' results drift apart."""
    steps = " ".join(f"m{n} = MatMul(x{n}, w{n}) x{n + 1} = Sin(m{n})" for n in range(6))
    matrices = {f"w{n}": floats(48, 48, seed=n) / 2.5 for n in range(6)}
    source = saved(f"g (float[8,48] x0) => (float[8,48] x6) {{ {steps} }}", **matrices)
    assert cli("convert", source, "-o", "dynamic.onnx", "--quantize", "dynamic-int8", "--verify").status == 0
    run = cli("convert", "dynamic.onnx", "-o", "m.xml", "--verify")
    assert run.status == 0, run


def test_weights_that_overflow_in_the_sources_runtime_are_no_mismatch(cli):
    """On x86 without VNNI, onnxruntime clips the sum of two neighbouring products."""
    body = "h = QLinearMatMul(x, one, zero, w, one, none, scale, middle) y = DequantizeLinear(h, one, middle)"
    large = np.random.default_rng(0).integers(-75, 75, (64, 32)).astype(np.int8)
    constants = {"one": np.float32(1), "zero": np.uint8(0), "none": np.int8(0), "middle": np.uint8(128)}
    source = saved(f"g (uint8[4,64] x) => (float[4,32] y) {{ {body} }}", w=large, scale=np.float32(1500), **constants)
    run = cli("convert", source, "-o", "m.xml", "--verify")
    assert run.status == 0, run


def test_asking_to_quantize_a_quantized_model_loosens_nothing(cli, quantized):
    run = cli("convert", quantized, "-o", "m.onnx", "--quantize", "weights-int8", "--verify")
    assert (run.status, "allowed 5.0e-02" in run.out) == (0, True), run
    assert cli("verify", quantized, with_changed_weights("m.onnx", (20, 12, 3, 3), swapping(20))).status == 3


@pytest.mark.parametrize("output", ["m.onnx", "m.xml"])
def test_channels_that_int8_rescaled_are_no_mismatch(cli, output):
    gains = np.geomspace(0.5, 2, 16, dtype=np.float32).reshape(-1, 1, 1, 1)
    source = residual_cnn(w2=weights(16, 1, 3, 3) * gains, w3=weights(16, 16, 1, 1) / gains.reshape(1, -1, 1, 1))
    assert nnport.convert(source, output, quantize="int8", calibration=CALIBRATION, verify=True).verification


@pytest.mark.parametrize("inner", ["h", "renamed"])
def test_damage_in_channels_that_no_input_activates_is_found(cli, inner):
    def network(name, inner, first):
        body = f"{inner} = Gemm(x, w1, b) r = Relu({inner}) y = MatMul(r, w2)"
        inactive = np.where(np.arange(12) < 2, -1e4, 0).astype(np.float32)
        return saved(f"g (float[1,16] x) => (float[1,7] y) {{ {body} }}", name, w1=first, b=inactive, w2=floats(12, 7))

    source = network("source.onnx", "h", first := floats(16, 12) * 100)
    assert cli("verify", source, network("same.onnx", inner, first)).status == 0
    run = cli("verify", source, network("other.onnx", inner, first[:, [1, 0, *range(2, 12)]]))
    assert (run.status, "The first tensor that differs is 'h'" in run.out) == (3, True), run

import numpy as np
import pytest

import nnport
from tests.harness import floats, ints, load, load_onnx, onnx_model
from tests.transforms.quantize.networks import error, network, residual_cnn, weights

SUFFIXES = [".onnx", ".xml", ".tflite"]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(
    ("mode", "share", "limit"), [("weights-int8", 0.4, 0.01), ("dynamic-int8", 0.4, 0.02), ("fp16", 0.6, 1e-3)]
)
def test_a_mode_shrinks_the_file_at_a_small_cost(tmp_path, suffix, mode, share, limit):
    model = residual_cnn(w4=weights(1000, 16))
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 1000
    plain = nnport.convert(model, tmp_path / f"plain{suffix}")
    done = nnport.convert(model, path := tmp_path / f"small{suffix}", quantize=mode)
    assert done.quantization.bytes_after < share * done.quantization.bytes_before
    assert done.size < (share + 0.15) * plain.size
    assert 0 < error(model, path) < limit
    assert 0 < done.quantization.error < limit


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mode", ["weights-int8", "dynamic-int8", "fp16"])
def test_embeddings_and_recurrent_layers(tmp_path, suffix, mode):
    text = """g (int64[N, 1] x) => (float[N, 1, 1, 4] y) {
        rows = Gather(table, x)  h = LSTM<hidden_size = 8>(rows, w, r)  y = MatMul(h, out)
    }"""
    model = onnx_model(text, table=floats(50, 16), w=floats(1, 32, 16), r=floats(1, 32, 8), out=floats(8, 4))
    done = nnport.convert(model, path := tmp_path / f"model{suffix}", quantize=mode)
    feed = {"x": ints(6, 1, low=0, high=49, dtype=np.int64)}
    np.testing.assert_allclose(load(path)(feed)[0], load_onnx(model)(feed)[0], atol=0.03)
    assert done.quantization.quantized == 4
    is_hybrid = suffix == ".tflite" and nnport.parse(path).find("FULLY_CONNECTED")[-1].input(1).dtype == np.int8
    measures_its_data = {"DynamicQuantizeLinear", "ReduceMax"} & done.operators_after.keys()
    assert bool(is_hybrid or measures_its_data) == (mode == "dynamic-int8")


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("factor", [1e6, 1e-9])
def test_fp16_leaves_what_it_would_damage(tmp_path, suffix, factor):
    model = network(
        "a = Conv(x, w) t = Tanh(a) y = Conv(t, odd)",
        w=weights(8, 3, 3, 3),
        odd=weights(8, 8, 1, 1) * np.float32(factor),
    )
    done = nnport.convert(model, path := tmp_path / f"model{suffix}", quantize="fp16")
    assert done.quantization.kept_in_float == ["odd"]
    assert error(model, path) < 1e-3


def test_quantize_is_a_transform_like_any_other(tmp_path):
    done = nnport.convert(
        residual_cnn(), path := tmp_path / "m.onnx", transforms="drop_dropout,quantize,fuse_conv_pool"
    )
    assert (done.quantization.mode, done.operators_after["ConvPool"]) == ("weights-int8", 1)
    assert 0 < error(residual_cnn(), path) < 0.01
    assert nnport.TransformerPipeline("quantize").transform(nnport.legalize(residual_cnn())).find("DequantizeLinear")

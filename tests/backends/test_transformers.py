"""The kernels that the runtimes have for transformers, seen in the graphs that they execute."""

from collections import Counter

import numpy as np
import pytest

import nnport
from tests.backends.test_ordinary_blocks import WIDTH, dense, layer_norm
from tests.decoders import Llama
from tests.harness import assert_close, executed_layers, executed_nodes, floats, load, load_onnx, onnx_model


def kernels(path):
    return Counter(each["layerType"].astype(str) for each in executed_layers(path))


def test_openvino_runs_its_rotary_and_rms_kernels(tmp_path):
    nnport.convert(Llama().saved(tmp_path), path := tmp_path / "model.xml")
    assert path.read_text().count('type="ScaledDotProductAttention"') == 2
    assert (kernels(path)["RoPE"], kernels(path)["RMS"]) == (4, 5)


def test_onnxruntime_runs_its_own(tmp_path):
    nnport.convert(source := Llama().saved(tmp_path), path := tmp_path / "model.onnx")
    found = Counter(node.op_type for node in executed_nodes(path))
    assert (found["SimplifiedLayerNormalization"] + found["SkipSimplifiedLayerNormalization"], found["QuickGelu"]) == (
        5,
        2,
    )
    nnport.convert(source, path, opset=23)
    found = Counter(node.op_type for node in executed_nodes(path))
    assert (found["Attention"], found["RotaryEmbedding"], found["RMSNormalization"], found["Softmax"]) == (2, 4, 5, 0)


def bert(bias_of, scale):
    b = nnport.Builder()
    x = layer_norm(b, b.input("x", np.float32, ("B", "S", WIDTH)))
    bias = bias_of(b, b.Unsqueeze(b.input("mask", np.int64, ("B", "S")), [1, 2]))
    for layer in range(2):
        projections = (b.Add(b.MatMul(x, floats(WIDTH, WIDTH, seed=(layer, at)) / 4), floats(WIDTH)) for at in range(3))
        q, k, v = (b.Transpose(b.Reshape(each, [0, 0, 2, WIDTH // 2]), perm=(0, 2, 1, 3)) for each in projections)
        weights = b.Softmax(b.Add(b.MatMul(b.Mul(q, scale), b.Transpose(k, perm=(0, 1, 3, 2))), bias), axis=-1)
        merged = b.Reshape(b.Transpose(b.MatMul(weights, v), perm=(0, 2, 1, 3)), [0, 0, WIDTH])
        x = layer_norm(b, b.Add(dense(b, merged, WIDTH), x))
    return b.finish(x, names=["y"])


@pytest.mark.parametrize(
    "bias_of",
    [
        lambda b, mask: b.Mul(b.Sub(1, b.cast(mask, np.float32)), -1e4),
        lambda b, mask: b.Where(b.cast(mask, bool), np.float32(0), np.finfo("f").min),
    ],
    ids=["a product", "a choice"],
)
def test_onnxruntimes_transformer_optimizer_finds_the_attention(bias_of, tmp_path):
    from onnxruntime.transformers.optimizer import optimize_model

    nnport.save(graph := bert(bias_of, (WIDTH // 2) ** -0.5), source := tmp_path / "source.onnx")
    nnport.convert(graph, path := tmp_path / "model.onnx")
    optimized = optimize_model(str(path), "bert", opt_level=0)
    assert optimized.get_fused_operator_statistics()["Attention"] == 2
    feed = {"x": floats(2, 5, WIDTH), "mask": np.int64([[1, 1, 1, 0, 0], [1] * 5])}
    assert_close(load_onnx(optimized.model)(feed), load_onnx(source)(feed), atol=1e-4)


def test_it_is_not_offered_a_scale_that_it_would_ignore(tmp_path):
    from onnxruntime.transformers.optimizer import optimize_model

    nnport.convert(bert(lambda b, mask: b.Mul(b.Sub(1, b.cast(mask, np.float32)), -1e4), 0.9), tmp_path / "m.onnx")
    assert not optimize_model(str(tmp_path / "m.onnx"), "bert", opt_level=0).get_fused_operator_statistics()[
        "Attention"
    ]


@pytest.mark.parametrize("opset", [None, 23])
def test_a_stateful_cache_follows_the_beams(opset, tmp_path):
    llama = Llama()
    nnport.convert(source := llama.saved(tmp_path), fused := tmp_path / "fused.onnx", opset=opset)
    done = nnport.convert(fused, path := tmp_path / "model.xml", stateful=True, verify=True)
    assert done.verification.status == "passed"
    assert [each.name for each in done.inputs] == ["input_ids", "attention_mask", "position_ids", "beam_idx"]
    assert ([each.name for each in done.outputs], len(done.states)) == (["logits"], 4)
    assert (kernels(path)["ScaledDotProductAttention"], kernels(path)["RoPE"]) == (2, 4)

    names, run, reference = llama.caches("past_key_values"), load(path), load_onnx(source, optimize=False)
    seen, pasts = 0, None
    for beams, length in [([0, 1], 5), ([1, 1, 0], 1), ([2, 0, 1], 2), ([1], 1)]:
        feed = llama.feed(len(beams), length, seen, seed=seen)
        feed |= {name: past[beams] for name, past in zip(names, pasts or ())}
        want, *pasts = reference(feed)
        own = {name: value for name, value in feed.items() if name not in names}
        assert_close(run(own | {"beam_idx": np.int32(beams)})[0], want, atol=1e-4)
        seen += length


@pytest.mark.parametrize(
    "body",
    [
        "g (float[B, 2, S, 4] x, float[B, 2, P, 4] k, float[B, 2, P, 4] v)"
        " => (float[B, 2, S, 4] y, float[B, 2, T, 4] a, float[B, 2, T, 4] c)"
        " { y, a, c = Attention<is_causal = 1>(x, x, x, , k, v) }",
        "g (float[B, S, 4] x, float[B, P, 4] memory) => (float[B, 1, 4] y, float[B, T, 4] next) {"
        " next = Concat<axis = 1>(memory, x)  y = ReduceMean(next, one) }",
    ],
    ids=["inside Attention", "without attention"],
)
def test_a_cache_is_found_by_its_use(body, tmp_path):
    done = nnport.convert(onnx_model(body, 23, one=np.int64([1])), tmp_path / "m.xml", stateful=True, verify=True)
    assert ([each.name for each in done.inputs], done.verification.status) == (["x", "beam_idx"], "passed")


def test_stateful_needs_a_cache_and_openvino(tmp_path):
    with pytest.raises(nnport.NnportError, match="--stateful needs a cache"):
        nnport.convert(onnx_model("g (float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "m.xml", stateful=True)
    with pytest.raises(nnport.NnportError, match="--stateful does not apply to onnx"):
        nnport.convert(Llama().graph, tmp_path / "m.onnx", stateful=True)

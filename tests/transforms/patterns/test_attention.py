"""Each spelling becomes Attention, and keeps its numbers where a row or a whole sample is hidden."""

import io
import math
import warnings

import numpy as np
import onnx
import pytest
import torch

from tests.decoders import Llama
from tests.frontends.pytorch.exports import Calling, check_torch
from tests.harness import WITH_OPEN_SIZES, check, floats, load_onnx, ops

LOWEST = float(np.finfo("f").min)


def operands(batch=3, length=5):
    """The first sample is padded on the left, and the second is padding alone."""
    mask = np.ones((batch, length), np.int64)
    mask[0, :2] = mask[1] = 0
    return *[floats(batch, 4, length, 8, low=-2, high=2, seed=seed) for seed in range(3)], mask


def visible(mask):
    return mask[:, None, None] > 0


def causal(x):
    return torch.ones(x.shape[-2], x.shape[-2], dtype=torch.bool).tril()


def grouped(x):
    return x[:, :2].repeat_interleave(2, 1)


def in_three_axes(q, k, v, m):
    batch, heads, length, width = q.shape
    q, k, v = (each.reshape(batch * heads, length, width) for each in (q, k, v))
    scores = torch.bmm(q * 0.5, k.mT).view(batch, heads, length, length) + ~visible(m) * -1e9
    return torch.bmm(scores.view(batch * heads, length, length).softmax(-1), v)


def with_stacked_heads(q, k, v, m):
    batch, heads, length, width = q.shape
    scores = (q.reshape(batch, 2, 2 * length, width) @ k[:, :2].mT).view(batch, heads, length, length)
    weights = (scores + ~visible(m) * -1e9).softmax(-1)
    return (weights.view(batch, 2, 2 * length, length) @ v[:, :2]).view(batch, heads, length, width)


SPELLINGS = {
    "scaled scores": lambda q, k, v, m: (q @ k.mT / 8**0.5 + (1.0 - m[:, None, None]) * LOWEST).softmax(-1) @ v,
    "scaled on both sides": lambda q, k, v, m: ((q * 0.7) @ (k.mT * 0.7) + ~visible(m) * -1e9).softmax(-1) @ v,
    "minus infinity": lambda q, k, v, m: (q @ k.mT).masked_fill(~visible(m), -math.inf).softmax(-1) @ v,
    "hidden queries": lambda q, k, v, m: (q @ k.mT).masked_fill(~visible(m).mT, -math.inf).softmax(-1) @ v,
    "a finite fill": lambda q, k, v, m: torch.where(visible(m) & causal(q), q @ k.mT, -1e9).softmax(-1) @ v,
    "zeroed weights": lambda q, k, v, m: (
        (q @ k.mT).masked_fill(hidden := ~visible(m), LOWEST).softmax(-1).masked_fill(hidden, 0) @ v
    ),
    "a cap": lambda q, k, v, m: ((q @ k.mT / 3).tanh() * 3 + ~visible(m) * LOWEST).softmax(-1) @ v,
    "grouped heads": lambda q, k, v, m: (
        (q @ grouped(k).mT + ~(visible(m) & causal(q)) * LOWEST).softmax(-1) @ grouped(v)
    ),
    "a bias for each head": lambda q, k, v, m: (q @ grouped(k).mT + (v @ v.mT) * visible(m)).softmax(-1) @ grouped(v),
    "einsum": lambda q, k, v, m: torch.einsum(
        "bhqk,bhkd->bqhd", (torch.einsum("bhkd,bhqd->bhqk", k, q) + ~visible(m) * -1e9).softmax(-1), v
    ),
    "heads in the batch": in_three_axes,
    "stacked heads": with_stacked_heads,
    "a mask to the scores' sizes": lambda q, k, v, m: (
        ((scores := q @ k.mT) + ~causal(scores) * -1e9).softmax(-1) @ (v * m[:, None, :, None])
    ),
    "one head": lambda q, k, v, m: (q[:, 0] @ k[:, 0].mT + (m[:, None] - 1) * 1e9).softmax(-1) @ v[:, 0],
}


def traced(function, arrays):
    axes = {name: {0: "batch", 2 - (name == "m"): "length"} for name in "qkvm"}
    with warnings.catch_warnings(action="ignore"):
        example, file = tuple(map(torch.tensor, arrays)), io.BytesIO()
        torch.onnx.export(Calling(function), example, file, input_names=list("qkvm"), dynamic_axes=axes, dynamo=False)
    return onnx.load_from_string(file.getvalue())


def assert_fused(graph, count=1):
    assert (ops(graph)["Attention"], ops(graph)["Softmax"]) == (count, 0)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_of_pytorch(spelling):
    assert_fused(check_torch(SPELLINGS[spelling], *operands(), opset=23))


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_with_open_sizes_from_onnx(spelling, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "mT", property(lambda x: x.transpose(-1, -2)))  # The exporter lacks it.
    model = traced(SPELLINGS[spelling], operands())
    assert_fused(check(model, operands(), operands(2, 7), targets=WITH_OPEN_SIZES))


@pytest.mark.parametrize("opset", [None, 23])
@pytest.mark.parametrize("mask", [visible, lambda m: ~visible(m) * LOWEST], ids=["boolean", "additive"])
def test_torchs_own_attention_as_its_exporter_spells_it(mask, opset):
    model = traced(lambda q, k, v, m: torch.nn.functional.scaled_dot_product_attention(q, k, v, mask(m)), operands())
    assert_fused(check(model, operands(), operands(2, 7), targets=["onnx"] if opset else WITH_OPEN_SIZES, opset=opset))


@pytest.mark.parametrize(
    "function",
    [
        lambda q, k, v, m: [(weights := (q @ k.mT).softmax(-1)) @ v, weights],
        lambda q, k, v, m: (q @ k.mT).softmax(-2) @ v,
        lambda q, k, v, m: ((q @ k.mT).softmax(-1) * visible(m)) @ v,
        lambda q, k, v, m: (q @ k.mT).masked_fill(~visible(m), -3).softmax(-1) @ v,
        lambda q, k, v, m: ((q @ k.mT) * visible(m)).softmax(-1) @ v,
    ],
    ids=[
        "the weights are an output",
        "another axis",
        "only zeroed",
        "a fill that still counts",
        "a factor for each key",
    ],
)
def test_what_is_no_attention_stays(function):
    assert ops(check_torch(function, *operands(), targets=["onnx"]))["Softmax"] == 1


@pytest.mark.parametrize("source", ["tensorflow", "tflite"])
@pytest.mark.parametrize("kind", ["MultiHeadAttention", "causal", "GroupQueryAttention", "Attention"])
def test_the_layers_of_keras(kind, source):
    import keras
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    sizes = {"GroupQueryAttention": (8, 4, 2), "Attention": ()}.get(kind, (4, 8))
    layer = getattr(keras.layers, "MultiHeadAttention" if kind == "causal" else kind)(*sizes)

    def attend(x, m):
        if kind == "Attention":
            return layer([x, x], mask=[None, m > 0])
        return layer(x, x, attention_mask=(m > 0)[:, None], use_causal_mask=kind == "causal")

    x, mask = floats(3, 5, 16), operands()[3].astype(np.int32)
    attend(x, mask)
    specs = tf.TensorSpec(x.shape), tf.TensorSpec(mask.shape, tf.int32)
    frozen = convert_variables_to_constants_v2(tf.function(attend).get_concrete_function(*specs))
    if source == "tensorflow":
        assert_fused(checked(frozen, x, mask))
    else:
        assert_fused(check(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert(), [x, mask]))


def checked(frozen, *arrays):
    feed = {tensor.name: array for tensor, array in zip(frozen.inputs, arrays)}
    return check(frozen.graph.as_graph_def(), feed, outputs=[frozen.outputs[0].name])


def halves(x):
    return torch.cat([-x[..., 4:], x[..., :4]], -1)


def pairs(x):
    return torch.stack([-x[..., 1::2], x[..., ::2]], -1).flatten(-2)


def as_complex(x, angles):
    (first, second), cos, sin = x.chunk(2, -1), angles.cos(), angles.sin()
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


def twice(angles):
    return torch.cat([angles, angles], -1)


ROTATIONS = {
    "halves": lambda x, a: x * twice(a).cos() + halves(x) * twice(a).sin(),
    "pairs": lambda x, a: x * a.cos().repeat_interleave(2, -1) + pairs(x) * a.sin().repeat_interleave(2, -1),
    "complex": as_complex,
    "a part": lambda x, a: torch.cat([as_complex(x[..., :4], a[..., :2]), x[..., 4:]], -1),
    "positions first": lambda x, a: as_complex(x.transpose(1, 2), a[:, None]),
}


@pytest.mark.parametrize("opset", [None, 23])
@pytest.mark.parametrize("rotation", ROTATIONS)
def test_a_rotary_embedding(rotation, opset):
    targets = {"targets": ["onnx"]} if opset else {}
    graph = check_torch(ROTATIONS[rotation], floats(2, 3, 5, 8), floats(5, 4, high=6), opset=opset, **targets)
    assert (ops(graph)["RotaryEmbedding"], ops(graph)["Mul"]) == (1, 0)


def test_angles_that_differ_within_a_pair_are_no_rotation():
    graph = check_torch(
        lambda x, a: x * a.cos() + halves(x) * a.sin(), floats(2, 3, 5, 8), floats(5, 8), targets=["onnx"]
    )
    assert not graph.find("RotaryEmbedding")


@pytest.mark.parametrize("opset", [None, 23])
def test_a_decoder_with_its_cache(opset, tmp_path):
    llama = Llama()
    feeds = [llama.feed(2, 5), llama.feed(3, 1, past=4), llama.feed(2, 3, past=6)]
    feeds[0]["attention_mask"][0, :2] = feeds[2]["attention_mask"][1] = 0
    want = list(map(load_onnx(path := llama.saved(tmp_path), optimize=False), feeds))
    graph = check(path, *feeds, want=want, opset=opset, targets=["onnx"] if opset else ["onnx", "openvino"])
    assert_fused(graph, 2)
    assert ops(graph)["RotaryEmbedding"] == 4
    assert {(each.input(0).size(1), each.input(1).size(1)) for each in graph.find("Attention")} == {(4, 2)}

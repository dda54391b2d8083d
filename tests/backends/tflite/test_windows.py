"""Convolutions, pools and resizing with seeded attributes, as TFLite's own forms of them take so few."""

import random

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.harness import check, floats, load_onnx

CASES = 30


def compare(kind, shape, random, others=(), outputs=("y",), opset=19, **attrs):
    """With fixed sizes, and with dynamic ones on two inputs. Returns whether the source runs at all."""
    larger = [shape[0] + 1, shape[1], *[size + random.randint(1, 3) for size in shape[2:]]]
    constants = [numpy_helper.from_array(np.asarray(x), f"c{at}") for at, x in enumerate(others) if x is not None]
    node = helper.make_node(
        kind, ["x", *["" if x is None else f"c{at}" for at, x in enumerate(others)]], outputs, **attrs
    )
    types = zip(outputs, (TensorProto.FLOAT, TensorProto.INT64))
    results = [helper.make_tensor_value_info(name, dtype, [None] * len(shape)) for name, dtype in types]
    for dims, feeds in ((shape, [shape]), ([None, shape[1], *[None] * len(shape[2:])], [shape, larger])):
        graph = helper.make_graph(
            [node], "g", [helper.make_tensor_value_info("x", TensorProto.FLOAT, dims)], results, constants
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
        feeds = [{"x": floats(*each)} for each in feeds]
        try:
            list(map(load_onnx(model, optimize=False), feeds))
        except Exception:  # Not every draw is valid.
            return False
        try:
            check(model, *feeds, targets=["tflite"], atol=1e-4)
        except Exception as failure:
            failure.add_note(f"{kind} on {dims}, {attrs}, {[np.shape(x) if np.size(x) > 8 else x for x in others]}")
            raise
    return True


def window(random, count):
    kernel = [random.randint(1, 4) for _ in range(count)]
    attrs = {"kernel_shape": kernel, "strides": [random.randint(1, 3) for _ in kernel]}
    if random.random() < 0.25:
        attrs["strides"] = list(map(min, attrs["strides"], kernel))  # Beyond that, onnxruntime's SAME is not ONNX's.
        return attrs | {"auto_pad": random.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}
    if random.random() < 0.25:
        attrs["dilations"] = [random.randint(1, 2) for _ in kernel]
    return attrs | {"pads": [random.randrange(size) for size in kernel * 2]}


def sizes(random):
    return [random.randint(7, 10) for _ in range(random.choice([1, 2, 2, 2, 3]))]


def convolution(random, kind):
    spatial, groups, (inputs, outputs) = sizes(random), random.choice([1, 1, 2, 3]), random.choices([1, 2, 3], k=2)
    attrs = window(random, len(spatial))
    channels = (groups * outputs, inputs) if kind == "Conv" else (groups * inputs, outputs)
    if kind == "ConvTranspose" and "pads" in attrs:
        attrs["output_padding"] = [random.randrange(stride) for stride in attrs["strides"]]
    others = [floats(*channels, *attrs["kernel_shape"]), *[floats(groups * outputs)] * random.randint(0, 1)]
    return compare(kind, [1, groups * inputs, *spatial], random, others, group=groups, **attrs)


def pool(random, kind):
    spatial = sizes(random)
    attrs = window(random, len(spatial))
    if "pads" in attrs:
        attrs["ceil_mode"] = random.randint(0, 1)
    if kind == "AveragePool":
        attrs["count_include_pad"] = random.randint(0, 1)
    outputs = ["y", "indices"] if kind == "MaxPool" and random.random() < 0.2 else ["y"]
    return compare(kind, [1, 2, *spatial], random, outputs=outputs, **attrs)


def resize(random, kind):
    spatial = sizes(random)[:2]
    attrs = {
        "mode": random.choice(["nearest", "linear"]),
        "nearest_mode": random.choice(["floor", "round_prefer_floor", "round_prefer_ceil"]),
        "coordinate_transformation_mode": random.choice(
            ["asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"]
        ),
        "axes": list(range(2, 2 + len(spatial))),
    }
    scales = np.float32([random.choice([0.5, 1, 1.5, 2, 2, 3]) for _ in spatial])
    others = random.choice([[None, scales], [None, None, np.int64([random.randint(1, 16) for _ in spatial])]])
    return compare(kind, [1, 2, *spatial], random, others, **attrs)


DRAWINGS = {"Conv": convolution, "ConvTranspose": convolution, "AveragePool": pool, "MaxPool": pool, "Resize": resize}


@pytest.mark.parametrize("kind", DRAWINGS)
def test_seeded_attributes(kind):
    assert sum(DRAWINGS[kind](random.Random(seed), kind) for seed in range(CASES)) > CASES / 2

"""What LiteRT's kernels read of quantized tensors, what they ignore, and what they misread."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.frontends.tflite.building import Tensor, const, options, packed, quantized, result, single
from tests.harness import PLAIN, floats, ints

F32, I8, U8, I16, I32, I64 = np.float32, np.int8, np.uint8, np.int16, np.int32, np.int64
STRIDES = {"strideH": 1, "strideW": 1}
IMAGE, ROWS, IDS = floats(2, 4, 4, 8), floats(3, 8), np.array([1, 2, 7], I32)
SHAPES = {"CONV_2D": (8, 2, 2, 8), "DEPTHWISE_CONV_2D": (1, 2, 2, 8), "TRANSPOSE_CONV": (8, 2, 2, 8)}


def stored(shape, axis=None, zero=0, bits=8, dtype=I8):
    top = 2 ** (bits - 1) - 1
    scale = (np.float32(0.4) if axis is None else floats(shape[axis], low=0.2, high=0.5)) / top
    tensor = const(ints(*shape, low=-top, high=top, dtype=I8).astype(dtype), scale=scale, zero=zero, axis=axis)
    return tensor if bits == 8 else packed(tensor, bits)


def layer(name, data=F32, output=None, fields=(), **weights):
    """A layer with eight channels, whose weights are `stored` with these keywords."""
    kernel, output = stored(SHAPES.get(name, (8, 8)), **weights), output or data
    x, bias, y = Tensor(IMAGE if name in SHAPES else ROWS), const(floats(8)), result(output)
    if data != F32:
        x = quantized(x, data, 1 / np.iinfo(data).max)
        scale = np.resize(kernel.scale, 8 if kernel.axis is not None else ()) * x.scale
        bias = quantized(bias, I64 if data == I16 else I32, scale, axis=0 if scale.ndim else None)
        y = result(output, scale=5 / np.iinfo(output).max)
    inputs, given = {
        "BATCH_MATMUL": ([x, kernel], options("BatchMatMul")),
        "CONV_2D": ([x, kernel, bias], options("Conv2D", **STRIDES)),
        "DEPTHWISE_CONV_2D": ([x, kernel, bias], options("DepthwiseConv2D", depthMultiplier=1, **STRIDES)),
        "EMBEDDING_LOOKUP": ([IDS, kernel], None),
        "FULLY_CONNECTED": ([x, kernel, bias], options("FullyConnected", **dict(fields))),
        "TRANSPOSE_CONV": ([const(IMAGE.shape), kernel, x, bias], options("TransposeConv", **STRIDES)),
    }[name]
    return single(name, inputs, given, y)


@pytest.mark.parametrize("is_asymmetric", [False, True])
@pytest.mark.parametrize("weights", [{}, {"axis": 0}, {"bits": 4}, {"bits": 2, "axis": 0}, {"dtype": U8}], ids=str)
@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
def test_hybrid_dense_layer_applies_any_activation(activation, weights, is_asymmetric):
    fields = {"fusedActivationFunction": getattr(schema.ActivationFunctionType, activation)}
    layer("FULLY_CONNECTED", fields=fields | {"asymmetricQuantizeInputs": is_asymmetric}, **weights).check(atol=0.01)


@pytest.mark.parametrize(
    ("name", "data", "weights"),
    [
        ("CONV_2D", F32, {}),
        ("CONV_2D", F32, {"axis": 0, "bits": 4}),
        *[("DEPTHWISE_CONV_2D", data, {"axis": 3}) for data in (F32, I8, I16)],
        *[("TRANSPOSE_CONV", data, {"axis": axis}) for data in (F32, I8, I16) for axis in (None, 0)],
        ("FULLY_CONNECTED", I16, {"axis": 0}),
    ],
)
def test_ignored_zero_point(name, data, weights):
    layer(name, data, zero=5, **weights).check(atol=0.02 if data == F32 else 1)


def test_ignored_zero_points_of_an_int8_dense_layer():
    layer("FULLY_CONNECTED", I8, axis=0, zero=120).check(atol=1, kernels=[PLAIN])  # XNNPACK refuses them.


@pytest.mark.parametrize("weights", [{}, {"axis": 0}, {"bits": 4}], ids=str)
def test_embedding_in_half_precision(weights):
    layer("EMBEDDING_LOOKUP", output=np.float16, **weights).check(rtol=1e-3)


def without_scales(model):
    for tensor in model.main.stored.tensors:
        tensor.quantization = None
    return model


MISREAD = [
    *[(layer(name, zero=5), "only symmetric") for name in ["BATCH_MATMUL", "EMBEDDING_LOOKUP", "FULLY_CONNECTED"]],
    (layer("CONV_2D", I8, zero=5), "only symmetric"),
    (layer("DEPTHWISE_CONV_2D"), "one scale"),
    (layer("CONV_2D", axis=0, dtype=U8), "scale for each channel"),
    *[(layer("BATCH_MATMUL", data, axis=1), "scale for each channel") for data in (I8, I16)],
    *[(layer("TRANSPOSE_CONV", data, axis=3), "along axis 3") for data in (F32, I8)],
    (layer("CONV_2D", bits=2), "int2 weights on float32"),
    (layer("DEPTHWISE_CONV_2D", I16, bits=4), "int4 weights on int16"),
    (layer("CONV_2D", I16, dtype=I16), "int16 weights on int16"),
    (layer("FULLY_CONNECTED", I8, dtype=U8), "uint8 weights on int8"),
    (layer("FULLY_CONNECTED", I8, I16), "int16 from int8"),
    (layer("BATCH_MATMUL", I16, I32), "int32 from int16"),
    (layer("EMBEDDING_LOOKUP", output=I8, bits=4), "int8 rows from a table of int4"),
    (single("EMBEDDING_LOOKUP", [IDS, stored((8, 7), bits=4)]), "whole bytes"),
    *[(without_scales(layer(name)), "no quantization") for name in ["CONV_2D", "EMBEDDING_LOOKUP", "FULLY_CONNECTED"]],
    (without_scales(layer("BATCH_MATMUL", I8)), "needs quantization parameters"),
]


@pytest.mark.parametrize(("model", "reason"), MISREAD, ids=[reason for _, reason in MISREAD])
def test_misread_weights_are_refused(model, reason):
    model.check_refused(reason)


def full_range(*shape, dtype=I8, seed=0):
    return ints(*shape, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max, dtype=dtype, seed=seed)


@pytest.mark.parametrize("grid", [{}, {"scale": 0.1, "zero": 5}], ids=["plain", "quantized"])
@pytest.mark.parametrize("role", ["input", "constant"])
def test_product_of_int8_in_int32_is_of_the_stored_integers(role, grid):
    inputs = [Tensor(full_range(2, 3, 40), **grid), Tensor(full_range(5, 40), role, **grid)]
    single("BATCH_MATMUL", inputs, options("BatchMatMul", adjY=True), result(I32, **grid)).check()


@pytest.mark.parametrize(
    ("name", "dtype", "more", "given"),
    [
        *[("MUL", dtype, [const([3], dtype)], options("Mul")) for dtype in (I8, U8)],
        ("DIV", I16, [const([3], I16)], options("Div")),
        *[(name, I8, [const([1])], options("Reducer")) for name in ["MEAN", "SUM"]],
        ("RELU", I8, [], None),
        ("MAX_POOL_2D", I8, [], options("Pool2D", filterHeight=2, filterWidth=2, fusedActivationFunction=1, **STRIDES)),
        ("RESIZE_BILINEAR", U8, [const([4, 4])], options("ResizeBilinear")),
    ],
)
def test_plain_integers_in_a_quantized_kernel_are_refused(name, dtype, more, given):
    single(name, [full_range(1, 2, 2, 3, dtype=dtype), *more], given, dtype).check_refused("needs quantization")


def test_quantized_product_does_not_widen():
    x = Tensor(full_range(4), scale=0.1)
    single("MUL", [x, replace(x)], options("Mul"), result(I32, scale=0.01)).check_refused("needs quantization")

"""The ways in which a file stores its weights, and the conversions between number formats."""

from dataclasses import replace

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnport
from tests.frontends.tflite.building import (
    Model,
    Tensor,
    const,
    options,
    packed,
    quantized,
    result,
    single,
    symmetric,
    weights,
)
from tests.harness import DEFAULT, PLAIN, check, convolution_kernels, floats, ints, load_litert, ops

F32, I8, U8, I16, I32 = np.float32, np.int8, np.uint8, np.int16, np.int32
X, DENSE = floats(3, 32), floats(8, 32)


def behind(names, stored, dtypes):
    """A dense layer whose weights come out of these operators."""
    model = Model()
    for name, dtype in zip(names, dtypes, strict=True):
        stored = model.main.op(name, [stored], outputs=result(dtype, DENSE.shape))
    model.main.finish(model.main.op("FULLY_CONNECTED", [X, stored, None], options("FullyConnected")))
    return model


def sparse(dtype, block=None, top=1):
    """Compressed rows, of single values or of blocks along a row."""
    blocks = np.where(floats(8, 32 // (block or 1), 1) > 0.3, DENSE.reshape(8, -1, block or 1) * top, 0).astype(dtype)
    kept = blocks.any(axis=2)
    columns = schema.DimensionMetadataT(
        format=schema.DimensionType.SPARSE_CSR,
        arraySegmentsType=schema.SparseIndexVector.Int32Vector,
        arraySegments=schema.Int32VectorT([0, *kept.sum(axis=1).cumsum().tolist()]),
        arrayIndicesType=schema.SparseIndexVector.Uint8Vector,
        arrayIndices=schema.Uint8VectorT(kept.nonzero()[1].tolist()),
    )
    levels = [
        schema.DimensionMetadataT(denseSize=8),
        columns,
        *[schema.DimensionMetadataT(denseSize=block)] * bool(block),
    ]
    layout = schema.SparsityParametersT(list(range(len(levels))), [1] if block else None, levels)
    return const(DENSE.astype(dtype), data=blocks[kept].tobytes(), stored={"sparsity": layout})


FLOAT_MODELS = {
    "fp16": behind(["DEQUANTIZE"], const(DENSE.astype(np.float16)), [F32]),
    "sparse": behind(["DENSIFY"], sparse(F32), [F32]),
    "sparse blocks of fp16": behind(["DENSIFY", "DEQUANTIZE"], sparse(np.float16, 4), [np.float16, F32]),
    "sparse for the layer's own kernel": behind([], sparse(F32, 4), []),
    "per channel": behind(["DEQUANTIZE"], symmetric(weights(DENSE, 0)), [F32]),
    "uint8": behind(["DEQUANTIZE"], quantized(const(DENSE), U8, 0.01, 120), [F32]),
}


@pytest.mark.parametrize("name", FLOAT_MODELS)
def test_stored_weights(name):
    FLOAT_MODELS[name].check()


def test_sparse_int8_weights():
    model, stored = Model(), sparse(I8, 4, 127)
    stored.scale = 0.01
    whole = model.main.op("DENSIFY", [stored], outputs=result(I8, DENSE.shape, scale=0.01))
    inputs = [quantized(Tensor(X), I8, 1 / 120, 3), whole, None]
    model.main.finish(model.main.op("FULLY_CONNECTED", inputs, options("FullyConnected"), result(I8, scale=0.05)))
    model.check(atol=1, kernels=[PLAIN])  # XNNPACK takes the layer, and then fails to prepare it.


def narrow(dtype, zero):
    return Tensor(ints(4, 9, low=np.iinfo(dtype).min, high=np.iinfo(dtype).max, dtype=dtype), scale=0.03, zero=zero)


GRIDS = [(I8, -9), (U8, 140), (I16, 0)]
CONVERSIONS = {
    **{f"from {t.__name__}": single("DEQUANTIZE", [narrow(t, zero)]) for t, zero in GRIDS},
    **{f"to {t.__name__}": single("QUANTIZE", [X * 3], None, result(t, scale=0.02, zero=zero)) for t, zero in GRIDS},
    **{
        f"{old.__name__} to {new.__name__}": single(
            "QUANTIZE", [narrow(old, z)], None, result(new, scale=0.07, zero=to)
        )
        for old, z, new, to in [(I8, -9, U8, 3), (U8, 140, I8, 3), (I8, 5, I8, -3), (I16, 0, I8, 3), (I16, 0, I32, 0)]
    },
}


@pytest.mark.parametrize("name", CONVERSIONS)
def test_conversion(name):
    CONVERSIONS[name].check(atol=1e-4 if name.startswith("from") else 1)


def in_four_bits(value, axis):
    return packed(symmetric(weights(value, axis), top=7), 4)


@pytest.mark.parametrize("axis", [None, 0])
@pytest.mark.parametrize(
    ("name", "x", "kernel", "given"),
    [
        ("FULLY_CONNECTED", X, DENSE, options("FullyConnected")),
        ("CONV_2D", floats(1, 5, 5, 4), floats(8, 3, 3, 4), options("Conv2D", strideH=1, strideW=2)),
    ],
    ids=["dense", "convolution"],
)
def test_4_bit_weights(name, x, kernel, given, axis):
    x, kernel = quantized(Tensor(x), I8, 1 / 120, 3), in_four_bits(kernel, axis)
    bias = quantized(const(floats(8)), I32, kernel.scale * x.scale, axis=axis)
    graph = single(name, [x, kernel, bias], given, result(I8, scale=0.05, zero=-4)).check(atol=1)
    assert "int4" in {tensor.dtype.name for tensor in graph.constants()}


def test_4_bit_embedding():
    single("EMBEDDING_LOOKUP", [np.array([7, 0, 3], I32), in_four_bits(DENSE, 0)]).check()


def in_blocks(name, zero_points=-1, scale_type=np.float16, activation=0):
    """`zero_points` is the field's number, or an array for a tensor of them."""
    model, kernel = Model(), in_four_bits(floats(8, 64), None)
    x = model.main.input(floats(3, 64) if name == "FULLY_CONNECTED" else np.array([7, 0, 3], I32))
    scales = model.main.index(const(floats(8, 2, low=0.05, high=0.2, dtype=scale_type)))
    zero_points = zero_points if isinstance(zero_points, int) else model.main.index(const(zero_points))
    blocks = schema.BlockwiseQuantizationT(scales=scales, zeroPoints=zero_points, blockSize=32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    kernel.stored["quantization"] = schema.QuantizationParametersT(detailsType=kind, details=blocks)
    if name == "FULLY_CONNECTED":
        given = options("FullyConnected", fusedActivationFunction=activation)
        model.main.finish(model.main.op(name, [x, kernel, None], given, result(shape=(3, 8))))
    else:
        model.main.finish(model.main.op(name, [x, kernel], outputs=result(shape=(3, 64))))
    return model


@pytest.mark.parametrize("activation", [0, schema.ActivationFunctionType.TANH])
def test_4_bit_weights_in_blocks(activation):
    in_blocks("FULLY_CONNECTED", activation=activation).check(atol=0.08)  # LiteRT rounds the input to 8 bits as well.


@pytest.mark.parametrize("zero_points", [0, ints(8, 2, low=1, high=3, dtype=I8)], ids=["field left out", "tensor"])
def test_zero_points_of_blocks_are_ignored(zero_points):
    in_blocks("EMBEDDING_LOOKUP", zero_points).check()
    # The plain kernel refuses any value of the field but -1.
    in_blocks("FULLY_CONNECTED", zero_points).check(atol=0.08, kernels=[DEFAULT])


def test_block_scales_must_be_half_precision():
    in_blocks("EMBEDDING_LOOKUP", scale_type=F32).check_refused("not float16")


@pytest.mark.parametrize("block", [None, 4, 16])
def test_hybrid_kernel_reads_one_sparse_layout(block):
    stored = replace(sparse(I8, block, 127), scale=0.01)
    model = single("FULLY_CONNECTED", [X, stored, None], options("FullyConnected"))
    if block == 16:
        model.check(atol=0.04)
    else:
        model.check_refused("sparse layout")


def test_zero_point_beyond_the_type_is_refused():
    single("DEQUANTIZE", [narrow(I8, 130)]).check_refused("zero point beyond")


def test_buffers_behind_the_flatbuffer():
    model = behind([], const(DENSE), [])
    wanted, start = model.run(), 4096
    model.root.buffers[1] = schema.BufferT(offset=start, size=DENSE.nbytes)
    data = model.bytes().ljust(start, b"\0") + DENSE.tobytes()
    np.testing.assert_array_equal(load_litert(data)(model.main.feed), wanted)
    assert ops(check(data, model.main.feed)) == {"Gemm": 1}


def test_bias_with_the_axis_of_its_weights():
    """TFLite Micro runs such files. LiteRT refuses them, so it is given the same model with the axis put right."""
    x, kernel = quantized(Tensor(floats(1, 4, 4, 3)), I8, 1 / 120, 3), symmetric(weights(floats(1, 2, 2, 3), 3))
    bias = quantized(const(floats(3)), I32, kernel.scale * x.scale, axis=0)
    given = options("DepthwiseConv2D", strideH=1, strideW=1, depthMultiplier=1)
    model = single("DEPTHWISE_CONV_2D", [x, kernel, bias], given, result(I8, scale=0.03))
    wanted = model.run()
    model.main.stored.tensors[2].quantization.quantizedDimension = 3
    model.check(want=[wanted], atol=1)


@pytest.mark.parametrize("opset", [None, 21])
def test_chain_of_dense_layers_without_biases(opset):
    model, y = Model(), quantized(Tensor(X), I8, 1 / 120, 3)
    for kernel, scale in [(floats(24, 32), 0.05), (floats(8, 24), 0.2)]:
        inputs = [y, symmetric(weights(kernel, 0)), None]
        y = model.main.op("FULLY_CONNECTED", inputs, options("FullyConnected"), result(I8, scale=scale, zero=-5))
    model.main.finish(y)
    model.check(atol=1, opset=opset)


@pytest.mark.parametrize("suffix", [".onnx", ".xml"])
@pytest.mark.parametrize("zero", [0, 100, 128, 255])
def test_uint8_weights_run_on_integer_kernels(tmp_path, suffix, zero):
    model = Model()
    y = model.main.op("QUANTIZE", [floats(1, 6, 6, 16)], outputs=result(U8, scale=1 / 128, zero=120))
    kernel = const(ints(16, 3, 3, 16, low=0, high=255, dtype=U8), scale=0.01, zero=zero)
    inputs = [y, kernel, const(ints(16), scale=0.01 / 128)]
    given = options("Conv2D", strideH=1, strideW=1)
    model.main.finish(model.main.op("CONV_2D", inputs, given, result(U8, scale=0.2, zero=130)))
    graph = model.check(atol=1, targets=["onnx" if suffix == ".onnx" else "openvino"])
    nnport.save(graph, path := tmp_path / f"model{suffix}")
    assert set(convolution_kernels(path)) == {"integer"}


@pytest.mark.parametrize("zero", [100, 128])
def test_uint8_transposed_convolution_between_quantized_layers(zero):
    model = Model()
    y = model.main.op("QUANTIZE", [floats(1, 4, 4, 8, low=0)], outputs=result(U8, scale=1 / 255))
    kernel = const(ints(8, 2, 2, 8, low=0, high=255, dtype=U8), scale=0.002, zero=zero)
    inputs = [const([1, 8, 8, 8]), kernel, y, const(ints(8), scale=0.002 / 255)]
    given = options("TransposeConv", strideH=2, strideW=2)
    model.main.finish(model.main.op("TRANSPOSE_CONV", inputs, given, result(U8, scale=0.01, zero=120)))
    model.check(atol=1)

"""The ways in which a file stores its weights, and the conversions between number formats."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnport
from tests.frontends.tflite.building import (
    Model,
    Tensor,
    const,
    options,
    quantized,
    result,
    single,
    symmetric,
    weights,
)
from tests.harness import PLAIN, check, convolution_kernels, floats, ints, load_litert, ops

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
    tensor = symmetric(weights(value, axis), top=7)
    nibbles = tensor.value.reshape(-1, 2).view(U8) & 15
    tensor.data, tensor.stored = (nibbles[:, 0] | nibbles[:, 1] << 4).tobytes(), {"type": schema.TensorType.INT4}
    return tensor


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


def test_4_bit_weights_in_blocks():
    model, kernel = Model(), in_four_bits(floats(8, 64), None)
    scales = floats(8, 2, low=0.05, high=0.2, dtype=np.float16)
    blocks = schema.BlockwiseQuantizationT(scales=model.main.index(const(scales)), zeroPoints=-1, blockSize=32)
    kind = schema.QuantizationDetails.BlockwiseQuantization
    kernel.stored["quantization"] = schema.QuantizationParametersT(detailsType=kind, details=blocks)
    y = model.main.op("FULLY_CONNECTED", [floats(3, 64), kernel, None], options("FullyConnected"), result(shape=(3, 8)))
    model.main.finish(y)
    model.check(atol=0.08)  # LiteRT rounds the input to 8 bits as well.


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


@pytest.mark.parametrize(("dtype", "step"), [(I8, 1 / 127), (I16, 1 / 32767)])
def test_batch_matmul_with_a_scale_for_each_channel(dtype, step, caplog):
    """LiteRT gives zeros for it, so each column is taken from a model with only that column's scale."""
    x, kernel = quantized(Tensor(X), dtype, step), symmetric(weights(floats(32, 4), 1))

    def product(kernel):
        return single("BATCH_MATMUL", [x, kernel], options("BatchMatMul"), result(dtype, scale=6 * step))

    columns = [product(const(kernel.value, scale=scale)).run()[0][:, at] for at, scale in enumerate(kernel.scale)]
    assert not product(kernel).run()[0].any()
    product(kernel).check(want=[[np.stack(columns, axis=1)]], atol=1)
    assert "LiteRT's CPU kernel" in caplog.text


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

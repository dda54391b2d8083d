"""Every operator against LiteRT: in float, and in each quantized form that LiteRT has a kernel for."""

from dataclasses import dataclass

import numpy as np
import pytest
from flatbuffers import flexbuffers

from tests.frontends.tflite.building import (
    Tensor,
    bias,
    const,
    grid_for,
    options,
    quantized,
    result,
    single,
    symmetric,
    weights,
)
from tests.harness import DEFAULT, PLAIN, floats, ints

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4
U8, I32, I64, F32 = np.uint8, np.int32, np.int64, np.float32


@dataclass
class Case:
    """`forms` names the quantized forms. `grid` is "own" for each tensor, "shared", or the output's fixed range."""

    name: str
    inputs: list
    options: object = None
    outputs: object = F32
    forms: str = ""
    grid: object = "own"

    def model(self, form="float"):
        plain = single(self.name, self.inputs, self.options, self.outputs)
        if form == "float":
            return plain
        inputs = [Tensor(each) if isinstance(each, np.ndarray) else each for each in self.inputs]
        if form == "hybrid":
            inputs = [symmetric(each) if each and each.role == "weights" else each for each in inputs]
            return single(self.name, inputs, self.options, self.outputs)
        dtype, results = np.dtype(form), plain.run(PLAIN)
        arrays = [each.value for each in inputs if each and each.value.dtype == F32]
        shared = self.grid == "shared" and grid_for(arrays + [each for each in results if each.dtype == F32], dtype)
        return single(
            self.name, self._inputs(inputs, dtype, shared), self.options, self._outputs(results, dtype, shared)
        )

    def _inputs(self, inputs, dtype, shared):
        converted = []
        for each in inputs:
            if each is None or each.value.dtype != F32:
                converted.append(each)
            elif each.role == "bias":
                first, second = [other.scale for other in converted if other and other.scale is not None]
                scale = np.float32(first) * np.float32(second)
                converted.append(
                    quantized(each, I64 if dtype == np.int16 else I32, scale, axis=0 if scale.ndim else None)
                )
            elif each.role == "weights" and dtype != np.uint8:
                converted.append(symmetric(each))
            else:
                converted.append(quantized(each, dtype, *shared or grid_for([each.value], dtype)))
        return converted

    def _outputs(self, results, dtype, shared):
        def output(value):
            if value.dtype != F32:
                return result(value.dtype)
            scale, zero = shared or grid_for([value], dtype)
            if isinstance(self.grid, tuple):
                low, high = self.grid
                scale = (high - low) / 256
                zero = np.iinfo(dtype).min - round(low / scale)
                scale, zero = (2.0**-15, 0) if dtype == np.int16 else (scale, zero)
            return result(dtype, value.shape, scale=scale, zero=zero)

        return list(map(output, results))


def moving(name, inputs, options=None, outputs=F32, forms="int8"):
    return Case(name, inputs, options, outputs, forms, "shared")


def conv(kind, padding, strides, activation=0, dilations=None, **fields):
    axes = "DHW"[-len(strides) :]
    fields |= {f"stride{axis}": stride for axis, stride in zip(axes, strides)}
    fields |= {f"dilation{axis}Factor": dilation for axis, dilation in zip(axes, dilations or ())}
    return options(kind, padding=padding, fusedActivationFunction=activation, **fields)


def pooling(padding, kernel, strides, activation=0):
    return conv("Pool2D", padding, strides, activation, filterHeight=kernel[0], filterWidth=kernel[1])


def fused(kind, activation):
    return options(kind, fusedActivationFunction=activation)


def slicing(begin, end, strides, **masks):
    return moving("STRIDED_SLICE", [X, const(begin), const(end), const(strides)], options("StridedSlice", **masks))


def rotation(size, sign=1):
    return flexbuffers.Dumps({"hadamard_size": size, "random_binary_vector": [sign] * size})


def boxes(count):
    corners = floats(count, 2, low=0, high=1)
    return np.concatenate([corners, corners + floats(count, 2, low=0.3, high=0.8, seed=1)], axis=1)


ALL = "int8 uint8 int16"
X, Y, ROW = floats(2, 3, 4, low=-3, high=3), floats(2, 3, 4, low=-3, high=3, seed=1), floats(4, low=-2, high=2)
POSITIVE, IMAGE, VOLUME = floats(2, 3, 4, low=0.5, high=3), floats(2, 7, 6, 4, low=-3, high=3), floats(1, 4, 5, 3, 2)
N, M, DIVISORS = ints(2, 3, 4), ints(2, 3, 4, seed=1), np.array([3, -3, 4, -1], I32)
P, Q = N > 0, M > 0
HALVES = np.array([[0, 0, 2, 2], [0, 0, 1, 2], [5, 5, 6, 6]], F32)  # The first two overlap by exactly a half.
SEGMENTS = np.array([0, 2, 2, 0, 1], I32)
KERNEL, BIAS = weights(floats(6, 3, 2, 4), 0), bias(floats(6))
DENSE = weights(floats(6, 4))

ELEMENTWISE = [
    *[Case(name, [X]) for name in ["CEIL", "FLOOR", "SIGN", "SIN", "COS", "SQUARE", "ZEROS_LIKE"]],
    *[Case(name, [X], forms="int8") for name in ["ELU", "GELU", "HARD_SWISH", "RELU_0_TO_1", "RELU_N1_TO_1"]],
    *[Case(name, [X], forms="int8 int16") for name in ["ABS", "RELU"]],
    Case("NEG", [X], forms="int16"),
    Case("NEG", [Tensor(N.astype(np.int8), scale=0.1, zero=5)], outputs=result(np.int8, scale=0.1, zero=-5)),
    Case("EXP", [X], forms="int8"),
    *[Case(name, [POSITIVE], forms="int8") for name in ["LOG", "RSQRT", "SQRT"]],
    Case("ROUND", [np.arange(-3, 3, 0.25, F32)]),
    Case("RELU6", [X * 3], forms=ALL),
    Case("GELU", [X], options("Gelu", approximate=True), forms="int8"),
    Case("LEAKY_RELU", [X], options("LeakyRelu", alpha=0.3), forms=ALL),
    Case("LEAKY_RELU", [X], options("LeakyRelu", alpha=2.0)),
    Case("PRELU", [IMAGE, const(floats(1, 1, 4))], forms="int8 uint8"),
    Case("LOGISTIC", [X], forms=ALL, grid=(0, 1)),
    Case("TANH", [X], forms="int8 uint8", grid=(-1, 1)),
    Case("SOFTMAX", [X], options("Softmax", beta=1.0), forms=ALL, grid=(0, 1)),
    Case("SOFTMAX", [X], options("Softmax", beta=0.4), forms="int8", grid=(0, 1)),
    Case("LOG_SOFTMAX", [X], forms="int8", grid=(-255 / 16, 1 / 16)),
    Case("L2_NORMALIZATION", [np.stack([X[0], X[0] * 1e-8])], fused("L2Norm", 0)),
    Case("L2_NORMALIZATION", [X], fused("L2Norm", 0), forms="int8 uint8", grid=(-1, 1)),
    Case(
        "LOCAL_RESPONSE_NORMALIZATION",
        [IMAGE],
        options("LocalResponseNormalization", radius=1, bias=2, alpha=0.3, beta=0.6),
    ),
    Case("FAKE_QUANT", [X], options("FakeQuant", min=0.3, max=2.1, numBits=6)),
    Case("BUCKETIZE", [np.arange(-2, 3, 0.5, F32)], options("Bucketize", boundaries=[-1, 0.2, 2]), I32),
    Case("CAST", [X * 3], outputs=I32, forms="int8"),
    Case("CAST", [N], outputs=bool),
    Case("CAST", [ints(5, low=0, high=255, dtype=np.uint8)]),
    Case("BITCAST", [N], outputs=np.uint32),
    Case("ADD", [X, Y], fused("Add", 0), forms=ALL),
    Case("ADD", [X * 2, const(ROW)], fused("Add", RELU6), forms="int8"),
    Case("ADD", [N, M], fused("Add", RELU), I32),
    Case("SUB", [X, ROW], fused("Sub", RELU_N1_TO_1), forms=ALL),
    Case("MUL", [X, ROW], fused("Mul", RELU), forms=ALL),
    Case("DIV", [X, POSITIVE], fused("Div", RELU), forms=ALL),
    Case("DIV", [N, DIVISORS], fused("Div", 0), I32),
    *[Case(name, [N, DIVISORS], outputs=I32) for name in ["FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR"]],
    *[Case(name, [X, ROW], forms="int8") for name in ["FLOOR_DIV", "FLOOR_MOD"]],
    *[Case(f"STABLEHLO_{name}", [X, Y], forms="int8") for name in ["ADD", "MULTIPLY", "MAXIMUM", "MINIMUM"]],
    *[moving(name, [X, ROW]) for name in ["MAXIMUM", "MINIMUM"]],
    Case("ATAN2", [X, Y]),
    Case("POW", [POSITIVE, ROW]),
    Case("POW", [N, const([0, 1, 2, 3])], outputs=I32),
    Case("RIGHT_SHIFT", [N * 9, np.abs(DIVISORS)], outputs=I32),
    Case("SQUARED_DIFFERENCE", [X, ROW], forms="int8"),
    Case("ADD_N", [X, Y, POSITIVE]),
    *[
        Case(name, [np.round(X) / 4, np.round(Y) / 4], outputs=bool, forms="int8", grid="shared")
        for name in ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"]
    ],
    Case("LESS", [X, ROW], outputs=bool, forms="int8"),
    *[Case(name, [P, Q], outputs=bool) for name in ["LOGICAL_AND", "LOGICAL_OR"]],
    Case("LOGICAL_NOT", [P], outputs=bool),
    moving("SELECT", [P, X, Y]),
    moving("SELECT", [np.array([True, False]), X, Y]),
    moving("SELECT_V2", [P[0], X, ROW]),
]

LAYERS = [
    Case("CONV_2D", [IMAGE, KERNEL, BIAS], conv("Conv2D", SAME, (2, 1), RELU6), forms=ALL + " hybrid"),
    Case("CONV_2D", [IMAGE, KERNEL, BIAS], conv("Conv2D", SAME, (1, 2), RELU_N1_TO_1, (2, 3)), forms="int8"),
    Case("CONV_2D", [IMAGE, weights(floats(6, 3, 3, 2), 0), BIAS], conv("Conv2D", VALID, (1, 1)), forms="int8"),
    Case("CONV_2D", [IMAGE, KERNEL.value, BIAS.value], conv("Conv2D", VALID, (2, 2), TANH)),
    Case(
        "DEPTHWISE_CONV_2D",
        [IMAGE, weights(floats(1, 3, 2, 8), 3), bias(floats(8))],
        conv("DepthwiseConv2D", SAME, (2, 2), RELU, depthMultiplier=2),
        forms=ALL + " hybrid",
    ),
    Case(
        "DEPTHWISE_CONV_2D",
        [IMAGE, weights(floats(1, 3, 2, 4), 3), bias(ROW)],
        conv("DepthwiseConv2D", VALID, (1, 1), 0, (2, 1), depthMultiplier=0),
        forms="int8",
    ),
    *[
        Case(
            "TRANSPOSE_CONV",
            [const([2, *sizes, 6]), KERNEL, IMAGE, *more],
            conv("TransposeConv", padding, (2, 2), activation),
            forms=forms,
        )
        for sizes, padding, more, activation, forms in [
            ((14, 12), SAME, [BIAS], RELU, ALL),
            ((13, 11), SAME, [], 0, "int8"),
            ((16, 12), VALID, [BIAS], 0, "int8"),
        ]
    ],
    Case("TRANSPOSE_CONV", [np.array([2, 13, 12, 6], I32), KERNEL, IMAGE], conv("TransposeConv", SAME, (2, 2))),
    *[
        Case(name, [*inputs, const(floats(1, 1, 1, 6))], given)
        for name, inputs, given in [
            ("CONV_2D", [IMAGE, KERNEL], conv("Conv2D", SAME, (1, 1))),
            ("TRANSPOSE_CONV", [const([2, 14, 12, 6]), KERNEL, IMAGE], conv("TransposeConv", SAME, (2, 2))),
            ("FULLY_CONNECTED", [X, DENSE], options("FullyConnected", keepNumDims=True)),
        ]
    ],
    Case("CONV_3D", [VOLUME, const(floats(2, 3, 2, 2, 6)), BIAS], conv("Conv3D", SAME, (2, 1, 1), RELU, (1, 2, 1))),
    Case(
        "CONV_3D_TRANSPOSE",
        [const([1, 8, 5, 5, 6]), const(floats(2, 3, 2, 6, 2)), VOLUME, BIAS],
        conv("Conv3D", SAME, (2, 1, 2), RELU),
    ),
    *[
        moving(name, [IMAGE], geometry, forms=ALL)
        for name in ["MAX_POOL_2D", "AVERAGE_POOL_2D"]
        for geometry in [
            pooling(SAME, (3, 2), (2, 1)),
            pooling(VALID, (2, 3), (2, 3), RELU),
            pooling(VALID, (7, 6), (1, 1)),
        ]
    ],
    Case("L2_POOL_2D", [IMAGE], pooling(SAME, (3, 2), (2, 2), RELU_N1_TO_1)),
    Case("FULLY_CONNECTED", [X[0], DENSE, BIAS], fused("FullyConnected", RELU), forms=ALL + " hybrid"),
    Case("FULLY_CONNECTED", [X, weights(floats(6, 12), 0), BIAS], fused("FullyConnected", 0), forms="int8 hybrid"),
    Case("FULLY_CONNECTED", [X, DENSE, BIAS], options("FullyConnected", keepNumDims=True), forms="int8 hybrid"),
    Case("FULLY_CONNECTED", [X[0], weights(floats(5, 6)), None], fused("FullyConnected", 0), forms="int8"),
    Case("FULLY_CONNECTED", [ROW, DENSE.value, None], options("FullyConnected", keepNumDims=True)),
    Case("BATCH_MATMUL", [X, weights(floats(4, 5))], options("BatchMatMul"), forms="int8 hybrid"),
    Case("BATCH_MATMUL", [X, floats(3, 1, 5, 3)], options("BatchMatMul", adjX=True, adjY=True), forms="int8 int16"),
    Case("EMBEDDING_LOOKUP", [SEGMENTS, DENSE], forms="int8 hybrid"),
    Case("EMBEDDING_LOOKUP", [SEGMENTS, weights(floats(6, 4), 0)], forms="hybrid"),
    *[
        Case(
            "EMBEDDING_LOOKUP_SPARSE",
            [SEGMENTS[:4], np.array([[0, 0], [2, 0], [2, 1], [2, 2]], I32), const([4, 3]), POSITIVE[0, 0], const(X[0])],
            options("EmbeddingLookupSparse", combiner=combiner),
        )
        for combiner in range(3)
    ],
    Case("HASHTABLE_LOOKUP", [np.array([7, 3, -2, 7], I32), const([-2, 5, 7]), const(X[0])], None, [F32, U8], "int8"),
    *[
        moving(name, [image, const(size)], options(kind, **mode), forms=forms)
        for name, kind in [("RESIZE_BILINEAR", "ResizeBilinear"), ("RESIZE_NEAREST_NEIGHBOR", "ResizeNearestNeighbor")]
        for mode in [{}, {"alignCorners": True}, {"halfPixelCenters": True}]
        for image, size, forms in [
            (floats(1, 3, 3, 1), [5, 5], ""),
            (IMAGE, [14, 4], "int8"),
            (IMAGE, [14, 12], "uint8"),
        ]
    ],
]

MOVES = [
    moving("RESHAPE", [X, const([-1, 6])]),
    moving("RESHAPE", [X], options("Reshape", newShape=[4, -1])),
    Case("RESHAPE", [floats(1, 1)], options("Reshape", newShape=[0])),
    Case("RESHAPE", [X, np.array([3, -1], I32)]),
    moving("SQUEEZE", [floats(1, 3, 1)], options("Squeeze", squeezeDims=[-1])),
    Case("SQUEEZE", [floats(1, 3, 1)], options("Squeeze")),
    moving("EXPAND_DIMS", [X, const(-1)]),
    moving("TRANSPOSE", [X, const([2, 0, 1])]),
    moving("CONCATENATION", [X, const(Y[:, :2])], options("Concatenation", axis=-2), forms=ALL),
    Case("CONCATENATION", [X, POSITIVE], options("Concatenation", axis=1), forms="uint8"),
    moving("PACK", [X, Y], options("Pack", valuesCount=2, axis=-1)),
    moving("UNPACK", [X], options("Unpack", num=3, axis=1), [F32] * 3),
    moving("SPLIT", [const(-1), X], options("Split", numSplits=2), [F32] * 2),
    moving("SPLIT_V", [X, const([1, -1]), const(2)], options("SplitV", numSplits=2), [F32] * 2),
    moving("SLICE", [X, const([0, 1, 1]), const([-1, 2, 2])]),
    slicing([0, 2, 0], [0, 0, 3], [1, -1, 2], beginMask=1, endMask=3),
    slicing([0, 0, -1], [0, 0, 0], [1, 1, 1], ellipsisMask=1, newAxisMask=2, shrinkAxisMask=4),
    slicing([1, 1, 1], [1, 2, 2], [1, 1, 1], offset=True),
    moving("PAD", [POSITIVE - 1, const([[0, 1], [2, 0], [1, 1]])], forms=ALL),
    moving("PADV2", [X, const([[0, 1], [2, 0], [1, 1]]), const(1.5)]),
    *[moving("MIRROR_PAD", [X, const([[0, 1], [2, 0], [1, 2]])], options("MirrorPad", mode=mode)) for mode in (0, 1)],
    moving("TILE", [X, const([2, 1, 3])]),
    moving("BROADCAST_TO", [ROW, const([2, 3, 4])]),
    moving("REVERSE_V2", [X, const([1, 2])]),
    moving(
        "REVERSE_SEQUENCE", [X, np.array([2, 4], I32)], options("ReverseSequence", seqDim=2, batchDim=0), forms="uint8"
    ),
    moving("DEPTH_TO_SPACE", [IMAGE], options("DepthToSpace", blockSize=2)),
    moving("SPACE_TO_DEPTH", [IMAGE[:, :4]], options("SpaceToDepth", blockSize=2)),
    moving("SPACE_TO_BATCH_ND", [IMAGE + 1, const([2, 3]), const([[1, 0], [1, 2]])]),
    moving("BATCH_TO_SPACE_ND", [IMAGE, const([2, 1]), const([[1, 0], [0, 2]])]),
    moving("GATHER", [X, SEGMENTS], options("Gather", axis=-1)),
    moving("GATHER", [X, SEGMENTS[:4].reshape(2, 2)], options("Gather", axis=2, batchDims=1)),
    moving("GATHER_ND", [X, np.array([[1, 2], [0, 1]], I32)]),
    moving("SCATTER_ND", [np.array([[2], [0], [2]], I32), X[0], const([5, 4])]),
    moving("SPARSE_TO_DENSE", [np.array([[0, 1], [2, 3]], I32), const([3, 4]), ROW[:2], const(0.5)]),
    moving("DYNAMIC_UPDATE_SLICE", [X, Y[:, :2, :3], np.array([1, 1, -3], I32)]),
    moving("DYNAMIC_UPDATE_SLICE", [X, Y[:, :2], np.array([0, 7, 0], I32)]),
    moving("MATRIX_DIAG", [X]),
    moving("MATRIX_SET_DIAG", [X, Y[..., 0]]),
    moving("DILATE", [X, const([1, 3, 2]), const(0.5)]),
    moving("FILL", [np.array([2, 3], I32), np.array(1.5, F32)]),
    moving("ONE_HOT", [SEGMENTS - 1, const(3), const(2.0), const(-1.0)], options("OneHot", axis=0)),
    Case("RANGE", [np.array(9, I32), const(1), const(-3)], outputs=I32),
    Case("SHAPE", [Tensor(X, stored={"shapeSignature": [-1, 3, -1]})], options("Shape", outType=4), I64, "int8"),
    Case("RANK", [X], outputs=I32, forms="int8"),
    Case("BROADCAST_ARGS", [np.array([2, 1, 3], I32), np.array([4, 1], I32)], outputs=I32),
    Case("WHERE", [P], outputs=I64),
    Case("UNIQUE", [N.ravel()], options("Unique", idxOutType=2), [I32, I32]),
]

REDUCTIONS = [
    Case("MEAN", [IMAGE, const([1, 2])], options("Reducer", keepDims=True), forms=ALL),
    Case("MEAN", [X, const([-1, 2, 0])], options("Reducer"), forms="int8"),
    Case("MEAN", [N, const(1)], options("Reducer"), I32),
    Case("SUM", [X, const(1)], options("Reducer"), forms="int8"),
    Case("REDUCE_PROD", [X, const([0])], options("Reducer"), forms="int8"),
    *[moving(name, [X, const([0, 2])], options("Reducer")) for name in ["REDUCE_MAX", "REDUCE_MIN"]],
    *[Case(name, [P, const([1])], options("Reducer", keepDims=True), bool) for name in ["REDUCE_ALL", "REDUCE_ANY"]],
    Case("ARG_MAX", [np.round(X), const(-1)], options("ArgMax", outputType=2), I32, "int8 uint8"),
    Case("ARG_MIN", [np.round(X), const([1])], options("ArgMin", outputType=4), I64, "int8"),
    moving("TOPK_V2", [np.round(X), const(2)], outputs=[F32, I32]),
    Case("CUMSUM", [X, const(1)], options("Cumsum", exclusive=True, reverse=True)),
    Case("SEGMENT_SUM", [floats(5, 3), np.sort(SEGMENTS)]),
    *[Case(f"UNSORTED_SEGMENT_{name}", [floats(5, 3), SEGMENTS, const(4)]) for name in ["SUM", "PROD", "MAX", "MIN"]],
    *[
        Case(
            "REDUCE_WINDOW",
            [x, const(first), const([1, 2, 2], I64), const([1, 1, 2], I64), const([1, 2, 1], I64)],
            options("ReduceWindow", reduceFunction=function),
            x.dtype,
            "int8" if function == 3 else "",
        )
        for x, first, function in [(X, 0.5, 1), (X, 1.0, 2), (X, 1.0, 3), (N, 2, 4)]
    ],
    Case("NON_MAX_SUPPRESSION_V4", [boxes(9), floats(9), const(6), const(0.3), const(-0.5)], outputs=[I32, I32]),
    *[
        Case(
            "NON_MAX_SUPPRESSION_V5",
            [boxes(9), floats(9, low=0), const(8), const(0.3), const(0.2), const(sigma)],
            outputs=[I32, F32, I32],
        )
        for sigma in (0.0, 0.5)
    ],
    *[
        Case("NON_MAX_SUPPRESSION_V4", [HALVES, ROW[:3], const(3), np.array(iou, F32), const(-9.0)], outputs=[I32, I32])
        for iou in (0, 0.5, 0.51)
    ],
    *[
        Case("aeq.hadamard_rotation", [x], rotation(size), result(shape=x.shape))
        for x, size in [(floats(3, 6), 2), (floats(2, 3, 16), 8), (floats(2, 512), 256)]
    ],
    Case(
        "AudioSpectrogram",
        [floats(64, 2)],
        flexbuffers.Dumps({"window_size": 20, "stride": 8, "magnitude_squared": True}),
    ),
    Case(
        "Mfcc",
        [floats(1, 3, 129, low=0.1, high=9), const([16000])],
        flexbuffers.Dumps({
            "upper_frequency_limit": 4000,
            "lower_frequency_limit": 20,
            "filterbank_channel_count": 20,
            "dct_coefficient_count": 7,
        }),
    ),
]  # fmt: skip

CASES = ELEMENTWISE + LAYERS + MOVES + REDUCTIONS


@pytest.mark.parametrize(
    ("case", "form"),
    [pytest.param(case, form, id=f"{case.name}-{form}") for case in CASES for form in ["float", *case.forms.split()]],
)
def test_operator(case, form):
    # A hybrid kernel rounds its input to 8 bits as well, which the converted model does not.
    tolerance = {"float": 2e-5, "hybrid": 0.08}.get(form, 1)
    # The plain int8 kernel rounds its coordinates to ten bits, which takes it two steps from the default one.
    is_coarse = (case.name, form) == ("RESIZE_BILINEAR", "int8") and case.options.alignCorners
    case.model(form).check(atol=tolerance, kernels=[DEFAULT] if is_coarse else [DEFAULT, PLAIN])


@pytest.mark.parametrize(
    ("shape", "given", "reason"),
    [((2, 2, 2, 8), rotation(8), "rank"), ((2, 12), rotation(8), "divides"), ((2, 8), rotation(8, -1), "signs")],
)
def test_rotation_without_one_meaning_is_refused(shape, given, reason):
    single("aeq.hadamard_rotation", [floats(*shape)], given, result(shape=shape)).check_refused(reason)

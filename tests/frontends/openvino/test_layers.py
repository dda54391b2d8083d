"""Each layer of an IR, against OpenVINO."""

import numpy as np
import pytest

import nnport
from nnport.formats.openvino_ir import ONE_TO_ONE, OPSETS
from nnport.frontends.registry import lowerings
from tests.frontends.openvino.models import computed, layer, saved
from tests.harness import assert_close, floats, ints, load_onnx

X, Y, IMAGE, VOLUME = floats(2, 3, 4), floats(3, 1, seed=1), floats(2, 4, 6, 6), floats(1, 8, 2, 4, 2)
POSITIVE, FLAGS = floats(2, 3, 4, low=0.5, high=2), X > 0
WHOLE, DIVISORS = ints(2, 4), np.int32([3, -2, 4, -5])
HALVES = np.float32([-2.5, -1.5, -0.5, 0.49, 0.5, 1.5, 2.5, 2.6])
SPECIAL = np.float32([np.nan, np.inf, -np.inf, 0, 1])
NO_PADS = {"pads_begin": [0, 0], "pads_end": [0, 0]}
PADS = {"pads_begin": [1, 0], "pads_end": [2, 1]}
WINDOW = {"strides": [2, 1], "dilations": [1, 2], **PADS}
POOL = {"strides": [2, 2], "kernel": [3, 3], "pads_begin": [1, 1], "pads_end": [1, 1]}
RESIZE = {"shape_calculation_mode": "sizes", "pads_begin": [0] * 4, "pads_end": [0] * 4}
SCALED = RESIZE | {"shape_calculation_mode": "scales"}
TABLE, ROWS = floats(5, 2, 2), np.int32([0, 2, 3, 4])
PLACES, UPDATES = np.int32([[0, 2, 2], [1, 1, 1]]), floats(2, 3, seed=3)
CASES = []


def case(kind, fed, *constants, **attrs):
    """A layer on some inputs that are fed, and then constants."""
    words = [kind, *(str(value) for value in attrs.values() if isinstance(value, str | int))]
    CASES.append(pytest.param(kind, fed if isinstance(fed, list) else [fed], constants, attrs, id="-".join(words)))


# Elements
for name in (*ONE_TO_ONE.values(), "Ceiling", "Floor", "HSigmoid", "Identity", "Negative", "Relu", "Swish"):
    case(name, POSITIVE + 1 if name in ("Acosh", "Log", "Sqrt") else X * 0.9)
for name in ["Add", "Subtract", "Multiply", "Divide", "FloorMod", "Mod", "Maximum", "Minimum", "SquaredDifference"]:
    case(name, [X, Y])
    case(name, [WHOLE, DIVISORS])
for name in ["Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "BitwiseAnd", "BitwiseOr"]:
    case(name, [WHOLE, DIVISORS])
for name in ["LogicalAnd", "LogicalOr", "LogicalXor", "BitwiseXor"]:
    case(name, [FLAGS, Y > 0])
for name in ("Add", "Subtract", "Multiply"):
    case(name, [np.uint8([200, 5, 3]), np.uint8([100, 9, 2])])
for name in ("IsFinite", "IsNaN", "IsInf"):
    case(name, SPECIAL)
for mode in ("half_to_even", "half_away_from_zero"):
    case("Round", HALVES, mode=mode)
case("IsInf", SPECIAL, detect_negative=False, detect_positive=True)
case("Divide", [WHOLE, DIVISORS], m_pythondiv=False)
case("Power", [POSITIVE, Y])
case("BitwiseNot", WHOLE)
case("BitwiseLeftShift", [np.abs(WHOLE), np.abs(DIVISORS)])
case("BitwiseRightShift", [WHOLE, np.abs(DIVISORS)])
case("LogicalNot", FLAGS)
case("Select", [FLAGS, X, Y])
case("Select", [FLAGS, ~FLAGS, Y > 0])
for name in ("i32", "i8", "boolean"):
    case("Convert", X * 9, destination_type=name)
case("ConvertLike", [X * 9], np.int32(0))
case("ConvertPromoteTypes", [X, WHOLE], promote_unsafe=True)
case("Clamp", X, min=-0.3, max=1e300)
case("Clamp", WHOLE, min=-2.5, max=3.5)
case("Elu", X, alpha=0.7)
case("Gelu", X, opset=2)
case("Gelu", X * 3, approximation_mode="TANH")
case("HardSigmoid", X * 4, 0.3, 0.4)
case("PRelu", X, [0.1])
case("PRelu", X, [0.1, 0.2, 0.3])
case("PRelu", X, [0.1, 0.2, 0.3, 0.4])
case("Selu", X, [1.5], [0.7])
case("Swish", X, 0.5)
case("Softmax", X, opset=1, axis=1)
case("LogSoftmax", X, axis=-2)

# Windows
for padding in ("explicit", "valid", "same_upper", "same_lower"):
    window = WINDOW | {"auto_pad": padding}
    case("Convolution", IMAGE, floats(3, 4, 3, 2), **window)
    case("GroupConvolution", IMAGE, floats(2, 3, 2, 3, 2), **window)
    case("ConvolutionBackpropData", IMAGE, floats(4, 3, 3, 2), output_padding=[1, 0], **window)
    case("ConvolutionBackpropData", IMAGE, floats(4, 3, 3, 2), [13, 8], output_padding=[1, 0], **window)
    case("GroupConvolutionBackpropData", IMAGE, floats(2, 2, 3, 3, 2), [12, 7], output_padding=[0, 0], **window)
    case("MaxPool", IMAGE, kernel=[3, 2], axis=2, index_element_type="i32", **window | {"dilations": [1, 1]})
    for exclude in (True, False):
        case("AvgPool", IMAGE, opset=1, auto_pad=padding, **POOL, **{"exclude-pad": exclude})
for rounding in ("ceil", "ceil_torch"):
    case("MaxPool", IMAGE, rounding_type=rounding, dilations=[1, 1], **POOL)
    for exclude in (True, False):
        case("AvgPool", IMAGE, opset=14, rounding_type=rounding, **POOL, **{"exclude-pad": exclude})
        case("AvgPool", IMAGE, opset=14, rounding_type=rounding, **POOL | NO_PADS, **{"exclude-pad": exclude})
case("MaxPool", IMAGE, opset=1, **POOL)
case("AvgPool", IMAGE, dilations=[2, 1], **POOL, **{"exclude-pad": True})
case("Convolution", X, floats(2, 3, 2), strides=[1], dilations=[1], pads_begin=[1], pads_end=[0])
case("AdaptiveAvgPool", IMAGE, [4, 3])
case("AdaptiveMaxPool", IMAGE, [4, 3], index_element_type="i32")
case(
    "DeformableConvolution",
    [IMAGE, floats(2, 8, 4, 5), floats(2, 2, 2, 2), floats(2, 4, 4, 5)],
    group=2,
    deformable_group=1,
    bilinear_interpolation_pad=True,
    **WINDOW,
)
case("Col2Im", floats(2, 8, 9), [4, 4], [2, 2], strides=[1, 1], dilations=[1, 1], **NO_PADS)
for padding in ("valid", "same_upper", "same_lower"):
    case("ExtractImagePatches", IMAGE, sizes=[2, 3], strides=[1, 2], rates=[3, 1], auto_pad=padding)

# Normalizations and products
case("BatchNormInference", IMAGE, *floats(4, 4, low=0.5), epsilon=0.01)
case("MVN", IMAGE, opset=2, across_channels=True, normalize_variance=True, eps=0.1)
case("MVN", IMAGE, opset=2, across_channels=False, normalize_variance=False, eps=0.1)
for mode in ("inside_sqrt", "outside_sqrt"):
    case("MVN", IMAGE, [-1], normalize_variance=True, eps=0.1, eps_mode=mode)
for mode in ("add", "max"):
    case("NormalizeL2", IMAGE, [1], eps=0.9, eps_mode=mode)
case("GroupNormalization", IMAGE, floats(4), floats(4, seed=1), num_groups=2, epsilon=0.1)
case("GRN", IMAGE, bias=0.3)
for axes, size in (([1], 3), ([2, 3], 3), ([1], 4)):
    case("LRN", IMAGE, axes, alpha=0.9, beta=0.6, bias=2.0, size=size)
case("MatMul", [X, floats(5, 3)], transpose_a=True, transpose_b=True)
case("MatMul", [floats(3), X], transpose_a=True, transpose_b=False)
case("Einsum", [X, floats(4, 5)], equation="aBc,cd->daB")
case("Inverse", floats(2, 3, 3) + 2 * np.eye(3, dtype="f"), adjoint=False)
case("Inverse", floats(2, 3, 3) + 2 * np.eye(3, dtype="f"), adjoint=True)
HEADS = [floats(2, 2, 3, 4), floats(2, 2, 5, 4), floats(2, 2, 5, 4, seed=1)]
case("ScaledDotProductAttention", HEADS, causal=False)
case("ScaledDotProductAttention", [HEADS[1], *HEADS[1:]], causal=True)
case("ScaledDotProductAttention", [*HEADS, floats(3, 5)], 0.3, causal=False)
case("ScaledDotProductAttention", [*HEADS, floats(2, 1, 3, 5) > -0.5], causal=False)
case("ScaledDotProductAttention", [*HEADS, floats(3, 5)], 0.3, floats(2, 2, 1, 1), causal=False)

# Reductions
for name in ("L1", "L2", "Max", "Mean", "Min", "Prod", "Sum"):
    case(f"Reduce{name}", X, [0, -1], keep_dims=name < "Mi")
case("ReduceSum", X, np.int64([]), keep_dims=False)
case("ReduceMean", WHOLE, 1, keep_dims=False)
case("ReduceLogicalAnd", X > -0.7, [2], keep_dims=True)
case("ReduceLogicalOr", X > 0.7, [1], keep_dims=False)
case("CumSum", X, np.int32(1), exclusive=True, reverse=True)
for order, count in (("value", 2), ("index", 3), ("value", 1)):
    case("TopK", X, count, axis=-1, mode="min", sort=order, index_element_type="i32")
case("NonZero", WHOLE > 0, output_type="i32")
case("Unique", ints(9, high=-5), sorted=False, index_element_type="i32", count_element_type="i64")
case("Unique", ints(6, 2, high=-8), 0, sorted=True, index_element_type="i64", count_element_type="i32")
for right in (True, False):
    case("Bucketize", HALVES, [-1.5, 0.5, 2.0], with_right_bound=right, output_type="i32")
    case("SearchSorted", [np.sort(WHOLE), ints(2, 6)], right_mode=right)

# Shapes
case("Reshape", X, np.int32([0, -1]), special_zero=True)
case("Reshape", X, [4, -1], special_zero=False)
case("Squeeze", floats(1, 3, 1), [0])
case("Unsqueeze", X, np.int32(-1))
case("Transpose", X, np.int64([]))
case("Transpose", X, [1, 2, 0])
case("Broadcast", Y, [2, 3, 4], mode="numpy")
case("Broadcast", Y, [2, 1, 4], mode="bidirectional")
case("Broadcast", floats(2, 4), [2, 3, 4], [0, 2], mode="explicit")
case("Tile", Y, [2, 1, 3])
case("Tile", X, [2])
case("Range", [np.int32(1), np.int32(9), np.int32(3)], output_type="f32")
case("Range", [np.float32(1), np.float32(-2), np.float32(-0.7)], opset=1)
case("Eye", [np.int32(3), np.int32(4), np.int32(-1)], np.int32([2]), output_type="f32")
case("OneHot", np.int32([[-1, 5], [1, 2]]), np.int32(3), 2.0, -1.0, opset=1, axis=1)
case("OneHot", np.int32([-1, 5, 1]), np.int32(3), 2.0, -1.0, axis=-1, negative_indices_mode="normalize")
for mode in ("blocks_first", "depth_first"):
    for name in ("DepthToSpace", "SpaceToDepth"):
        case(name, IMAGE, block_size=2, mode=mode)
        case(name, VOLUME, block_size=2, mode=mode)
case("SpaceToBatch", IMAGE, [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 1, 3])
case("BatchToSpace", floats(4, 3, 3, 2), [1, 2, 2, 1], [0, 1, 0, 0], [0, 0, 2, 0])
case("ShuffleChannels", IMAGE, axis=-2, group=3)
case("ReorgYolo", floats(2, 8, 4, 6), stride=[2, 2])

# Slices and indices
case("Concat", [X, X * 2], axis=-2)
case("Split", IMAGE, -1, num_splits=3)
case("VariadicSplit", IMAGE, 2, [1, -1, 2])
case("Slice", IMAGE, [-1, 1], [-99, 99], [-2, 1], [3, 1])
case("SliceScatter", [X, floats(2, 3, 2)], [0], [4], [2], [2])
NO_MASKS = {f"{name}_mask": [] for name in ("begin", "end", "ellipsis", "new_axis", "shrink_axis")}
case("StridedSlice", IMAGE, [1, 4], [2, 0], [1, -2], **NO_MASKS | {"begin_mask": [1, 0], "end_mask": [0, 1]})
MASKS = {"shrink_axis_mask": [1, 0, 0, 0], "ellipsis_mask": [0, 1, 0, 0], "new_axis_mask": [0, 0, 1, 0]}
case("StridedSlice", IMAGE, [1, 0, 0, 2], [2, 0, 0, 5], [1, 1, 1, 1], **{name: [0] * 4 for name in NO_MASKS} | MASKS)
case("Pad", X, [0, 1, -1], [1, 0, 2], 7.0, pad_mode="constant")
for mode in ("edge", "reflect", "symmetric"):
    case("Pad", X, [0, 2, 1], [1, 0, 3], pad_mode=mode)
    case("Pad", X, [0, 2, -1], [0, -1, 2], pad_mode=mode)
case("Reverse", X, [0, 2], opset=1, mode="index")
case("Reverse", X, [False, True, False], opset=1, mode="mask")
case("ReverseSequence", [X, np.int32([2, 4])], batch_axis=0, seq_axis=-1)
case("Roll", X, [1, -5], [1, -1])
case("Gather", [X, np.int32([[-1, 0]])], 1, batch_dims=0)
case("Gather", [X, PLACES], 2, batch_dims=1)
case("GatherElements", [floats(2, 4), PLACES], axis=1)
for opset in (5, 8):
    case("GatherND", [X, ints(2, 3, 1, low=0, high=3)], opset=opset, batch_dims=2)
case("ScatterUpdate", [X, np.int32([[2], [0]]), floats(2, 2, 1, 4)], 1)
case("ScatterUpdate", [floats(4), np.int32([2]), np.float32([7])], 0)
case("ScatterElementsUpdate", [floats(2, 4), PLACES[:, :1], UPDATES[:, :1]], 1, opset=3)
for reduction in ("sum", "prod", "min", "max", "mean"):
    for kept in (True, False):
        case("ScatterElementsUpdate", [floats(2, 4), PLACES, UPDATES], -1, reduction=reduction, use_init_val=kept)
for reduction in ("sum", "sub", "prod", "min", "max"):
    case("ScatterNDUpdate", [floats(4, 3), np.int32([[1], [1]]), UPDATES], reduction=reduction)
case("EmbeddingBagPackedSum", [TABLE, PLACES, UPDATES])
case("EmbeddingBagPacked", [TABLE, PLACES], reduction="mean")
case("EmbeddingBagOffsetsSum", [TABLE, ROWS, np.int32([0, 2, 2]), np.int32(1), floats(4)])
case("EmbeddingBagOffsets", [TABLE, ROWS, np.int32([0, 3, 3])], reduction="mean")
case("EmbeddingSegmentsSum", [TABLE, ROWS, np.int32([0, 0, 2, 2])], np.int32(4), np.int32(1))

# Images and signals
for placing in ("half_pixel", "pytorch_half_pixel", "asymmetric", "align_corners"):
    for mode in ("nearest", "linear", "linear_onnx", "cubic"):
        case("Interpolate", IMAGE, [11, 5], [2, 3], mode=mode, coordinate_transformation_mode=placing, **RESIZE)
for rounding in ("round_prefer_ceil", "floor", "ceil", "simple"):
    case("Interpolate", IMAGE, [2.0, 0.7], [2, 3], mode="nearest", nearest_mode=rounding, **SCALED)
for mode in ("bilinear_pillow", "bicubic_pillow"):
    case("Interpolate", IMAGE, [9, 4], [2, 3], mode=mode, cube_coeff=-0.5, **RESIZE)
case("Interpolate", floats(1, 1, 100), [0.53], [2], mode="linear_onnx", shape_calculation_mode="scales")
case("Interpolate", IMAGE, [1.0, 1.0, 1.5, 2.0], mode="nearest", **SCALED | {"pads_begin": [0, 0, 2, 1]})
case("Interpolate", IMAGE, [9, 12], [1.5, 2.0], [2, 3], opset=4, mode="linear_onnx", **SCALED)
LEGACY = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
case("Interpolate", floats(1, 6, 6, 3), [9, 4], [1.0, 1.0], [1, 2], opset=4, mode="nearest", **RESIZE | LEGACY)
for mode, aligned in (("nearest", False), ("linear", True), ("linear", False), ("cubic", False)):
    case("Interpolate", IMAGE, [11, 5], opset=1, axes=[2, 3], mode=mode, align_corners=aligned)
case("GridSample", [IMAGE, floats(2, 3, 3, 2) * 1.2], align_corners=True, mode="bicubic", padding_mode="reflection")
for name in ("DFT", "IDFT", "IRDFT"):
    case(name, floats(3, 4, 5, 2), [-1, 1])
    case(name, floats(3, 4, 5, 2), [0, 2], [-1, 4] if name != "IRDFT" else [3, 8])
case("RDFT", X, [1, -1], [3, 4])
for transposed in (True, False):
    case("STFT", [floats(2, 20), floats(5)], 8, 3, transpose_frames=transposed)
case("CTCGreedyDecoderSeqLen", [floats(2, 7, 3), np.int32([7, 4])], np.int32(0), merge_repeated=True)
case("CTCGreedyDecoder", [floats(5, 2, 3), np.float32([[1, 1]] * 3 + [[1, 0]] * 2)], ctc_merge_repeated=False)

# Recurrent layers
for name, gates, more in (("LSTM", 4, {}), ("GRU", 3, {}), ("GRU", 3, {"linear_before_reset": True}), ("RNN", 1, {})):
    cell = {"hidden_size": 2, **more}
    for direction, count in (("forward", 1), ("reverse", 1), ("bidirectional", 2)):
        states = [floats(2, count, 2, seed=seed) for seed in range(1 + (name == "LSTM"))]
        weights = floats(count, 2 * gates, 4), floats(count, 2 * gates, 2), floats(count, 2 * (gates + len(more)))
        cell["activations"] = {"LSTM": ["sigmoid", "tanh", "tanh"], "GRU": ["sigmoid", "tanh"], "RNN": ["relu"]}[name]
        case(f"{name}Sequence", [X, *states, np.int32([3, 2])], *weights, direction=direction, **cell)
    case(f"{name}Cell", [X[:, 0], *[each[:, 0] for each in states]], *[each[0] for each in weights], **cell)


@pytest.mark.parametrize(("kind", "fed", "constants", "attrs"), CASES)
def test_layer(tmp_path, kind, fed, constants, attrs):
    """Also with open sizes. OpenVINO gives the reference with fixed ones, as some of its kernels err without."""

    def source(dynamic):
        return saved(tmp_path, lambda *inputs: layer(kind, *inputs, *constants, **attrs), *fed, dynamic=dynamic)

    (want,) = computed(source(False), [fed])
    needs_some = kind in ("GatherND", "PRelu", "ReorgYolo") or (kind == "Interpolate" and attrs.get("opset") == 1)
    stays_fixed = np.ndim(fed[0]) <= 2 or kind in (*ONE_TO_ONE.values(), "DeformableConvolution")
    for dynamic in [False] if stays_fixed else [False, [0] if needs_some else True]:
        run = load_onnx(nnport.convert(source(dynamic), to="onnx").contents["model.onnx"])
        assert_close(run({f"x{index}": np.asarray(each) for index, each in enumerate(fed)}), want)


def test_every_layer_that_is_written_is_read():
    assert OPSETS.keys() - lowerings("openvino").keys() == {"Const", "Parameter", "Result"}


@pytest.mark.parametrize(
    ("kind", "fed", "attrs", "reason"),
    [
        (
            "MaxPool",
            [IMAGE],
            POOL | {"kernel": [2, 2], "strides": [4, 4], "opset": 1, "rounding_type": "ceil"},
            "only pad",
        ),
        ("RNNCell", [X[0], X[1], floats(4, 4), floats(4, 4), floats(4)], {"hidden_size": 4, "clip": 0.5}, "its clip"),
        ("NV12toRGB", [floats(1, 3, 2, 1)], {}, "NV12toRGB.*not supported"),
    ],
)
def test_what_has_no_exact_form_is_refused(tmp_path, kind, fed, attrs, reason):
    with pytest.raises(nnport.NnportError, match=reason):
        nnport.legalize(saved(tmp_path, lambda *inputs: layer(kind, *inputs, **attrs), *fed))

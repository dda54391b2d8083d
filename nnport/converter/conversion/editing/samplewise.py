"""Which operators treat each sample of a batch by itself. One that is not listed is not trusted to."""

from nnport.errors import InvalidOperation
from nnport.ir import OperationInfo
from nnport.ir.ops import families

# If these mixed samples, their result's shape would show it.
_BY_SHAPE = {
    *families.ELEMENTWISE,
    *families.RESHAPES,
    *("DequantizeLinear", "Dropout", "Expand", "OneHot", "Pad", "QuantizeLinear", "Resize", "Tile", "Transpose"),
}
_PRODUCTS = {"Gemm": 1, "MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}  # The second factor's position.
_BATCH_FIRST = {
    *families.POOLS,
    *("Attention", "BatchToSpace", "Conv", "ConvInteger", "ConvPool", "ConvTranspose", "DepthToSpace", "GridSample"),
    *("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool", "GroupNormalization", "InstanceNormalization", "LRN"),
    *("QLinearConv", "RotaryEmbedding", "STFT", "SpaceToBatch", "SpaceToDepth"),
}
_ALONG_AXIS = {
    *("ArgMax", "ArgMin", "Concat", "Gather", "GatherElements", "Hardmax", "LogSoftmax", "LpNormalization"),
    *("ScatterElements", "Softmax", "Split", "TopK"),
}
_ALONG_LISTED_AXES = families.REDUCTIONS | {"CumProd", "CumSum"}


def require(operation: OperationInfo, axes: dict[int, int]) -> None:
    """`axes` gives the batch's axis in each input that has one, by the input's position."""
    kind = operation.kind
    if kind in _BY_SHAPE or (0 not in axes and kind in ("Concat", "Gather")):
        return
    if kind in _PRODUCTS:
        mixes = any(axis == _summed_axis(operation, position) for position, axis in axes.items())
    elif kind == "Einsum" and (len(axes) == 1 or not any(axes.values())):
        terms = operation.attrs["equation"].replace(" ", "").split(",")
        mixes = len({terms[position][0] for position in axes}) > 1
    elif 0 in axes and (worked_on := _axes_worked_on(operation)) is not None:
        mixes = axes[0] in [each % operation.input(0).rank for each in worked_on]
    else:
        raise InvalidOperation("what it does with a batch is not known")
    if mixes:
        raise InvalidOperation("it works across the axis that holds the batch")


def _summed_axis(product: OperationInfo, position: int) -> int | None:
    rank = product.input(position).rank
    if position == 0:
        return 0 if product.attrs.get("transA") else rank - 1
    if position == _PRODUCTS[product.kind]:
        return 1 if product.attrs.get("transB") else max(rank - 2, 0)
    return None


def _axes_worked_on(operation: OperationInfo) -> list[int] | None:
    """The axes of the first input along which one element of the result may depend on several."""
    kind, attrs, every = operation.kind, operation.attrs, list(range(operation.input(0).rank))
    if kind in _BATCH_FIRST:  # MaxPool's indices count through the whole batch.
        return every if kind == "MaxPool" and any(t.uses for t in operation.outputs[1:]) else every[1:]
    if kind in _ALONG_AXIS:
        return [attrs["axis"]]
    if kind in _ALONG_LISTED_AXES:
        given = operation.optional_input(1)
        return (given.ints if given else []) or ([] if attrs.get("noop_with_empty_axes") else every)
    match kind:
        case "BatchNormalization":
            return every if attrs["training_mode"] else every[1:2]
        case "LayerNormalization" | "RMSNormalization":
            return every[attrs["axis"] :]
        case "MeanVarianceNormalization":
            return list(attrs["axes"])
        case "GRU" | "LSTM" | "RNN":
            return [attrs["layout"], 2]
        case "Trilu":
            return every[-2:]
        case "Slice":  # Any other step than 1 reorders or skips.
            axes, steps = operation.optional_input(3), operation.optional_input(4)
            return [axis for axis, step in zip(axes.ints if axes else every, steps.ints if steps else ()) if step != 1]
    return None

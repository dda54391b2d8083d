"""Operators that can do the work of the transpose before them. Before a flatten, it only reorders features."""

from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.quantization import is_per_tensor, stored_weights
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.transforms.layout.permutations import is_sorted
from nnport.transforms.layout.pointwise import replay, way_to
from nnport.transforms.layout.reshapes import inferred_dim, reshape_to
from nnport.transforms.registry import rules

fold_transposes = rules(
    "fold_transposes", "Fold a transpose into the Gather or dense layer after it, across a flatten too"
)
_WEIGHTS_AT = {"Gemm": 1, "MatMul": 1, "MatMulInteger": 1, "QLinearMatMul": 3}


def _feature_axis(layer: OperationInfo) -> int | None:
    """The axis of a dense layer's weights that goes over the input's features, if it can be reordered."""
    if layer.kind not in _WEIGHTS_AT or layer.attrs.get("transA"):
        return None
    weights, axis = layer.input(_WEIGHTS_AT[layer.kind]), layer.attrs.get("transB", 0)
    if dequantize := stored_weights(weights):
        free = is_per_tensor(dequantize) or (dequantize.attrs["axis"] != axis and not dequantize.attrs["block_size"])
    else:
        free = weights.constant is not None
    return axis if free and weights.rank == 2 else None


def _reordered(b: Builder, weights: TensorInfo, axis: int, sizes: tuple[int, ...], perm: tuple[int, ...]) -> TensorInfo:
    """Weights whose `axis`, seen as having these sizes, is transposed."""
    if dequantize := stored_weights(weights):
        values, *parameters = dequantize.reads()
        return b.repeat(dequantize, [_reordered(b, values, axis, sizes, perm), *parameters])[0]
    if axis:
        moved = b.Transpose(b.reshape(weights, weights.size(0), *sizes), perm=[0, *[each + 1 for each in perm]])
    else:
        moved = b.Transpose(b.reshape(weights, *sizes, weights.size(1)), perm=[*perm, len(perm)])
    return b.reshape(moved, *weights.sizes)


@fold_transposes(op[_WEIGHTS_AT]("features"))
def transpose_before_dense(b: Builder, features: TensorInfo, root: OperationInfo) -> list[TensorInfo] | None:
    way = way_to(features, through_reshapes=True)
    step = way[0].input(0).made_by("Transpose") if way else None
    if step is None or len(step.output.uses) > 1:
        return None
    axis = _feature_axis(root)
    if axis is None or any(index or _feature_axis(user) is None for user, index in features.uses):
        return None

    position = _WEIGHTS_AT[root.kind]
    weights = root.input(position)
    x, dims, perm = step.input(0), step.output.dims, step.attrs["perm"]
    start = next((each for each in range(len(dims)) if shapes.product(dims[each:]) == weights.size(axis)), None)
    if start is None or perm[:start] != tuple(range(start)) or is_sorted(perm):
        return None
    sizes = tuple([step.output.size(each) for each in range(start, len(dims))])
    x = reshape_to(b, x, features.dims, next(filter(None, map(inferred_dim, way)), None))
    x = replay(b, [each for each in way if each.kind not in families.RESHAPES], x)
    weights = _reordered(b, weights, axis, sizes, shapes.inverse(perm[start:]))
    return b.repeat(root, [x, *root.inputs[1:position], weights, *root.inputs[position + 1 :]])


@fold_transposes(op.Gemm())
def transpose_before_gemm(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    for index, flag in enumerate(["transA", "transB"]):
        if (transpose := root.input(index).made_by("Transpose")) and transpose.attrs.get("perm") == (1, 0):
            inputs = [*root.inputs[:index], transpose.input(0), *root.inputs[index + 1 :]]
            return b.repeat(root, inputs, **{flag: 1 - root.attrs[flag]})
    return None


@fold_transposes(op.Gather(op.Transpose("x").named("transpose"), "index"), shared=True)
def transpose_before_gather(
    b: Builder, x: TensorInfo, index: TensorInfo, transpose: OperationInfo, root: OperationInfo
) -> TensorInfo | None:
    """A loop over time often takes each step from an input that was transposed for just that."""
    if index.rank or not x.rank:
        return None
    others = list(transpose.attrs["perm"])
    axis = others.pop(root.attrs["axis"])
    return b.Gather(x, index, axis=axis) if is_sorted(others) else None

"""Rules for one transpose and its neighbours."""

from nnport.ir import Builder, OperationInfo, TensorInfo, shapes
from nnport.ir.patterns import op
from nnport.transforms.layout.permutations import is_reshape, is_sorted, moves_only_ones, permuted
from nnport.transforms.layout.reshapes import any_reshape, inferred_dim, reshape_to
from nnport.transforms.registry import rules

merge_transposes = rules("merge_transposes", "Turn a chain of transposes into one, or none")
shrink_transposes = rules(
    "shrink_transposes",
    "Make a Reshape of a transpose that moves only 1s, and give one between reshapes the lowest rank",
)
_TRANSPOSED = op.Transpose("x").named("inner")


@merge_transposes(op.Transpose("x"))
def transpose_in_order(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    return x if "perm" in root.attrs and is_sorted(root.attrs["perm"]) else None


@merge_transposes(op.Transpose(_TRANSPOSED), shared=True)
def transpose_of_transpose(b: Builder, x: TensorInfo, inner: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    if "perm" not in inner.attrs or "perm" not in root.attrs:
        return None
    perm = permuted(inner.attrs["perm"], root.attrs["perm"])
    return x if is_sorted(perm) else b.Transpose(x, perm=perm)


@merge_transposes(any_reshape(_TRANSPOSED), shared=True)
def reshape_of_transpose(b: Builder, x: TensorInfo, inner: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    needless = moves_only_ones(x.dims, inner.attrs["perm"])
    return reshape_to(b, x, root.output.dims, inferred_dim(root)) if needless else None


@merge_transposes(op[{"Shape", "Size"}](_TRANSPOSED), shared=True)
def shape_of_transpose(b: Builder, x: TensorInfo, inner: OperationInfo, root: OperationInfo) -> TensorInfo | None:
    if root.kind == "Size":
        return b.Size(x)
    if "perm" not in inner.attrs:
        return None
    return b.Gather(b.Shape(x), list(inner.attrs["perm"][root.attrs["start"] : root.attrs.get("end")]))


@shrink_transposes(op.Transpose("x"))
def transpose_of_ones(b: Builder, x: TensorInfo, root: OperationInfo) -> TensorInfo | None:
    dims = x.dims
    return reshape_to(b, x, permuted(dims, root.attrs["perm"])) if is_reshape(dims, root.attrs["perm"]) else None


@shrink_transposes(any_reshape(op.Transpose(op.tensor("split", any_reshape("x"))).named("transpose")))
def transpose_between_reshapes(
    b: Builder, x: TensorInfo, split: TensorInfo, transpose: OperationInfo, root: OperationInfo
) -> TensorInfo | None:
    dims, perm = shapes.lowest_terms(split.dims, transpose.attrs["perm"])
    if len(dims) == split.rank:
        return None
    if len(dims) > 1:
        x = b.Transpose(reshape_to(b, x, dims), perm=perm)
    return reshape_to(b, x, root.output.dims, inferred_dim(root))

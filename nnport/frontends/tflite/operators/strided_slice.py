"""STRIDED_SLICE, whose `offset` makes each end a length.

At the edges, LiteRT has two meanings for it: XNNPACK's, which takes only simple slices, and the plain kernel's. That
one sizes its result and copies into it by separate rules, and where they disagree the result is undefined.
"""

from typing import Any, NamedTuple

from nnport.errors import InvalidOperation, Unsupported
from nnport.frontends.lowering.borrowing import tensorflow
from nnport.frontends.lowering.vectors import Entry, entries
from nnport.frontends.tflite import quantization
from nnport.frontends.tflite.operators.shared import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo, dtypes

_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")


class _Index(NamedTuple):
    """One entry of each bound, and the masks that have its bit set."""

    begin: Entry
    end: Entry
    stride: Entry
    masks: frozenset[str]

    @property
    def adds_axis(self) -> bool:
        return "new_axis" in self.masks and "ellipsis" not in self.masks


@lowers("STRIDED_SLICE")
def strided_slice(
    b: Builder, x: Any, begin: TensorInfo, end: TensorInfo, strides: TensorInfo, *, offset: bool, op: OperationInfo
) -> Any:
    indices = [
        _Index(*bounds, frozenset([name for name in _MASKS if op.attrs[f"{name}_mask"] >> at & 1]))
        for at, bounds in enumerate(zip(entries(b, begin), entries(b, end), entries(b, strides), strict=True))
    ]
    data = x if isinstance(x, TensorInfo) else x.real
    _require_known_axes(indices, data, op)
    is_delegated = _is_delegated(op, indices)

    def plain(index: _Index, axis: int) -> _Index:
        size = data.size(axis) if not index.adds_axis and data.shape and isinstance(data.shape[axis], int) else None
        if index.masks & {"ellipsis", "new_axis"}:
            if offset and index.end != (1 if index.adds_axis else size):
                raise Unsupported("with `offset`, an ellipsis or a new axis must be known to have its whole length")
            return index
        if "shrink_axis" in index.masks:
            return _picked(index, size)
        if is_delegated:
            return _as_delegated(index, size, offset)
        return _from_length(b, index, b.dim(data, axis)) if offset else index

    indices = list(map(plain, indices, _axes(indices)))
    masks = {f"{name}_mask": sum(1 << at for at, each in enumerate(indices) if name in each.masks) for name in _MASKS}
    begin, end = b.vector(*[each.begin for each in indices]), b.vector(*[each.end for each in indices])
    return tensorflow(b, "StridedSlice", x, begin, end, strides, **masks)


def _require_known_axes(indices: list[_Index], x: TensorInfo, op: OperationInfo) -> None:
    ellipses = [at for at, index in enumerate(indices) if "ellipsis" in index.masks]
    count = sum(not index.adds_axis for index in indices)
    if len(ellipses) > 1 or op.attrs["new_axis_mask"] >> len(indices):
        raise InvalidOperation("its masks have several ellipses, or more new axes than it has indices")
    if op.attrs["offset"] and count != x.rank:
        raise Unsupported("with `offset`, LiteRT needs a length for each axis")
    if ellipses and ellipses[0] < len(indices) - 1 and x.shape is not None and count > x.rank:
        raise Unsupported("its ellipsis stands for no axis, and LiteRT gives it the next index's")


def _axes(indices: list[_Index]) -> list[int]:
    """The input's axis at each index. Behind an ellipsis they count from the end."""
    axes, axis = [], 0
    for at, index in enumerate(indices):
        axes.append(axis)
        axis += not index.adds_axis
        if "ellipsis" in index.masks:
            axis = -sum(not each.adds_axis for each in indices[at + 1 :])
    return axes


def _is_delegated(op: OperationInfo, indices: list[_Index]) -> bool:
    x, *bounds = op.reads()
    is_8_bit = x.dtype.name in ("int8", "uint8") and quantization.recorded(op, "input", 0) is not None
    return (
        (x.dtype in (dtypes.FLOAT32, dtypes.FLOAT16) or is_8_bit)
        and all(each.constant is not None for each in bounds)
        and all(index.stride == 1 and index.masks <= {"begin", "end"} for index in indices)
        and len(x.shape or indices) == len(indices)
    )


def _picked(index: _Index, size: int | None) -> _Index:
    """Unlike TensorFlow, LiteRT applies the begin mask and the lower limit to an axis that it removes."""
    begin = 0 if "begin" in index.masks else index.begin
    if isinstance(index.stride, int) and index.stride < 0:
        raise Unsupported("it removes an axis that has a negative stride, for which LiteRT copies nothing")
    if isinstance(begin, int) and size is not None:
        if begin >= size:
            raise Unsupported(f"it picks element {begin} of {size}")
        begin = begin if begin >= -size else 0
    return index._replace(begin=begin)


def _as_delegated(index: _Index, size: int | None, offset: bool) -> _Index:
    """XNNPACK adds a length to the begin as it is written, and takes an end of zero for the axis's end."""
    begin = 0 if "begin" in index.masks else index.begin
    if "end" in index.masks or not isinstance(begin, int) or not isinstance(index.end, int):
        return index
    end = begin + index.end if offset else index.end
    if end == 0 and (begin >= 0 or not offset) and (size is None or max(begin, 0) < size):
        raise Unsupported("it ends at 0, which LiteRT's default kernel takes for the axis's end and its plain one not")
    if offset and size is not None and begin < -size:
        raise Unsupported("its length counts from before the first element, on which LiteRT's kernels disagree")
    return index._replace(end=end, masks=index.masks | {"end"} if end == 0 else index.masks)


def _from_length(b: Builder, index: _Index, size: TensorInfo) -> _Index:
    """The plain kernel adds a length to the begin once it has brought that within the axis."""
    written = b.vector(0 if "begin" in index.masks else index.begin)
    stride, length = b.vector(index.stride), b.vector(index.end)
    is_backward = b.Less(stride, 0)
    last = b.Where(is_backward, b.Sub(size, 1), size)
    if "begin" in index.masks:
        begin = b.Where(is_backward, last, 0)
    else:
        begin = b.Max(b.Min(b.Where(b.Less(written, 0), b.Add(written, size), written), last), 0)
    if all(each.constant is not None for each in (written, stride, length, size)):
        _require_fit(index, size.ints[0])
    elif "end" in index.masks:
        raise Unsupported("an axis has a length and an end mask, and LiteRT follows one for the size, one for the copy")
    end = b.Add(begin, b.Where(is_backward, b.Min(length, 0), b.Max(length, 0)))  # Against the stride, it is empty.
    if not isinstance(index.stride, int) or index.stride < 0:
        end = b.Where(b.Less(end, 0), -(2**31), end)
    return index._replace(begin=entries(b, begin, 1)[0], end=entries(b, end, 1)[0])


def _require_fit(index: _Index, size: int) -> None:
    assert isinstance(index.end, int) and isinstance(index.stride, int)
    begin = slice(None if "begin" in index.masks else index.begin, None, index.stride).indices(size)[0]
    end = None if "end" in index.masks else begin + index.end
    copied = range(begin, slice(None, end, index.stride).indices(size)[1], index.stride)
    if len(copied) != len(range(0, index.end, index.stride)):
        raise Unsupported(f"a length of {index.end} from {begin} does not fit an axis of {size}")

"""Tensors that share memory."""

from nnport.backends.tflite.builtins import add_builtin, kinds
from nnport.backends.tflite.kernels import kernel_of
from nnport.backends.tflite.tables import WORKAROUNDS
from nnport.ir import Builder, OperationInfo, TensorInfo

_VIEWS = kinds("BITCAST", "EXPAND_DIMS", "RESHAPE", "SQUEEZE")
_IN_PLACE = kinds("ADD", "DIV", "DYNAMIC_UPDATE_SLICE", "MUL", "SOFTMAX", "SUB")


def _is_borrowed(x: TensorInfo) -> bool:
    """Whether it may lie in the memory of a tensor that has no other reader."""
    op = x.made_by(*_VIEWS, *_IN_PLACE)
    lenders = [] if op is None else op.reads()[: 1 if op.kind in _VIEWS else 2]
    return any(each.constant is None and len(each.uses) == 1 for each in lenders)


def _is_overwritten(x: TensorInfo) -> bool:
    """By its one reader, or by that of a view of it."""
    return any(
        index == 0 and _is_overwritten(op.output) if op.kind in _VIEWS else op.kind in _IN_PLACE and len(x.uses) == 1
        for op, index in x.uses
    )


def _view_a_copy(view: OperationInfo) -> None:
    """More runtimes take a TRANSPOSE than a CAST."""
    b, x = Builder(view.graph, view.origin), view.input(0)
    if 0 < len(x.shape or ()) <= kernel_of("TRANSPOSE").most_axes:
        view.set_input(0, *add_builtin(b, "TRANSPOSE", [x, list(range(x.rank))], [x.type], {}))
    else:
        view.set_input(0, *add_builtin(b, "CAST", [x], [x.type], {}))


@WORKAROUNDS.record(*_VIEWS, stage="builtins", remedy=_view_a_copy)
def overwritten_view(view: OperationInfo) -> bool:
    """An operator computes in place behind a reshape, though what was reshaped has another reader."""
    x = view.input(0)
    readers = [op for op, _ in x.uses if op.kind != "tflite.SHAPE"]
    return len(readers) > 1 and _is_borrowed(x) and _is_overwritten(view.output)

"""A write to a view, as a new value for the tensor that it is a view of."""

from collections.abc import Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.frontends.lowering.complex_tensors import Complex, is_complex
from nnport.frontends.pytorch import aliasing
from nnport.frontends.pytorch.calling import call
from nnport.frontends.pytorch.operands import LOWERINGS, lowering_of
from nnport.frontends.pytorch.operators.slicing import put_into_view, select_scatter, slice_scatter
from nnport.ir import Builder, TensorInfo, shapes
from nnport.ir.calling import as_list
from nnport.ir.ops.steps import permuted

_SCATTERS = {"aten.slice": slice_scatter, "aten.select": select_scatter}
_CONJUGATE = ("aten._conj", "aten.adjoint", "aten.conj", "aten.matrix_H", "aten.mH")


@LOWERINGS.register("nnport.write_through")
def write_through(b: Builder, base: Any, updated: Any, view: Sequence[Any], **arguments: Any) -> Any:
    """`view` is the operator that made the view, its overload, which of its results the view is, and their number."""
    operator, overload, index, count = view
    if operator in _CONJUGATE and is_complex(base):
        raise Unsupported("it writes to the conjugate of a complex tensor")
    if base.dtype != updated.dtype:
        raise Unsupported("it writes to a view of another type")
    if isinstance(base, Complex):
        pairs = (base.real, updated.real), (base.imag, updated.imag)
        return Complex(*[write_through(b, *pair, view, **arguments) for pair in pairs])
    first = "tensors" if "tensors" in arguments else next(iter(arguments))
    others = {name: value for name, value in arguments.items() if name != first}

    def look(x: TensorInfo) -> TensorInfo:
        given = arguments[first]
        operand = [x if at == index else each for at, each in enumerate(given)] if isinstance(given, list) else x
        lowering = lowering_of(operator, overload or "default")
        assert lowering is not None
        return as_list(call(lowering, b, arguments | {first: operand}, dtype=x.dtype, outputs=count))[index]  # type: ignore[no-any-return]

    if operator in aliasing.RESHAPES:
        return updated if shapes.same(updated.shape, base.shape) else b.reshape(updated, b.Shape(base))
    if operator in _SCATTERS:
        return _SCATTERS[operator](b, base, updated, **others)  # type: ignore[operator]
    seen = look(base)
    if (step := seen.producer) and step.inputs[0] is base:
        if step.kind == "Transpose":
            return permuted(b, updated, shapes.inverse(step.attrs["perm"]))
        if step.kind == "Split":
            return b.Concat(*[updated if each is seen else each for each in step.outputs], axis=step.attrs["axis"])
    return put_into_view(b, base, look, updated)

"""Which operators give a view of their input, and which write to one."""

import re

from nnport.frontends.pytorch.program import Node, Value
from nnport.frontends.pytorch.sizes import typical


def _aten(names: str) -> frozenset[str]:
    return frozenset(f"aten.{name}" for name in names.split())


# The result holds the input's elements in the same order.
_RESHAPE_IF_THEY_CAN = _aten("flatten ravel reshape reshape_as")
_CONVERT_IF_THEY_MUST = _aten("contiguous to type_as")
RESHAPES = _RESHAPE_IF_THEY_CAN | _CONVERT_IF_THEY_MUST | _aten("""
    _reshape_alias _unsafe_view alias alpha_dropout atleast_1d atleast_2d atleast_3d detach dropout
    feature_alpha_dropout feature_dropout lift_fresh pin_memory positive requires_grad resolve_conj resolve_neg
    squeeze unflatten unsqueeze view view_as
""")  # fmt: skip
_VIEWS = RESHAPES | _aten("""
    _conj adjoint as_strided broadcast_tensors broadcast_to chunk conj diagonal dsplit expand expand_as hsplit imag
    linalg_diagonal mH mT matrix_H meshgrid moveaxis movedim narrow numpy_T permute real resize select slice split
    split_with_sizes swapaxes swapdims t tensor_split transpose unbind unfold unsafe_chunk unsafe_split
    unsafe_split_with_sizes view_as_complex view_as_real vsplit
""")  # fmt: skip
_SPECIAL_METHODS = {f"aten.__i{name}__": f"aten.__{name}__" for name in ("and", "or", "xor", "lshift", "rshift")}


def functional(operator: str) -> str:
    """The operator whose result an in-place one writes: `aten.add` for `aten.add_`."""
    is_in_place = operator.startswith("aten.") and operator.endswith("_") and not operator.endswith("__")
    return operator[:-1] if is_in_place else _SPECIAL_METHODS.get(operator, operator)


def written(node: Node) -> Value | None:
    """The argument that a node overwrites with its result."""
    operator = functional(node.operator)
    if operator == node.operator or operator in _VIEWS:  # `squeeze_` and its like leave the elements alone.
        target = node.arguments.get("out") if operator.startswith("aten.") else None
    else:
        target = next(iter(node.arguments.values()), None)
    return target if isinstance(target, Value) else None


def viewed(node: Node, index: int) -> Value | None:
    """The argument with which a result shares its memory."""
    operator, result = functional(node.operator), node.results[index]
    x = _operand_of_einsum(node) if operator == "aten.einsum" else next(iter(node.arguments.values()), None)
    x = x[index] if isinstance(x, list) and index < len(x) else x
    if not isinstance(x, Value) or result is None:
        return None
    if operator in _RESHAPE_IF_THEY_CAN:  # A copy is contiguous, and so is a view only if its input is.
        return x if x.layout.is_contiguous or not result.layout.is_contiguous else None
    if operator in _CONVERT_IF_THEY_MUST:
        return (
            x
            if x.dtype == result.dtype and _strides(x) == _strides(result) and not node.arguments.get("copy")
            else None
        )
    if operator == "aten.sum_to_size":
        return x if x.layout.dims == result.layout.dims else None
    return x if operator in _VIEWS or operator == "aten.einsum" else None


def _strides(x: Value) -> list[int]:
    return [typical(stride) for dim, stride in zip(x.layout.dims, x.layout.strides) if dim != 1]


def _operand_of_einsum(node: Node) -> Value | None:
    """Of one operand, an equation that sums nothing gives a view."""
    operands, result = node.arguments["tensors"], node.results[0]
    letters = re.findall(r"[A-Za-z]", node.arguments["equation"].partition("->")[0])
    if len(operands) != 1 or result is None:
        return None
    repeated = len(letters) - len(set(letters))
    return operands[0] if len(result.layout.dims) == len(operands[0].layout.dims) - repeated else None

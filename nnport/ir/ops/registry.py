"""The registry of expansions, which define operators by simpler ones.

An expansion is `function(b, *inputs, **attributes)`. One registered under a name that ONNX lacks defines a fused core
operator; one under a standard name is what a backend falls back on where its target lacks that operator. So is
one under another domain's kind, such as "com.microsoft.FusedConv". What an expansion builds may need expanding too.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from nnport.errors import Unsupported
from nnport.ir.calling import as_list, keywords_for
from nnport.ir.graph import OperationInfo, TensorInfo
from nnport.registry import Families

EXPANSIONS: Families[Callable[..., Any]] = Families("expansion", "nnport.ir.ops.expansions")
expands = EXPANSIONS.register


def expand(
    b: object, kind: str, inputs: Sequence[TensorInfo | None], attrs: Mapping[str, Any], outputs: int | None = None
) -> list[TensorInfo]:
    """Build an operator's expansion with `b`. It may ask for `outputs`, the number of results that are wanted."""
    function = EXPANSIONS[kind]
    keywords = keywords_for(function, attrs, outputs=outputs or 1)
    foreign = "." in kind
    results = _call_unchecked(function, b, inputs, attrs, keywords) if foreign else function(b, *inputs, **keywords)
    tensors = as_list(results)
    if outputs and len(tensors) < outputs:
        raise Unsupported(f"its output {len(tensors)} is not supported")
    return tensors[:outputs]


def expand_operation(b: object, op: OperationInfo) -> list[TensorInfo]:
    return expand(b, op.kind, op.inputs, op.attrs, len(op.outputs))


def _call_unchecked(
    function: Callable[..., Any],
    b: object,
    inputs: Sequence[TensorInfo | None],
    attrs: Mapping[str, Any],
    keywords: Mapping[str, Any],
) -> Any:
    """No schema has vouched for another domain's operation, so whatever its function does not take is refused."""
    if unknown := attrs.keys() - keywords.keys():
        raise Unsupported(f"its attribute {min(unknown)} is not supported")
    given = list(inputs)
    while given and given[-1] is None:
        given.pop()
    try:
        return function(b, *given, **keywords)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as failure:
        raise Unsupported(f"its inputs or attributes are not as expected ({failure})") from failure

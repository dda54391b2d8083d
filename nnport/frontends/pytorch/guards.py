"""Making a model fail at the sizes for which it was not exported. There, PyTorch may have taken another branch."""

import ast
import functools
from collections.abc import Mapping, Sequence

from nnport.errors import NnportError, Unsupported, log
from nnport.frontends.pytorch.sizes import Limits
from nnport.ir import Builder, TensorInfo, UGraph, dtypes, formulas

_OPERATORS: dict[object, str] = {
    ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Mod: "Mod", ast.USub: "Neg", ast.Not: "Not", ast.And: "And",
    ast.Or: "Or", ast.Eq: "Equal", ast.Lt: "Less", ast.LtE: "LessOrEqual", ast.Gt: "Greater", ast.GtE: "GreaterOrEqual",
    ast.Div: "Div", "abs": "Abs", "ceil": "Ceil", "floor": "Floor", "max": "Max", "min": "Min", "sym_max": "Max",
    "sym_min": "Min",
}  # fmt: skip
_CASTS = {"float": dtypes.FLOAT32, "sym_float": dtypes.FLOAT32, "trunc": dtypes.INT64}


def guarded(b: Builder, y: TensorInfo, limits: Limits, inputs: Mapping[str, TensorInfo]) -> TensorInfo:
    """One of the model's results, which a runtime fails to compute for inputs that are beyond the limits."""
    shapes = {name: x.shape or () for name, x in inputs.items()}
    conditions, multiples = limits.unsettled(shapes), limits.multiples(shapes)
    if not conditions and not multiples:
        return y
    sizes = {str(dim): b.Gather(b.Shape(inputs[name]), axis) for name, axis, dim, _ in limits.axes(shapes)}
    truths = {}
    for formula, (symbol, factor, offset) in multiples.items():
        sizes[symbol] = b.Div(b.Sub(sizes[formula], offset), factor)
        truths[f"a size of {formula}"] = b.Equal(b.Add(b.Mul(sizes[symbol], factor), offset), sizes[formula])
    for condition in (each for each in conditions if not _is_bound_by_a_table(b.graph, each, sizes)):
        try:
            truths[condition] = _truth_of(b, condition, sizes)
        except NnportError:
            problem = f"The model was exported for {limits.explained([condition])}, which no target can check."
            raise NnportError(problem, "Give those sizes with --inputs.") from None
    if not truths:
        return y
    reason = f"The model was exported for {limits.explained(list(truths))}"
    log.warning("%s. The result takes no other sizes.", reason)
    return _failing_unless(b, y, functools.reduce(b.And, truths.values()), reason)


def _truth_of(b: Builder, condition: str, sizes: Mapping[str, TensorInfo]) -> TensorInfo:
    """Whether a condition holds for these scalars."""

    def value(node: ast.expr | None) -> TensorInfo:
        match node:
            case ast.Constant(int(number)) if abs(number) < 2**31:
                return b.constant(number)
            case ast.Constant(int() | float() as number):
                return b.constant(float(number))
            case ast.Name(name) if name in sizes:
                return sizes[name]
            case ast.BinOp(left, ast.FloorDiv(), right):
                x, y = value(left), value(right)
                return b.Div(b.Sub(x, b.Mod(x, y)), y)
            case ast.Compare(left, [ast.NotEq()], [right]):
                return b.Not(applied(ast.Eq, [left, right]))
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return applied(type(sign), [left, right])
            case ast.UnaryOp(sign, operand):
                return applied(type(sign), [operand])
            case ast.BoolOp(sign, operands):
                return applied(type(sign), operands)
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("math" | "torch"), name), [first, *others], []):
                return b.cast(value(first), _CASTS[name]) if name in _CASTS else applied(name, [first, *others])
        raise Unsupported("it is not arithmetic on the inputs' sizes")

    def applied(sign: object, operands: Sequence[ast.expr]) -> TensorInfo:
        if sign not in _OPERATORS:
            raise Unsupported("it is not arithmetic")
        operator, values = getattr(b, _OPERATORS[sign]), list(map(value, operands))
        if sign in (ast.Div, "ceil", "floor") or any(dtypes.is_float(x.dtype) for x in values):
            values = [b.cast(x, dtypes.FLOAT32) for x in values]
        result: TensorInfo = functools.reduce(operator, values) if len(values) > 1 else operator(*values)
        return b.cast(result, dtypes.INT64) if sign in ("ceil", "floor") else result

    return b.cast(value(formulas.parse(condition)), dtypes.BOOL)


def _is_bound_by_a_table(graph: UGraph, condition: str, sizes: Mapping[str, TensorInfo]) -> bool:
    """Whether it only says that a table of positions is long enough. A shorter piece of that would not broadcast."""
    name, _, most = condition.partition(" <= ")
    if name not in sizes or not most.isdecimal():
        return False
    cuts = [op for op in graph.find("Slice") if op.input(0).constant and op.input(2).elements == sizes[name].elements]
    return any(int(most) in op.input(0).sizes for op in cuts)


def _failing_unless(b: Builder, y: TensorInfo, truth: TensorInfo, reason: str) -> TensorInfo:
    """A result that no runtime computes unless that holds. None has assertions, but all refuse a wrong broadcast."""
    b.origin = (reason,)
    two_or_three = b.Where(truth, 2, 3)
    zeros = b.Mul(b.cast(b.Range(0, two_or_three, 1), dtypes.FLOAT32), [0.0, 0.0])
    zeros.name = reason  # The runtime's error gives it.
    zero = b.cast(b.ReduceSum(zeros, keepdims=0), y.dtype)
    return b.Or(y, zero) if y.dtype == dtypes.BOOL else b.Add(y, zero)

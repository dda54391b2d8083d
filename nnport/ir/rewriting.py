"""Rules, and the driver that applies them until none fires."""

from __future__ import annotations

import functools
import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from nnport.errors import InvalidOperation, NnportError, NotKnown
from nnport.ir import dtypes
from nnport.ir.builder import Builder
from nnport.ir.graph import OperationInfo, TensorInfo, UGraph
from nnport.ir.inheritance import pass_on
from nnport.ir.ops import canonical, folding, inference, signatures
from nnport.ir.patterns import Bindings, Pattern, outline
from nnport.ir.shapes import Shape

# What takes the place of the root's first results. None in the list leaves one alone; None for the list declines.
Replacement: TypeAlias = TensorInfo | Sequence[TensorInfo | None] | None

_STEPS_PER_OPERATION = 100
_MOST_ORIGINS = 8


class Rule:
    """A pattern, and a function that builds what replaces a match or declines."""

    def __init__(self, pattern: Pattern | None, function: Callable[..., Replacement], shared: bool) -> None:
        self.pattern = pattern
        self.function = function
        self.shared = shared
        self.name = function.__name__
        self.__doc__ = function.__doc__

    @functools.cached_property
    def _wanted(self) -> list[str]:
        return list(inspect.signature(self.function).parameters)[1:]

    def apply(self, root: OperationInfo, target: object = None) -> list[OperationInfo] | None:
        """Rewrite at an operation. If the rule fired, return the operations that deserve another look."""
        matches: Iterable[Bindings] = self.pattern.match(root.output, {}) if self.pattern else [{root: None}]
        for bound in matches:
            if not self.shared and _escapes(root, bound):
                continue
            b, given = Builder(root.graph, root.origin), {"target": target, **bound, "root": root}
            try:
                results = self.function(b, **{name: given[name] for name in self._wanted if name in given})
            except NotKnown:
                results = None
            affected = None if results is None else replace(root, results, b.created)
            for operation in reversed(b.created):
                root.graph.erase(operation)
            if affected is not None:
                _succeed(root, _matched(bound), b.created)
                return b.created + affected
        return None


def _matched(bound: Bindings) -> list[OperationInfo]:
    return [key for key in bound if type(key) is OperationInfo]


def _succeed(root: OperationInfo, matched: list[OperationInfo], created: list[OperationInfo]) -> None:
    """Give the new operations the origins and the descriptions of those that they replace."""
    origin = joined_origins(reversed(matched))
    for operation in created:
        operation.origin = origin if operation.origin is root.origin else operation.origin
    for operation in matched:
        if operation.is_erased:
            pass_on(operation, created)


def rule(pattern: Pattern | None, *, shared: bool = False) -> Callable[[Callable[..., Replacement]], Rule]:
    """Make a rule of `function(b, ...)`, which asks by name for what the pattern binds, `root` and `target`.

    A name that an alternative leaves unbound needs a default. No pattern means every operation. The rule does not
    fire where an inner result is also used outside the match, unless it is `shared`; then that operation stays.
    The function only builds; it declines by returning None, or by asking for a rank, size or value that is not known.
    """
    return lambda function: Rule(pattern, function, shared)


def joined_origins(operations: Iterable[OperationInfo]) -> tuple[str, ...]:
    """For what takes their place."""
    return tuple({label: None for each in operations for label in each.origin})[:_MOST_ORIGINS]


def _escapes(root: OperationInfo, bound: Bindings) -> bool:
    if len(bound) <= 2 or len(matched := _matched(bound)) == 1:  # The root alone is there as itself and by its name.
        return False
    inner = (tensor for operation in matched if operation is not root for tensor in operation.outputs)
    return any(user not in matched for tensor in inner for user, _ in tensor.uses)


def replace(
    root: OperationInfo, results: TensorInfo | Sequence[TensorInfo | None], spare: Sequence[OperationInfo] = ()
) -> list[OperationInfo] | None:
    """Put new tensors in place of an operation's results, for all but the spared readers, and erase what died.

    Returns the operations that now read something else, or None if there was nothing to change.
    """
    graph = root.graph
    results = [results] if isinstance(results, TensorInfo) else results
    pairs = [(old, new) for old, new in zip(root.outputs, results) if new is not None and new is not old and old.uses]
    if root.kind == "Identity" and pairs and pairs[0][1] is root.inputs[0] and _stays_as_output(root):
        return bypass(root)
    affected: list[OperationInfo] = []
    for old, new in pairs:
        if new.dtype == dtypes.UNKNOWN:  # The result of another domain's operator.
            new.dtype, new.container = old.dtype, old.container
        _check_alike(old, new)
        users, sharper = old.consumers, _tells_more(new, old.shape, old.elements)
        if old.shape is not None:
            gains_a_rank, new.shape = new.shape is None, _merged(new.shape, old.shape)
            affected += _infer_again(new.consumers) if gains_a_rank else []
        new.inherit(old)
        graph.redirect(old, new, spare)
        affected += users + (_infer_again(users) if sharper else [])
    graph.erase(root)
    return affected if pairs else None


def _stays_as_output(identity: OperationInfo) -> bool:
    return identity.output.is_output and not identity.graph.can_output(identity.input(0))


def bypass(identity: OperationInfo) -> list[OperationInfo] | None:
    """An Identity that gives an output its name stays, but only for that."""
    readers = [(user, index) for user, index in identity.output.uses if not user.is_sink]
    for user, index in readers:
        user.set_input(index, identity.input(0))
    return [user for user, _ in readers] or None


def _check_alike(old: TensorInfo, new: TensorInfo) -> None:
    """A rewrite that changes a type or a shape is wrong, whatever else it does."""
    alike = old.dtype == dtypes.UNKNOWN or (old.dtype == new.dtype and old.container == new.container)
    if old.shape is not None and new.shape is not None and old.shape != new.shape:
        sizes = [(a, b) for a, b in zip(old.shape, new.shape) if isinstance(a, int) and isinstance(b, int)]
        alike = alike and len(old.shape) == len(new.shape) and all(a == b for a, b in sizes)
    if not alike:
        raise InvalidOperation(f"{old.label} is {old.type}, but its replacement is {new.type}")


def _tells_more(new: TensorInfo, shape: Shape | None, elements: Shape | None) -> bool:
    if new.constant is not None or (new.elements is not None and new.elements != elements):
        return True
    if new.shape is None or shape is None:
        return new.shape is not None
    return any(isinstance(a, int) and not isinstance(b, int) for a, b in zip(new.shape, shape))


def _merged(shape: Shape | None, other: Shape) -> Shape:
    """Two descriptions of one shape as one: a size wins, and then the first's name."""
    if shape is None or len(shape) != len(other):
        return other if shape is None else shape
    return tuple([b if isinstance(b, int) or a is None else a for a, b in zip(shape, other)])


def _infer_again(operations: Sequence[OperationInfo]) -> list[OperationInfo]:
    """Pass on what has become known about these operations' inputs, and return those that it reached."""
    reached = list(operations)
    for operation in reached:
        if operation.domain or operation.is_erased or operation.subgraphs:
            continue
        op_type, inputs = operation.op_type, list(operation.inputs)
        try:
            operation.attrs = canonical.attributes(op_type, signatures.signature(op_type), inputs, operation.attrs)
            types = inference.infer(op_type, inputs, operation.attrs, len(operation.outputs))
        except InvalidOperation:  # A branch that these shapes never take.
            continue
        for tensor, kind in zip(operation.outputs, types):
            shape, elements = tensor.shape, tensor.elements
            if kind.shape is not None:
                tensor.shape = _merged(shape, kind.shape)
            if tensor is operation.output:
                tensor.elements = folding.follow_shapes(op_type, inputs, operation.attrs, tensor.type) or elements
            if _tells_more(tensor, shape, elements):
                reached += tensor.consumers
    return reached


def apply_rules(graph: UGraph, rules: Sequence[tuple[str, Rule]], target: object = None) -> Counter[str]:
    """Apply the rules, each given with the name of its transform, and count how often each transform fired.

    Where several rules match at an operation, the first that does not decline wins.
    """

    @functools.cache
    def candidates(kind: str, *sources: str) -> list[tuple[str, Rule]]:
        rooted = candidates(kind) if sources else rules
        return [(name, each) for name, each in rooted if not each.pattern or each.pattern.admits(kind, *sources)]

    stack = list(graph.walk(in_order=True))[::-1]
    waiting = set(stack)
    budget = _STEPS_PER_OPERATION * (len(stack) + 10)
    fired: Counter[str] = Counter()
    while stack:
        operation = stack.pop()
        waiting.discard(operation)
        if operation not in operation.graph.operations or not operation.outputs:
            continue
        for name, each in candidates(*outline(operation)):
            try:
                affected = each.apply(operation, target)
            except Exception as failure:
                raise NnportError(
                    f"The transform {name} failed at {operation.label}: {failure}. Leave it out with --skip {name}."
                ) from failure
            if affected is not None:
                fired[name] += 1
                if (budget := budget - 1) < 0:
                    raise NnportError(
                        f"The rule {each.name} of {name} does not settle. Leave it out with --skip {name}."
                    )
                fresh = [other for other in dict.fromkeys(affected) if other not in waiting]
                waiting.update(fresh)
                stack += reversed(fresh)
                break
    return fired

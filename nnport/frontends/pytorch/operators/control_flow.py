"""Branches and loops."""

from collections.abc import Sequence
from typing import Any

from nnport.frontends.pytorch.operands import LOWERINGS, Number, typed
from nnport.ir import Body, Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import scalar


def _flag(b: Builder, condition: Number) -> TensorInfo:
    return scalar(b, typed(b, condition, dtypes.BOOL))


@LOWERINGS.register("higher_order.cond")
def cond(b: Builder, condition: Number, then: Body, otherwise: Body, operands: Sequence[Any]) -> list[TensorInfo]:
    return b.branch(_flag(b, condition), lambda b: then(b, *operands), lambda b: otherwise(b, *operands))


@LOWERINGS.register("higher_order.while_loop")
def while_loop(
    b: Builder, condition: Body, body: Body, initial: Sequence[Any], fixed: Sequence[Any]
) -> list[TensorInfo]:
    def goes_on(b: Builder, carried: Sequence[TensorInfo]) -> TensorInfo:
        return _flag(b, condition(b, *carried, *fixed)[0])

    def step(b: Builder, _: TensorInfo, __: TensorInfo, *carried: TensorInfo) -> list[TensorInfo]:
        following = body(b, *carried, *fixed)
        return [goes_on(b, following), *following]

    first = [each if isinstance(each, TensorInfo) else b.constant(each) for each in initial]
    return b.loop(None, goes_on(b, first), first, step)


@LOWERINGS.register("higher_order.scan")
def scan(
    b: Builder, body: Body, initial: Sequence[TensorInfo], sequences: Sequence[TensorInfo], fixed: Sequence[Any]
) -> list[TensorInfo]:
    return b.scan(initial, sequences, lambda b, *arguments: body(b, *arguments, *fixed))


@LOWERINGS.register("higher_order.map_impl")
def map_rows(b: Builder, body: Body, sequences: Sequence[TensorInfo], fixed: Sequence[Any]) -> list[TensorInfo]:
    return scan(b, body, [], sequences, fixed)

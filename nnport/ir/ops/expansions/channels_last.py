"""Convolutions and pools of data whose channels come last. Their weights keep the core operators' layout."""

import functools
from typing import Any

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.ops.registry import expands

_WINDOWED = ("AveragePool", "Conv", "ConvTranspose", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
TWINS = {kind: f"Nhwc{kind}" for kind in _WINDOWED}


def wrap(b: Builder, op: OperationInfo) -> TensorInfo:
    """A core operation as its twin between Transposes."""
    return _to_first(b, b.apply(TWINS[op.kind], [_to_last(b, op.input(0)), *op.inputs[1:]], op.attrs)[0])


def _unwrap(kind: str, b: Builder, x: TensorInfo, *others: TensorInfo | None, **attrs: Any) -> TensorInfo:
    return _to_last(b, b.apply(kind, [_to_first(b, x), *others], attrs)[0])


def _to_first(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Transpose(x, perm=(0, x.rank - 1, *range(1, x.rank - 1)))


def _to_last(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Transpose(x, perm=(0, *range(2, x.rank), 1))


for _kind, _twin in TWINS.items():
    expands(_twin)(functools.partial(_unwrap, _kind))

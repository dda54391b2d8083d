"""Convolutions and pools of data whose channels come last. Their weights keep the core operators' layout."""

import functools
from typing import Any

from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import moved

_WINDOWED = ("AveragePool", "Conv", "ConvTranspose", "GlobalAveragePool", "GlobalMaxPool", "MaxPool")
TWINS = {kind: f"Nhwc{kind}" for kind in _WINDOWED}


def wrap(b: Builder, op: OperationInfo) -> TensorInfo:
    """A core operation as its twin between Transposes."""
    return moved(b, b.apply(TWINS[op.kind], [moved(b, op.input(0), 1, -1), *op.inputs[1:]], op.attrs)[0], -1, 1)


def _unwrap(kind: str, b: Builder, x: TensorInfo, *others: TensorInfo | None, **attrs: Any) -> TensorInfo:
    return moved(b, b.apply(kind, [moved(b, x, -1, 1), *others], attrs)[0], 1, -1)


for _kind, _twin in TWINS.items():
    expands(_twin)(functools.partial(_unwrap, _kind))

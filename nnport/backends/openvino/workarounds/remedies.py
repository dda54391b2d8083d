"""The remedies that several workarounds share, and the decorators that make records.

A barrier is a ShuffleChannels of one group: a copy that the runtime does not remove. It still moves scales, and
functions of one tensor, across that.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from nnport.backends.openvino.layers import add_layer
from nnport.backends.openvino.tables import WORKAROUNDS
from nnport.backends.workarounds import F
from nnport.formats.openvino_ir import DOMAIN
from nnport.ir import Builder, OperationInfo, TensorInfo

BEFORE_2025 = ("2024.6",)
BEFORE_2026 = (*BEFORE_2025, "2025.4")
on_operators = WORKAROUNDS.record  # For core operators, before they are mapped.


def on_layers(*layers: str, **fields: Any) -> Callable[[F], F]:
    return on_operators(*[f"{DOMAIN}.{layer}" for layer in layers], **fields)


def barrier(b: Builder, x: TensorInfo) -> TensorInfo:
    return add_layer(b, "ShuffleChannels", [x], [x.type], {"axis": 0, "group": 1})[0]


def without_scale(b: Builder, x: TensorInfo) -> TensorInfo:
    """The same values, which the runtime holds as floats. No scale passes a Maximum, even one that changes nothing."""
    return add_layer(b, "Maximum", [x, b.constant(-np.inf, x.dtype)], [x.type], {})[0]


def read_through(copy: Callable[[Builder, TensorInfo], TensorInfo], x: TensorInfo) -> None:
    """Make all the consumers of a layer's result read a copy of it."""
    assert x.producer is not None
    b = Builder(x.producer.graph, x.producer.origin)
    b.graph.redirect(x, copy(b, x), spare=b.created)


def _barrier_before(op: OperationInfo) -> None:
    op.set_input(0, barrier(Builder(op.graph, op.origin), op.input(0)))


barrier_before = functools.partial(on_layers, stage="fusion", remedy=_barrier_before)
barrier_after = functools.partial(
    on_layers,
    stage="fusion",
    remedy=lambda op: read_through(barrier, op.output),
    precondition=lambda op: op.output.shape and op.output.uses,  # It needs an axis.
)

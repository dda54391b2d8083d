"""The variables that ReadValue reads and Assign writes, as state."""

from typing import NamedTuple

import numpy as np

from nnport.ir import Builder, Constant, Shape, TensorInfo, dtypes, shapes


class _State(NamedTuple):
    before: TensorInfo
    initial: Constant


class Variables:
    """A state starts as a constant. Where the model computes a first value, that takes its place in the first call."""

    def __init__(self) -> None:
        self._states: dict[str, _State] = {}
        self._read: dict[str, TensorInfo] = {}
        self._assigned: dict[str, TensorInfo] = {}

    def read(self, b: Builder, name: str, first: TensorInfo, shape: Shape | None) -> TensorInfo:
        """`shape` is what holds for the variable in every call."""
        if name not in self._read:
            self._read[name] = self._value(b, name, first, shapes.anonymous(first.dims) if shape is None else shape)
        return self._read[name]

    def assign(self, name: str, value: TensorInfo) -> None:
        self._assigned[name] = value

    def _value(self, b: Builder, name: str, first: TensorInfo, shape: Shape) -> TensorInfo:
        if first.constant is not None:
            return self._state(name, first.constant, shape)
        stand_in = np.zeros([dim if isinstance(dim, int) else 0 for dim in shape], first.dtype)
        state = self._state(name, Constant.of(stand_in), shape)
        if 0 in first.dims and not stand_in.size:  # A cache starts without elements, but with this call's batch.
            sizes = b.Where(b.Equal(b.Size(state), 0), b.Shape(first), b.Shape(state))
            value = b.reshape(state, sizes)
            value.shape = shapes.named(shape)
            return value
        return b.branch(self._has_run(b), lambda _: [state], lambda _: [first])[0]

    def _has_run(self, b: Builder) -> TensorInfo:
        name = "nnport.has_run"
        if name not in self._read:
            self._read[name] = b.cast(self._state(name, Constant.of(0, dtypes.INT32), ()), dtypes.BOOL)
            self._assigned[name] = b.constant(1, dtypes.INT32)
        return self._read[name]

    def _state(self, name: str, initial: Constant, shape: Shape) -> TensorInfo:
        self._states[name] = _State(TensorInfo(name, initial.dtype, shapes.named(shape)), initial)
        return self._states[name].before

    def add_state(self, b: Builder, taken: set[str]) -> dict[str, TensorInfo]:
        """Give a graph the state's inputs and first values. Returns the next values by name."""
        following = {}
        for name, (before, initial) in self._states.items():
            while taken & {before.name, f"{before.name}_next"}:
                before.name += "_"
            taken |= {before.name, f"{before.name}_next"}
            b.graph.inputs.append(before)
            b.graph.initial_states.append(initial)
            following[f"{before.name}_next"] = b.Identity(self._assigned.get(name, self._read[name]))
        return following

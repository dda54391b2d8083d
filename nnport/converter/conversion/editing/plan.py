"""What the editing options ask of each input and output, checked against the model before anything is changed."""

import ast
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from nnport.converter.conversion.editing import cutting, layouts
from nnport.converter.conversion.naming import Names, split_all
from nnport.converter.conversion.options import Listed, Options
from nnport.errors import NnportError, UsageError
from nnport.ir import Array, DType, Shape, TensorInfo, UGraph, dtypes

_NUMBERS = r"\[[^\[\]]*\]|\([^()]*\)"
_CHANGES = {"nchw": "n...c->nc...", "nhwc": "nc...->n...c"}


@dataclass
class PortEdit:
    """One input or output of the model, and how the converted model's differs from it."""

    tensor: TensorInfo
    source_name: str
    name: str
    dtype: DType
    layout: str | None = None  # The model's own, where the user declared it.
    order: tuple[int, ...] | None = None  # The model's axis that each of the converted model's axes is.
    channel_axis: int | None = None  # Among the model's own axes.
    reverse: bool = False
    mean: Array | None = None
    scale: Array | None = None

    @staticmethod
    def of(tensor: TensorInfo) -> "PortEdit":
        return PortEdit(tensor, tensor.name, tensor.name, tensor.dtype)

    @property
    def shape(self) -> Shape | None:
        """That of the converted model's port."""
        own = self.tensor.shape
        return tuple(None if own is None else own[axis] for axis in self.order) if self.order else own

    def arranged(self, value: Array) -> Array:
        """A value in the model's own layout, as the converted model's port has it."""
        return value.transpose(self.order) if self.order else value

    def per_channel(self, values: Array) -> Array:
        """Means or scales, shaped to broadcast along the channels."""
        if values.size == 1 or self.channel_axis is None:
            return values.reshape(())
        return values.reshape([-1 if axis == self.channel_axis else 1 for axis in range(self.tensor.rank)])

    @property
    def formula(self) -> str | None:
        """What the model sees of this input, if preprocessing was baked in."""
        text = f"reverse({self.name})" if self.reverse else self.name
        if self.mean is not None:
            text = f"{text} - {_spelled(self.mean)}"
        if self.scale is not None:
            text = f"{text if self.mean is None else f'({text})'} / {_spelled(self.scale)}"
        return None if text == self.name else text


def _spelled(values: Array) -> str:
    numbers = ", ".join(f"{value:g}" for value in values.flat)
    return numbers if values.size == 1 else f"[{numbers}]"


@dataclass
class Plan:
    inputs: list[PortEdit]
    outputs: list[PortEdit]


def plan_for(graph: UGraph, options: Options) -> Plan:
    plan = Plan(list(map(PortEdit.of, graph.plain_inputs)), list(map(PortEdit.of, graph.plain_outputs)))
    types = cutting.input_types(graph, options)
    for port in plan.inputs:
        port.dtype = types.get(port.tensor, port.dtype)
    inputs = _Ports([port for port in plan.inputs if port.tensor.uses or not options.cuts], "input")
    outputs = _Ports(plan.outputs, "output")
    _plan_layouts(inputs, outputs, options)
    for port, mean in _values_by_port(inputs, options.mean_values, "--mean-values"):
        port.mean = mean
    for port, scale in _values_by_port(inputs, options.scale_values, "--scale-values"):
        if not scale.all():
            raise UsageError("--scale-values divides, so no value may be 0.")
        port.scale = scale
    if options.reverse_input_channels:
        _plan_reversal(inputs.ports)
    _plan_names(inputs, options.rename_inputs, "--rename-inputs")
    _plan_names(outputs, options.rename_outputs, "--rename-outputs")
    renamed = [port for port in plan.inputs + plan.outputs if port.name != port.source_name]
    for port in renamed:
        others = [other.name for other in plan.inputs + plan.outputs if other is not port]
        if port.name in others or port.name in graph.defaults:
            raise UsageError(f"Two inputs or outputs would be called {port.name!r}.")
    return plan


class _Ports(Names):
    def __init__(self, ports: list[PortEdit], what: str) -> None:
        super().__init__({port.source_name: port.tensor for port in ports}, what)
        self.ports = ports
        self.by_tensor = {port.tensor: port for port in ports}

    def port(self, name: str, option: str) -> PortEdit:
        """The named port; with no name, the only one, or the only one that could be an image."""
        if name:
            return self.by_tensor[self.find(name, option)]
        images = [port for port in self.ports if len(port.tensor.shape or ()) >= 3]
        if len(candidates := images or self.ports) != 1:
            raise NnportError(f"{option}: say which {self.what} is meant: {', '.join(map(repr, self.tensors))}.")
        return candidates[0]


def _plan_layouts(inputs: _Ports, outputs: _Ports, options: Options) -> None:
    both = _Ports(outputs.ports + inputs.ports, "input or output")
    asked: list[tuple[PortEdit, str]] = []
    for name, text in both.items(options.layout, r"\([^()]*\)"):
        if text:
            asked.append(((both if name else inputs).port(name, "--layout"), text.strip("()")))
        elif both.get(name):
            raise UsageError(f"--layout needs a layout for {name!r}, as in '{name}(nhwc->nchw)'.")
        else:
            asked.append((inputs.port("", "--layout"), name))
    for ports, (layout, change) in itertools.product((inputs, outputs), _CHANGES.items()):
        listed = getattr(options, f"{ports.what}s_as_{layout}")
        asked += [(ports.port(name, f"--{ports.what}s-as-{layout}"), change) for name, _ in ports.items(listed)]
    for port, text in asked:
        if port.layout is not None:
            raise UsageError(f"The layout of {port.source_name!r} is given twice.")
        port.layout, port.order = layouts.parse(text, port.tensor)


def _values_by_port(inputs: _Ports, listed: Listed, option: str) -> list[tuple[PortEdit, Array]]:
    found: list[tuple[PortEdit, Array]] = []
    items = _named_numbers(inputs, listed, option)
    by_position = len(items) > 1 and not any(name for name, _ in items)
    if by_position and len(items) != len(inputs.ports):
        raise NnportError(f"{option} has {len(items)} lists for {len(inputs.ports)} inputs. Write them as name[1,2,3].")
    for position, (name, values) in enumerate(items):
        port = inputs.ports[position] if by_position else inputs.port(name, option)
        if any(port is other for other, _ in found):
            raise UsageError(f"{option} is given twice for {port.source_name!r}.")
        if not dtypes.is_float(port.tensor.dtype):
            raise NnportError(
                f"{option}: the model's input {port.source_name!r} is {port.tensor.dtype}, not a float. "
                "If the model is quantized, add --dequantize."
            )
        if values.size > 1:
            port.channel_axis = layouts.require_channel_axis(port.tensor, port.layout, values.size, option)
        found.append((port, values))
    return found


def _named_numbers(inputs: _Ports, listed: Any, option: str) -> list[tuple[str, Array]]:
    items: list[tuple[str, Any]] = []
    if isinstance(listed, Mapping):
        items += listed.items()
    elif isinstance(listed, Real) or (len(listed) and not isinstance(listed, str) and isinstance(listed[0], Real)):
        items.append(("", listed))
    else:
        for value in [listed] if isinstance(listed, str) else listed:
            bare = not isinstance(value, str) or re.fullmatch(r"[-+\d\s.,e]+", value)
            items += [("", value)] if bare else inputs.items(value, _NUMBERS)
    return [(name, _numbers(values, option)) for name, values in items]


def _numbers(values: Any, option: str) -> Array:
    try:
        if isinstance(values, str):
            values = [ast.literal_eval(each) for each in values.strip("[]() ").replace(",", " ").split()]
        array = np.array(values, np.float64).reshape(-1)
    except (SyntaxError, TypeError, ValueError):
        array = np.array([])
    if not array.size or not np.isfinite(array).all():
        raise UsageError(f"{option} takes numbers, as in 127.5, [123.7,116.3,103.5] or name[123.7,116.3,103.5].")
    return array


def _plan_reversal(inputs: list[PortEdit]) -> None:
    """Every input with three channels is reversed."""
    images = [port for port in inputs if port.layout or len(port.tensor.shape or ()) >= 3]
    for port in [port for port in images if layouts.may_have_channels(port.tensor, port.layout, 3)]:
        port.channel_axis = layouts.require_channel_axis(port.tensor, port.layout, 3, "--reverse-input-channels")
        port.reverse = True
    if not any(port.reverse for port in inputs):
        described = ", ".join(f"{port.source_name!r} is {port.tensor.type}" for port in inputs)
        raise NnportError(f"--reverse-input-channels: no input has three channels ({described}).")


def _plan_names(ports: _Ports, listed: Listed, option: str) -> None:
    """New names come in order, one for each, or as `old=new`."""
    if isinstance(listed, Mapping):
        pairs = list(listed.items())
    else:
        items = split_all(listed)
        if all("=" in item for item in items):
            pairs = [item.rpartition("=")[::2] for item in items]
        elif len(items) == len(ports.ports):
            pairs = list(zip(ports.tensors, items))
        else:
            raise NnportError(f"{option} has {len(items)} names for the {ports.what}s {list(ports.tensors)}.")
    for old, new in pairs:
        if not new:
            raise UsageError(f"{option}: the new name of {old!r} is empty.")
        ports.port(old, option).name = new

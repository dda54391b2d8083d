"""Whether a converted model takes and gives what its source does, apart from what the options changed."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nnport.converter.conversion.editing.plan import Plan, PortEdit
from nnport.converter.conversion.editing.quantized_ports import QuantizedPort
from nnport.converter.verification.reference import Reference
from nnport.ir import dtypes, shapes
from nnport.runtimes.runtime import Interface, Port


def as_planned(plan: Plan) -> Interface:
    """For a runtime that tells none."""
    return Interface([Port((port.name,)) for port in plan.inputs], [Port((port.name,)) for port in plan.outputs])


def matched(planned: Sequence[PortEdit], ports: Sequence[Port]) -> dict[str, Port]:
    """By name, with or without `:0`; the ports of another tool that renames them, by position."""
    by_name = {name.removesuffix(":0"): port for port in ports for name in port.names}
    by_name |= {name: port for port in ports for name in port.names}
    found = {p.name: port for p in planned if (port := by_name.get(p.name) or by_name.get(p.name.removesuffix(":0")))}
    others = [port for port in ports if port not in found.values()]
    missing = [port.name for port in planned if port.name not in found]
    return found | dict(zip(missing, others)) if len(others) == len(missing) else found


def differences(reference: Reference, interface: Interface, retyped: Mapping[str, QuantizedPort]) -> Iterator[str]:
    plan = reference.plan
    for what, planned, ports in (("input", plan.inputs, interface.inputs), ("output", plan.outputs, interface.outputs)):
        found = matched(planned, ports)
        for port in planned:
            if port.name in found:
                dtype = np.dtype(retyped[port.name].dtype) if port.name in retyped else port.dtype
                yield from _changes(dataclasses.replace(port, dtype=dtype), found[port.name], what)
            elif what == "output" or reference.reads(port.name):
                yield f"it lacks the {what} {port.name!r}"
        yield from (f"the source lacks its {what} {p.names[0]!r}" for p in ports if p not in found.values())
    if interface.optional_inputs is not None:
        lost = (name for name in reference.graph.defaults if name not in interface.optional_inputs)
        yield from (f"it lacks the optional input {name!r}" for name in lost if reference.reads(name))
    if interface.states is not None and interface.states < len(reference.graph.states):
        needed = sum(bool(state.input.uses) for state in reference.transformed.states)
        if interface.states < needed:
            yield f"it keeps {interface.states} of the source's {needed} states"


def _changes(planned: PortEdit, port: Port, what: str) -> Iterator[str]:
    subject, shape = f"its {what} {planned.name!r} is", planned.shape
    if port.dtype is not None and planned.dtype != dtypes.UNKNOWN and not _is_same_type(planned, port):
        yield f"{subject} {dtypes.describe(port.dtype)}, not {dtypes.describe(planned.dtype)}"
    if what == "input" and shape is not None and port.shape is not None:
        takes_all = len(shape) == len(port.shape) and all(size in (None, dim) for size, dim in zip(port.shape, shape))
        if not takes_all:
            yield f"{subject} {shapes.describe(port.shape)}, not {shapes.describe(shape)}"


def _is_same_type(planned: PortEdit, port: Port) -> bool:
    """Runtimes have no numpy type for the narrow ones, and several for text."""
    is_text = planned.dtype == dtypes.STRING
    return port.dtype.kind in "OSU" if is_text else port.dtype == planned.dtype or not dtypes.is_native(planned.dtype)

"""The source model in its own runtime, fed and read as the converted model is.

The options' effect on inputs and outputs is worked out here in numpy, apart from the operators that were built in.
"""

import functools
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nnport.backends.registry import REFERENCE, REFERENCE_RUNTIME
from nnport.backends.target import Destination, Target
from nnport.converter.conversion import reading, stages, writing
from nnport.converter.conversion.editing import batch, class_maps, cutting, filling
from nnport.converter.conversion.editing.plan import PortEdit, plan_for
from nnport.converter.conversion.naming import Names
from nnport.converter.conversion.options import Options
from nnport.converter.verification import comparison
from nnport.errors import NnportError
from nnport.ir import Array, Constant, TensorInfo, UGraph, dtypes, shapes
from nnport.ir.analysis.quantization import QuantParams, nearest_qparams
from nnport.runtimes.runtime import Feed, Job, Runtime
from nnport.runtimes.sources import SOURCE_RUNTIMES
from nnport.runtimes.workers import NoResults, Results, Workers


def source_runtime(source: Any, options: Options) -> type[Runtime] | None:
    """That of the source's format, if it has one of its own."""
    return None if isinstance(source, UGraph) else SOURCE_RUNTIMES.get(reading.parser_for(source, options).name)


def _frozen_values(parsed: UGraph, options: Options) -> Feed:
    """What the source's runtime is fed for the inputs that --freeze has made constants."""
    constants = parsed.constants()
    names = Names({tensor.name: tensor for tensor in constants} | parsed.tensors(), "tensor", constants)
    frozen = (names.get(name) for name, *_ in cutting.frozen_items(names, options))
    return {tensor.name: np.array(tensor.value) for tensor in frozen if tensor and tensor.constant}


class Reference:
    def __init__(self, source: Any, options: Options, target: Target | None, workers: Workers, folder: Path) -> None:
        self.options, self.workers = options, workers
        parsed = reading.read(source, options)
        self.operators = {t.name: op.label for op in parsed.operations for t in op.outputs if t.name}
        self.straight = {each.label for each in parsed.walk() if not each.subgraphs}  # No control flow in the source.
        self.flex_operator = next((op.op_type for op in parsed.walk() if op.op_type.startswith("Flex")), None)
        self.frozen = _frozen_values(parsed, options)
        self.fills = list(map(filling.Fill.of, parsed.find(filling.FROZEN)))
        try:
            self.graph, self.is_legalized = reading.legalize(parsed.copy()), True
        except NnportError:  # Another tool may have converted what nnport cannot.
            self.graph, self.is_legalized = parsed, False
        self.classes = class_maps.unzip(self.graph, target) if target and self.is_legalized else {}
        self.tensors = self.graph.tensors()
        self.tolerance = comparison.tolerance_for(self.graph, parsed)
        self.plan = stages.planned(self.graph, options) if self.is_legalized else plan_for(parsed, options)
        self.outputs = {port.name: self.tensors[port.source_name] for port in self.plan.outputs}
        self.batch_axes = {t.name: axis for t, axis in batch.axes(self.plan).items() if options.batch}
        self.filler = 1.0  # For a float input that the converted model lacks: a probability to keep, or 0, to drop.
        self._last_setup: object = None

        native = source_runtime(source, options)
        self.runtime = native or REFERENCE_RUNTIME
        self.title = self.runtime.title + ("" if native else " on the graph as it was read")
        self.path = Path(source).absolute() if isinstance(source, str | os.PathLike) else folder / "source"
        if native is None:
            plain, self.frozen, self.fills = Destination(REFERENCE, heeds_plugins=False), {}, []
            self.path = writing.write_as(folder / "source", reading.legalize(parsed), plain)[0]
        elif not isinstance(source, str | os.PathLike):
            self.path.write_bytes(reading.serialized(source))

    @functools.cached_property
    def transformed(self) -> UGraph:
        """The graph of nnport's own conversion, before any quantizing."""
        if not self.is_legalized:
            return self.graph
        edited = stages.edited(self.graph.copy(), self.options)[0]
        return stages.pipeline_for(self.options.in_float()).transform_in_place(edited)

    def reads(self, name: str) -> bool:
        """Whether a conversion has any use for an input. It has none for dropout's rate."""
        return any(tensor.uses for tensor in self.transformed.inputs if tensor.name == name)

    def stand_in(self, tensor: TensorInfo) -> TensorInfo:
        """A constant for an input that the converted model does without."""
        sizes = [dim if isinstance(dim, int) else 1 for dim in tensor.shape or ()]
        other = "" if tensor.dtype == dtypes.STRING else 0
        value = np.full(sizes, self.filler if dtypes.is_float(tensor.dtype) else other)
        return TensorInfo(constant=Constant.of(value, tensor.dtype))

    def _dropped_qparams(self, port: PortEdit) -> QuantParams | None:
        return nearest_qparams(self.tensors[port.source_name]) if self.options.dequantize else None

    def _as_the_source_takes_it(self, port: PortEdit, feed: Feed) -> Array:
        own = self.tensors[port.source_name]
        if port.name not in feed:
            return np.array(self.stand_in(own).value)
        value = feed[port.name]
        if port.order:
            value = value.transpose(shapes.inverse(port.order))
        if port.reverse:
            value = np.flip(value, port.channel_axis)
        if port.mean is not None:
            value = value - port.per_channel(port.mean)
        if port.scale is not None:
            value = value / port.per_channel(port.scale)
        if (qparams := self._dropped_qparams(port)) and not dtypes.is_float(own.dtype):
            limits, (scale, zero) = np.iinfo(own.dtype), qparams.scalars
            value = np.clip(np.rint(value / scale) + zero, limits.min, limits.max)
        return np.array(value, own.dtype, order="C")

    def _in_source_batches(self, feed: Feed) -> list[Feed]:
        """A source with a fixed batch takes the samples of a larger one in turn."""
        for name, axis in self.batch_axes.items():
            size = self.tensors[name].dims[axis]
            if isinstance(size, int) and size != (total := feed[name].shape[axis]):
                parts = (np.arange(start, start + size) % total for start in range(0, total, size))
                return [feed | {n: feed[n].take(part, at) for n, at in self.batch_axes.items()} for part in parts]
        return [feed]

    def run(
        self, feeds: Sequence[Feed], inner: Sequence[str] = (), other_kernels: bool = False, **limits: Any
    ) -> list[Results]:
        """For each feed, the outputs under the converted model's names, and the `inner` tensors under their own.

        A feed may hold inner tensors too. `limits` are those of a Job.
        """
        ports = {port.name for port in self.plan.inputs}
        own = [
            {port.source_name: self._as_the_source_takes_it(port, feed) for port in self.plan.inputs}
            | {name: value for name, value in feed.items() if name not in ports}
            for feed in feeds
        ]
        parts = [self._in_source_batches(feed | self.frozen) for feed in own]
        wanted = [port.source_name for port in self.plan.outputs] + list(inner)
        calls = [part | {fill.name: fill.array(part) for fill in self.fills} for each in parts for part in each]
        job = Job(self.path, calls, wanted, self.options.signature, True, other_kernels, **limits)
        is_known = self._last_setup == job.setup and self.is_legalized and not self.graph.states
        answer, self._last_setup = self.workers.run(self.runtime, job._replace(may_resume=is_known)), job.setup
        results = iter(answer.required())
        done = [list(itertools.islice(results, len(each))) for each in parts]
        return [self._joined(each, feed) for each, asked, feed in zip(done, parts, own) if len(each) == len(asked)]

    def _joined(self, parts: list[Any], feed: Feed) -> Results:
        if failure := next((part for part in parts if isinstance(part, str)), None):
            return str(failure)
        results = dict(parts[0]) if len(parts) == 1 else _stacked(parts)
        for port in self.plan.outputs:
            if port.source_name not in parts[0]:
                raise NoResults(f"{self.title} cannot give the tensor {port.source_name!r}", is_unloadable=True)
            results.pop(port.source_name, None)
        for port in self.plan.outputs:
            values = [part[port.source_name] for part in parts]
            if classes := self.classes.get(port.source_name):
                values = [class_maps.in_columns(each, classes) for each in values]
            value = self._in_one_batch(port, values, feed)
            if (qparams := self._dropped_qparams(port)) and not dtypes.is_float(value.dtype):
                value = qparams.real(Constant.of(value)).array()
            results[port.name] = port.arranged(value)
        return results

    def _in_one_batch(self, port: PortEdit, parts: list[Array], feed: Feed) -> Array:
        before = self.is_legalized and self.tensors[port.source_name].shape
        if not self.batch_axes or not before:
            return parts[0]
        name, batch_axis = next(iter(self.batch_axes.items()))
        size, after = self.tensors[name].dims[batch_axis], port.tensor.dims
        changed = [axis for axis, dim in enumerate(before) if isinstance(dim, int) and dim != after[axis]]
        if not isinstance(size, int) or not changed:
            return parts[0]
        length = parts[0].shape[changed[0]] // size * feed[name].shape[batch_axis]
        return np.concatenate(parts, changed[0]).take(np.arange(length), changed[0])


def _stacked(parts: list[Feed]) -> Feed:
    """The inner tensors of several calls, as one call would mostly have them."""
    alike = (
        name for name, value in parts[0].items() if value.ndim and all(p[name].shape == value.shape for p in parts)
    )
    return {name: np.concatenate([part[name] for part in parts]) for name in alike}

"""Everything that depends on where a model is going. This imports nothing heavy, as `--help` shows the options."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from nnport.backends.workarounds import Workarounds
from nnport.runtimes.runtime import Runtime

if TYPE_CHECKING:
    from nnport.ir import OperationInfo, UGraph


class Option(NamedTuple):
    """A target's own option. Its name is the Python keyword, and with dashes the flag."""

    name: str
    help: str
    type: Callable[[str], Any] = bool  # What makes a value of the flag's text. A bool's flag takes none.


class QuantizationScheme(NamedTuple):
    """What a target's integer kernels take. The defaults suit onnxruntime and OpenVINO, on every processor."""

    activations: str = "uint8"  # Or "int8".
    # Beside the layers with weights: the operators that rescale their integers,
    rescaling: Collection[str] = ("Add", "AveragePool", "Concat", "GlobalAveragePool")
    # and those whose result shares their input's parameters. Reshapes always do, and Resize only if it is nearest.
    sharing: Collection[str] = ("MaxPool", "Resize", "Slice", "Split", "Transpose")
    limits_weight_pairs: bool = True  # Whether neighbouring weights stay as small as x86 without VNNI needs them.
    # Whether a kernel that takes integers takes nothing else, constants included, and never gives floats.
    is_integer_only: bool = False
    # The operators whose result covers a fixed range, from this number up to 1.
    fixed_ranges: Mapping[str, int] = MappingProxyType({})
    expanded: Collection[str] = ()  # The operators that have integer kernels only for their parts.
    is_hybrid: bool = False  # Whether products quantize float data themselves, if their weights are int8.
    blocks: str | None = "uint4"  # The type of the 4-bit weights that its kernels take. "int4" has no zero points.


# TFLite's, which the kernels of microcontrollers and NPUs follow.
INTEGER_ONLY = QuantizationScheme(
    activations="int8",
    rescaling=(
        *("Add", "Concat", "ConvTranspose", "GlobalAveragePool", "Mul", "ReduceMean", "Softmax", "Sub"),
        *("Clip", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "PRelu", "Relu", "Sigmoid", "Tanh"),
    ),
    sharing=(
        *("AveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "Resize"),
        *("DepthToSpace", "Gather", "Identity", "Pad", "Slice", "SpaceToDepth", "Split", "Transpose"),
    ),
    limits_weight_pairs=False,
    is_integer_only=True,
    fixed_ranges={"Sigmoid": 0, "Softmax": 0, "Tanh": -1},
    expanded=(
        *("Attention", "BatchNormalization", "RotaryEmbedding", "Sum", "Swish", "UnguardedMask"),
        *("com.microsoft.FusedConv", "com.microsoft.FusedGemm"),
    ),
    is_hybrid=True,
    blocks="int4",
)


class Requirement(NamedTuple):
    """A release of a target's runtime that is newer than the oldest one, and what in a model needs it."""

    release: str
    reason: str

    @property
    def numbers(self) -> list[int]:
        return [int(each) for each in self.release.split(".")]


class Allocation(NamedTuple):
    """Some bytes of an arena, which are in use from the step `first` to the step `last`."""

    label: str
    offset: int
    size: int
    first: int
    last: int


@dataclass
class Footprint:
    """The memory of a model whose every byte is planned. A writer that knows it returns it."""

    arena_bytes: int  # All of its RAM but the stack,
    state_bytes: int  # of which so much is state.
    constant_bytes: int  # All of its flash but the code.
    allocations: list[Allocation]


@dataclass
class Target:
    name: str
    suffixes: tuple[str, ...]
    write: Callable[..., object]  # `function(graph, path)`, which also gets the options that it names.
    options: Sequence[Option] = ()
    # For each operator that it writes, a mapping, or None to leave it as it is. Without a table, all are left so.
    operators: Mapping[str, Callable[..., Any] | None] | None = None
    channels_last: bool = False
    quantization: QuantizationScheme = field(default_factory=QuantizationScheme)
    workarounds: Workarounds = field(default_factory=Workarounds)
    runtime: type[Runtime] | None = None
    has_defaults: bool = False  # Whether its files can hold optional inputs.
    has_maps: bool = False  # Whether an output can map a classifier's classes to their probabilities.
    owns: Callable[[Path, Path], bool] = lambda model, file: True  # Whether a file is part of an earlier output.
    read_metadata: Callable[[Path], dict[str, str]] | None = None  # For a format that no frontend reads.
    edit: Callable[..., None] | None = None  # `function(graph)`, for the options that change inputs and outputs.
    lower: Callable[[UGraph, Destination], UGraph] | None = None  # Where one run of the driver is not enough.
    # Whether an operation of the lowered graph is an operator in the file. An Identity mostly just names an output.
    is_counted: Callable[[OperationInfo], bool] = lambda op: op.kind != "Identity"
    requirements: Callable[[UGraph], Iterable[Requirement]] = lambda graph: ()  # Those of the lowered graph.
    pipeline: str | None = None  # In place of the default one.
    has_fixed_shapes: bool = False  # Whether every size must be known.
    plugin_mappings: dict[str, Callable[..., Any]] = field(default_factory=dict)

    def writes(self, kind: str) -> bool:
        """Whether an operator is written whole, and not as its expansion."""
        return self.operators is None or kind in self.operators


@dataclass
class Destination:
    """A target, as one conversion uses it."""

    target: Target
    options: Mapping[str, Any] = field(default_factory=dict)  # Those of its own that are given.
    skip: Collection[str] = ()  # The workarounds to leave out.
    heeds_plugins: bool = True
    simplify: Callable[[UGraph], UGraph] = lambda graph: graph  # For a graph that is lowered in part.
    applied: Counter[str] = field(default_factory=Counter)  # How often each workaround was.
    operators: Counter[str] = field(default_factory=Counter)  # Those written.
    footprint: Footprint | None = None
    needs: Requirement | None = None  # The newest of the requirements.

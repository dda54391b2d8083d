"""The options of a conversion. Their names are the Python keywords, and with dashes the command line's flags."""

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from nnport.backends.registry import target_options
from nnport.converter.conversion.data.spool import repeatable
from nnport.errors import NnportError, UsageError, did_you_mean
from nnport.transforms.quantize import MODES as QUANTIZATION_MODES

PathLike: TypeAlias = str | os.PathLike[str]
# One value as typed on the command line, several, or a mapping from names to what would follow them.
Listed: TypeAlias = str | Sequence[Any] | Mapping[str, Any]


@dataclass(frozen=True)
class Options:
    # Reading
    frontend: str | None = None
    signature: str | None = None
    example_inputs: Any = None
    dynamic_shapes: Any = None
    inputs: Listed = ()
    outputs: Listed = ()
    freeze: Listed = ()
    freeze_defaults: bool = False
    # Editing
    batch: int | str | None = None
    layout: Listed = ()
    inputs_as_nchw: Listed = ()
    outputs_as_nchw: Listed = ()
    inputs_as_nhwc: Listed = ()
    outputs_as_nhwc: Listed = ()
    reverse_input_channels: bool = False
    mean_values: Listed = ()
    scale_values: Listed = ()
    rename_inputs: Listed = ()
    rename_outputs: Listed = ()
    # Transforming
    pipeline: str | None = None
    transforms: str | Sequence[Any] | None = None
    skip: str | Sequence[str] = ()
    quantize: str | None = None
    calibration: Any = None
    pixel_range: str | Sequence[float] | None = None
    max_error: float | None = None
    all_layers: bool = False
    dequantize: bool = False
    io_type: str | None = None
    # Writing
    target_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # Each is a keyword of its own.
    # Checking
    verify: bool = False
    data: Any = None
    report: PathLike | None = None

    @staticmethod
    def of(keywords: Mapping[str, Any], allowed: Sequence[str] | None = None) -> "Options":
        """Options from keywords, in which None means the default."""
        allowed = allowed or [field.name for field in dataclasses.fields(Options)]
        given = {_ALIASES.get(name, name): value for name, value in keywords.items() if value is not None}
        own = [name for name in allowed if name != "target_options"]
        targets = target_options() if "target_options" in allowed else {}
        for name in given.keys() - {*own, *targets}:
            raise UsageError(f"There is no option {name!r} here.{did_you_mean(name, [*own, *targets])}")
        given |= {name: repeatable(given[name]) for name in ("calibration", "data") if name in given}
        theirs = {name: value for name, value in given.items() if name not in own and value is not False}
        return Options(**{name: given[name] for name in own if name in given}, target_options=theirs)

    def __post_init__(self) -> None:
        if self.pipeline is not None and self.transforms is not None:
            raise UsageError("Give --pipeline or --transforms, not both. A pipeline's name may stand in --transforms.")
        if self.quantize is not None and self.quantize not in QUANTIZATION_MODES:
            raise UsageError(f"--quantize takes one of {', '.join(QUANTIZATION_MODES)}, not {self.quantize!r}.")
        if self.io_type not in (None, *IO_TYPES):
            raise UsageError(f"--io-type takes one of {', '.join(IO_TYPES)}, not {self.io_type!r}.")
        if self.data is not None and not self.verify:
            raise UsageError("--data gives the inputs for --verify, which is not set.")
        if self.max_error is not None and not self.max_error > 0:
            raise UsageError("--max-error takes a positive number, such as 0.02.")
        if self.max_error is not None and self.all_layers:
            raise UsageError("Give --max-error or --all-layers, not both.")
        _ = self.black_and_white
        if self.report is not None and not str(self.report).lower().endswith((".html", ".htm")):
            raise UsageError(f"--report takes the name of an .html file to write, not {str(self.report)!r}.")

    @property
    def cuts(self) -> bool:
        return bool(self.inputs or self.outputs or self.freeze)

    @property
    def black_and_white(self) -> tuple[float, float] | None:
        if (given := self.pixel_range) is None:
            return None
        with contextlib.suppress(TypeError, ValueError):
            black, white = map(float, given.strip("[]() ").split(",") if isinstance(given, str) else given)
            if 0 < abs(white - black) < math.inf:
                return black, white
        raise UsageError(f"--pixel-range takes the values of black and white, such as 0,1, not {given!r}.")

    @property
    def shifts_or_scales(self) -> bool:
        return _json([self.mean_values, self.scale_values]) != "[[], []]"

    def in_float(self) -> "Options":
        """These options without any quantizing, whether --quantize or --transforms asks for it."""
        skip = [self.skip] if isinstance(self.skip, str) else self.skip
        plain: dict[str, Any] = {"quantize": None, "calibration": None, "max_error": None, "all_layers": False}
        return dataclasses.replace(self, **plain, pixel_range=None, io_type=None, skip=[*skip, "quantize"])

    def record(self, metadata: dict[str, str]) -> None:
        """Note in a graph's metadata what a later verification must know."""
        defaults = Options()
        given = {
            name: value for name in _RECORDED if _json(value := getattr(self, name)) != _json(getattr(defaults, name))
        }
        if not all(isinstance(each, str) for each in self.transforms or ()):  # Objects cannot be recorded.
            del given["transforms"]
        if given := _recorded(metadata) | given:
            metadata[OPTIONS_KEY] = _json(given)

    def with_recorded(self, metadata: Mapping[str, str]) -> "Options":
        """These options, with those that a converted model records in place of the ones not given."""
        recorded = {name: value for name, value in _recorded(metadata).items() if not getattr(self, name)}
        return dataclasses.replace(self, **recorded)


def _json(value: Any) -> str:
    return json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))


def _recorded(metadata: Mapping[str, str]) -> dict[str, Any]:
    try:
        return {name: value for name, value in json.loads(metadata.get(OPTIONS_KEY, "{}")).items() if name in _RECORDED}
    except (AttributeError, ValueError):
        raise NnportError(f"The model's metadata entry {OPTIONS_KEY} is damaged.") from None


OPTIONS_KEY = "nnport.options"
IO_TYPES = ("int8", "uint8", "float32")
_ALIASES = {"from_": "frontend", "output_nodes": "outputs"}
_CHOOSING = ("signature", "inputs", "outputs", "freeze", "freeze_defaults")
READING = ("frontend", "example_inputs", "dynamic_shapes", *_CHOOSING)
EDITING = (
    *("batch", "layout", "inputs_as_nchw", "outputs_as_nchw", "inputs_as_nhwc", "outputs_as_nhwc"),
    *("reverse_input_channels", "mean_values", "scale_values", "rename_inputs", "rename_outputs", "dequantize"),
)
# What the result of these no longer holds, nothing brings back.
LOSSY = (*_CHOOSING, "batch", "quantize", "dequantize", "io_type")
_RECORDED = (
    *_CHOOSING,
    *EDITING,
    "pipeline",
    "transforms",
    "skip",
    "quantize",
    "max_error",
    "pixel_range",
    "io_type",
)

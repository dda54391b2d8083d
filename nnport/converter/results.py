"""What a conversion did, and what a verification found."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from nnport.backends.target import Footprint
from nnport.errors import NnportError, one_line
from nnport.ir import TensorInfo, dtypes, shapes
from nnport.ir.analysis.quantization import nearest_qparams

if TYPE_CHECKING:
    from nnport.transforms.quantize.outcome import Quantization

Status: TypeAlias = Literal["passed", "failed", "inconclusive"]
_MOST_LISTED = 4


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def first_few(values: Sequence[object]) -> list[str]:
    more = len(values) - _MOST_LISTED
    return [*map(str, values[:_MOST_LISTED]), *[f"and {more} more"] * (more > 0)]


@dataclass
class OutputCheck:
    """One output, in the case in which it came out worst."""

    name: str
    status: Status
    error: float  # Relative L2.
    largest_difference: float
    tolerance: float
    note: str = ""


@dataclass
class TensorCheck:
    """One of the source's tensors on the way to the outputs."""

    name: str
    operator: str
    error: float
    differs: bool


@dataclass
class Fault:
    stage: Literal["legalizer", "transform", "backend", "runtime", "unknown"]
    transform: str | None = None
    skip: str | None = None  # What to give --skip to avoid the mismatch.
    tensor: str | None = None  # The first of the source's tensors that differs.
    operator: str | None = None


@dataclass
class Verification:
    """True only if it passed."""

    status: Status
    reason: str
    source_runtime: str
    target_runtime: str
    cases: list[dict[str, list[int]]] = field(default_factory=list)  # The inputs' shapes in each.
    outputs: list[OutputCheck] = field(default_factory=list)
    fault: Fault | None = None
    trace: list[TensorCheck] = field(default_factory=list)
    inner_tensors: int = 0  # How many of the source's were found in the converted model, and agree.
    unreached: list[str] = field(default_factory=list)  # The branches that no input took.
    notes: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.status == "passed"

    def __str__(self) -> str:
        return "\n".join(self.lines)

    @property
    def in_one_line(self) -> str:
        return " ".join(str(self).split())

    @property
    def lines(self) -> list[str]:
        verdict = {"passed": "Verified", "failed": "MISMATCH", "inconclusive": "Not proved"}
        lines = [f"{verdict[self.status]}: {self.reason}"]
        for each in self.outputs:
            figures = f"error {each.error:.1e}, allowed {each.tolerance:.1e}"
            lines.append(f"  {each.status:12} {each.name}: {figures}" + (f" ({each.note})" if each.note else ""))
        lines += [f"Not reached: {'; '.join(first_few(self.unreached))}."] * bool(self.unreached) + self.notes
        return list(map(one_line, lines + (_explanation(self.fault) if self.fault else [])))


def _explanation(fault: Fault) -> list[str]:
    lines = [f"The first tensor that differs is {fault.tensor!r}, from {fault.operator}."] if fault.tensor else []
    if fault.stage == "unknown":
        lines.append("nnport's own conversion of the source is right, so the fault came from elsewhere.")
    elif fault.stage == "runtime":
        lines.append("At fault: the runtime's optimizer. With that switched off, the same file is right.")
    else:
        lines.append(f"At fault: the {fault.stage}" + (f" {fault.transform}." if fault.transform else "."))
    if fault.transform == "quantize":
        lines.append("Keep the sensitive layers in float with --max-error, or calibrate on data like these inputs.")
    return lines + ([f"Avoid it with --skip {fault.skip}."] if fault.skip else [])


class VerificationFailed(NnportError):
    """The converted model was written, but computes something else than its source."""

    def __init__(self, verification: Verification) -> None:
        super().__init__(*verification.lines)
        self.verification = verification


@dataclass
class End:
    """An input or an output."""

    name: str
    dtype: str
    shape: list[int | str | None] | None
    scale: float | None = None  # With the zero point, for quantized integers.
    zero_point: int | None = None

    @staticmethod
    def of(tensor: TensorInfo) -> "End":
        dtype = " of ".join([*tensor.container, dtypes.describe(tensor.dtype)])
        shape = None if tensor.shape is None else list(shapes.declared(tensor.shape))
        qparams = nearest_qparams(tensor) if dtypes.is_integer(tensor.dtype) else None
        return End(
            tensor.name,
            dtype,
            shape,
            *(qparams.scalars if qparams and qparams.zero_point.dtype == tensor.dtype else ()),
        )

    @property
    def names(self) -> str:
        return self.name

    def __str__(self) -> str:
        grid = "" if self.scale is None else f", scale {self.scale:.7g}, zero point {self.zero_point}"
        return f"{self.names}  {self.dtype}{shapes.describe(self.shape)}{grid}"


@dataclass
class Need:
    """The oldest release of a runtime that runs a converted model, where that is not the oldest that is supported."""

    runtime: str
    release: str
    reason: str

    def __str__(self) -> str:
        return f"{self.runtime} {self.release} or later, for {self.reason}"


@dataclass
class Conversion:
    """What a conversion did."""

    source: str
    files: list[str] = field(default_factory=list)
    contents: dict[str, bytes] = field(default_factory=dict, repr=False)  # In their place, for a result in memory.
    size: int = 0  # In bytes, of all the files.
    seconds: float = 0
    inputs: list[End] = field(default_factory=list)
    optional_inputs: list[End] = field(default_factory=list)
    unread_inputs: list[str] = field(default_factory=list)  # The source's that are left out.
    outputs: list[End] = field(default_factory=list)
    states: list[End] = field(default_factory=list)
    preprocessing: list[str] = field(default_factory=list)
    operators_before: dict[str, int] = field(default_factory=dict)
    operators_after: dict[str, int] = field(default_factory=dict)  # Those in the written file.
    transforms: dict[str, int] = field(default_factory=dict)  # How often each one changed the graph.
    needs: Need | None = None
    workarounds: dict[str, int] = field(default_factory=dict)  # How often each one was applied.
    quantization: "Quantization | None" = None
    has_fixed_batch: bool = False  # Whether a dynamic batch became 1, as the target needs every size.
    footprint: Footprint | None = None
    verification: Verification | None = None

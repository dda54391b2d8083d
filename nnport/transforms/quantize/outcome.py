"""What quantizing did, and what it cost."""

from dataclasses import dataclass, field

MOST_ERROR = 0.3  # Past this relative error a model is ruined: it is neither written unasked nor ever verified.
_SLOWER = 1.1


@dataclass
class LayerError:
    name: str
    error: float  # Of the outputs, when this layer alone is quantized.


@dataclass
class Agreement:
    """How like the float model's an output is, in the terms of what it may hold."""

    output: str
    top_1: float | None = None  # For class scores, the share of the rows whose best class stays.
    cosine: float | None = None  # For embeddings, the mean over the rows.

    def __str__(self) -> str:
        figures = [] if self.top_1 is None else [f"top-1 {self.top_1:.1%}"]
        return f"{self.output}: " + ", ".join(figures + ([] if self.cosine is None else [f"cosine {self.cosine:.4f}"]))


@dataclass
class Quantization:
    mode: str
    max_error: float | None = None
    all_layers: bool = False
    quantized: int = 0  # Layers; for fp16, tensors.
    kept_in_float: list[str] = field(default_factory=list)
    kept_in_8_bits: list[str] = field(default_factory=list)  # By int4.
    bytes_before: int = 0  # Of all the constants.
    bytes_after: int = 0
    error: float | None = None  # The relative L2 error of the output, or the part of one, where it is largest.
    measured_on: str = ""  # Without an error, why there is none.
    agreements: list[Agreement] = field(default_factory=list)
    layers: list[LayerError] = field(default_factory=list)
    samples: int = 0  # That the user gave,
    files: int = 0  # and in how many files.
    unused_files: list[str] = field(default_factory=list)
    runtime: str | None = None  # The target's, if the model was timed in it.
    seconds_before: float | None = None
    seconds_after: float | None = None

    @property
    def extent(self) -> str:
        parts = "tensors" if self.mode == "fp16" else "layers"
        return (
            f"{self.mode}, {self.quantized} of {self.quantized + len(self.kept_in_float + self.kept_in_8_bits)} {parts}"
        )

    @property
    def cost(self) -> str:
        if self.error is None:
            return f"not measured: {self.measured_on}"
        ruin = ". That ruins the model" * (self.error > MOST_ERROR)
        return f"{self.error:.2g} (relative, in the worst output) on {self.measured_on}{ruin}"

    @property
    def speed(self) -> str | None:
        before, after = self.seconds_before, self.seconds_after
        if before is None or after is None:
            return None
        slower = f", {after / before:.1f} times as slow as in float" * (after > _SLOWER * before)
        return f"{1e3 * before:.3g} ms -> {1e3 * after:.3g} ms in {self.runtime} on this machine{slower}"

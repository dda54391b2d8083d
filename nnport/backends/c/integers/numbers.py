"""What integers stand for, and the multipliers that take them from one scale to another."""

import math
from typing import NamedTuple

import numpy as np

from nnport.backends.c import syntax
from nnport.errors import Unsupported
from nnport.ir import Array, DType, TensorInfo, dtypes
from nnport.ir.analysis.quantization import QuantParams

LIMIT = 2**29  # Of the magnitude of an int32 in a formula, which leaves room for a sum of two and a zero point.


class Fixed(NamedTuple):
    """A float tensor as (integers - zero) * scale."""

    integers: TensorInfo
    scale: float
    zero: int
    bound: int  # Of the magnitude of integers - zero.
    error: float = 0.0  # At most, between what they stand for and the floats.

    @staticmethod
    def stored(integers: TensorInfo, scale: float, zero: int) -> "Fixed":
        return Fixed(integers, scale, zero, max(abs(limit - zero) for limit in dtypes.limits(integers.dtype)))

    @property
    def is_stored(self) -> bool:
        """Whether these are a quantized tensor's own integers."""
        return self.integers.dtype.name in ("int8", "int16") and not self.error

    @property
    def reach(self) -> float:
        return self.bound * self.scale

    def centred(self, operand: int = 0) -> str:
        """In a formula, for the operand of this number."""
        text = f"{{{operand}}}" if self.integers.dtype == dtypes.INT32 else f"(int32_t){{{operand}}}"
        return f"({syntax.plus(text, -self.zero)})" if self.zero else text


class Result(NamedTuple):
    """How a result is to be quantized, and the integers that it is clamped to."""

    scale: float
    zero: int
    dtype: DType
    low: int
    high: int
    ties_to_even: bool = True  # As ONNX has it. Otherwise, it is rounded as in TFLite Micro.

    @staticmethod
    def of(qparams: QuantParams, ties_to_even: bool) -> "Result":
        dtype = qparams.zero_point.dtype
        return Result(*qparams.scalars, dtype, *dtypes.limits(dtype), ties_to_even)

    @property
    def is_clamped(self) -> bool:
        return (self.low, self.high) != dtypes.limits(self.dtype)

    def rounded(self, values: Array) -> Array:
        steps = np.rint(np.nan_to_num(values.astype(np.float32) / np.float32(self.scale), nan=-math.inf))
        return np.asarray(np.clip(steps + self.zero, self.low, self.high), self.dtype)

    def within(self, low: float, high: float) -> "Result":
        with np.errstate(over="ignore"):
            steps = (np.array([low, high], np.float32) / np.float32(self.scale)).astype(float)
        steps = np.rint(steps) if self.ties_to_even else np.trunc(steps + np.copysign(0.5, steps))
        first, last = np.clip(steps + self.zero, self.low, self.high)
        return self._replace(low=int(first), high=int(last))

    def saturated(self, steps: str) -> str:
        """The formula for a result, given that for its distance from the zero point."""
        return f"({syntax.type_of(self.dtype)})saturate({syntax.plus(steps, self.zero)}, {self.low}, {self.high})"

    def rescaled(self, text: str, ratio: float) -> str:
        """The formula for a result, given that for integers in another scale."""
        return self.saturated(rescaled(text, ratio, "rescale_to_even" if self.ties_to_even else "rescale"))

    def fields(self) -> dict[str, int]:
        """As the kernels' structures name them."""
        return {"output_zero": self.zero, "low": self.low, "high": self.high}


def multiplier_for(ratio: float) -> tuple[int, int]:
    """TFLite's: a fraction from 1/2 up to 1 with 31 bits, and a power of two."""
    if not 0 <= ratio < 2**29:
        raise Unsupported("its scales are too far apart")
    fraction, exponent = math.frexp(ratio)
    multiplier = math.floor(fraction * 2**31 + 0.5)
    if multiplier == 2**31:
        multiplier, exponent = 2**30, exponent + 1
    return (multiplier, exponent) if exponent >= -31 and multiplier else (2**30, -31)


def rescaled(text: str, ratio: float, function: str = "rescale") -> str:
    return text if ratio == 1 else "{}({}, {}, {})".format(function, text, *multiplier_for(ratio))

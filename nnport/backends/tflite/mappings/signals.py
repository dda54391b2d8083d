"""Fourier transforms and random numbers."""

import numpy as np

from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, maps
from nnport.ir import DType, TensorInfo, TensorType, dtypes
from nnport.ir.ops.steps import moved, times, trailing
from nnport.ir.ops.versions.arithmetic import dropout_by_random_numbers


@maps("DFT")
def dft(
    b: BuiltinBuilder,
    x: TensorInfo,
    length: TensorInfo | None = None,
    axis: TensorInfo | None = None,
    *,
    inverse: int,
    onesided: int,
) -> TensorInfo | None:
    """The kernel gives the first half of a real signal's spectrum, for a length that is a power of two."""
    along = (axis.ints[0] if axis else -2) % x.rank
    count = length.ints[0] if length else x.size(along)
    if inverse or not onesided or x.dims[-1] != 1 or count < 2 or count.bit_count() != 1:
        return None
    signal = moved(b, x, along, -1)  # The axis of parts becomes the kernel's one row.
    shape = (*signal.dims[:-1], count // 2 + 1)
    spectrum = b.builtin("RFFT2D", signal, [1, count], like=TensorType(np.dtype(np.complex64), shape))
    parts = [add_builtin(b, name, [spectrum], [TensorType(dtypes.FLOAT32, shape)], {})[0] for name in ("REAL", "IMAG")]
    pairs = b.Concat(*[trailing(b, b.Squeeze(each, [-2]), 1) for each in parts], axis=-1)
    return b.cast(moved(b, pairs, -2, along), x.dtype)


def _seeds(seed: float | None) -> dict[str, int]:
    """Two zeros ask for other numbers in each run."""
    return {} if seed is None else {"seed": int(np.float32(seed).view(np.int32)), "seed2": 1}


def _draw(b: BuiltinBuilder, op_type: str, like: TensorInfo | None, spread: float, offset: float) -> TensorInfo:
    result, attrs = b.op.output, b.op.attrs
    shape = b.index(b.Shape(like) if like else b.constant(attrs["shape"]))
    numbers = b.builtin(op_type, shape, like=result.type._replace(dtype=dtypes.FLOAT32), **_seeds(attrs.get("seed")))
    scaled = times(b, numbers, spread)
    return b.cast(b.Add(scaled, offset) if offset else scaled, result.dtype)


@maps("RandomUniform", "RandomUniformLike")
def uniform(b: BuiltinBuilder, like: TensorInfo | None = None, *, low: float, high: float) -> TensorInfo:
    return _draw(b, "RANDOM_UNIFORM", like, high - low, low)


@maps("RandomNormal", "RandomNormalLike")
def normal(b: BuiltinBuilder, like: TensorInfo | None = None, *, mean: float, scale: float) -> TensorInfo:
    return _draw(b, "RANDOM_STANDARD_NORMAL", like, scale, mean)


@maps("Multinomial")
def multinomial(
    b: BuiltinBuilder, logits: TensorInfo, *, sample_size: int, dtype: DType, seed: float | None = None
) -> TensorInfo:
    like = b.op.output.type._replace(dtype=dtypes.INT64)
    return b.cast(b.builtin("MULTINOMIAL", logits, sample_size, like=like, **_seeds(seed)), dtype)


maps("Dropout")(lambda b, *_: dropout_by_random_numbers(b, b.op))

"""Random numbers of a shape that a tensor gives."""

from nnport.ir import Builder, DType, TensorInfo, dtypes


def drawn(b: Builder, distribution: str, shape: TensorInfo, dtype: DType = dtypes.FLOAT32) -> TensorInfo:
    """The distribution is RandomUniform or RandomNormal."""
    if shape.constant is not None and shape.ints:
        return b.apply(distribution, [], {"shape": shape.ints, "dtype": dtype})[0]
    return b.apply(f"{distribution}Like", [b.full(b.vector(shape), 0, dtype)])[0]

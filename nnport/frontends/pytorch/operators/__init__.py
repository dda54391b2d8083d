"""The lowerings, by family. These are the common ones; the others are imported when an operator is missing."""

from nnport.frontends.pytorch.operators import (  # noqa: F401
    activations,
    attention,
    complex_numbers,
    convolution,
    normalization,
    pooling,
)

"""The mappings, by family. These are the common ones; the others are imported when an operator is missing."""

from nnport.backends.openvino.mappings import (  # noqa: F401
    activations,
    arithmetic,
    convolution,
    elementwise,
    linear,
    normalization,
    pooling,
    reductions,
    shapes,
    slicing,
)

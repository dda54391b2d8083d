"""The lowerings, by family. These are the common ones; the others are imported when an operator is missing."""

from nnport.frontends.openvino.operators import (  # noqa: F401
    activations,
    casts,
    convolution,
    elementwise,
    pooling,
    products,
    reductions,
    shaping,
)

"""The lowerings, by family. These are the common ones; the others are imported when an operator is missing."""

from nnport.frontends.tflite.operators import convolution, dense, elementwise, indexing, shared  # noqa: F401

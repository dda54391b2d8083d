"""The lowerings, by family. These are the common ones; the others are imported when an operator is missing."""

from nnport.frontends.tensorflow.operators import complex_numbers, convolution, normalization  # noqa: F401

"""Transforms that move arithmetic and padding into convolutions and dense layers."""

from nnport.transforms.linear import affine, gemm, layers, padding, sharing  # noqa: F401

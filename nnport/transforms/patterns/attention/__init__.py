"""Attention and the rotary embedding of positions, found in the many ways in which exporters spell them out."""

from nnport.transforms.patterns.attention import heads, rotary  # noqa: F401

"""Lowering an operator that another format took from TensorFlow."""

from typing import Any

from nnport.frontends.registry import lowerings
from nnport.ir import Builder
from nnport.ir.calling import keywords_for


def tensorflow(b: Builder, op_type: str, /, *inputs: Any, **attrs: Any) -> Any:
    """Lower as TensorFlow's operator, which takes the attributes that it knows."""
    function = lowerings("tensorflow")[op_type]
    return function(b, *inputs, **keywords_for(function, attrs))

"""How names, attributes and types are spelled in the .xml."""

import functools
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from nnport.formats.openvino_ir import ELEMENT_TYPES
from nnport.ir import Shape, TensorInfo, TensorType

_REFERENCES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_SPECIAL = re.compile('[&<>"\x00-\x1f\ud800-\udfff\ufffe\uffff]')


def escape(text: str) -> str:
    """Text for an attribute's value. The few characters that XML cannot hold become the replacement character."""
    return _SPECIAL.sub(lambda match: _REFERENCES.get(match[0], "\ufffd"), text)


def name_list(names: list[str]) -> str:
    return escape(",".join([name.replace(",", "\\,") for name in names])) if names else ""


def element(tag: str, attrs: Mapping[str, Any]) -> str:
    """An element without children. Attributes that are None are left out."""
    spelled = "".join([f' {name}="{_spell(value)}"' for name, value in attrs.items() if value is not None])
    return f"<{tag}{spelled}/>"


def _spell(value: Any) -> str:
    """A dtype is spelled as an element type, and a TensorType as its shape."""
    if type(value) is int:
        return str(value)
    if isinstance(value, str):
        return escape(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, np.dtype):
        return ELEMENT_TYPES[value.type.__name__][0]
    if isinstance(value, TensorType):
        return "..." if value.shape is None else ",".join([str(d) if type(d) is int else "?" for d in value.shape])
    if isinstance(value, tuple | list):
        return ",".join(map(_spell, value))
    return str(value)


@functools.cache
def input_ports(count: int) -> str:
    """Their types follow from the edges."""
    return "".join([element("port", {"id": index}) for index in range(count)])


def output_port(index: int, tensor: TensorInfo, names: str = "") -> str:
    named = f' names="{names}"' if names else ""
    precision = ELEMENT_TYPES[tensor.dtype.type.__name__][1]
    return f'<port id="{index}" precision="{precision}"{named}>{_dims(tensor.shape or ())}</port>'


@functools.lru_cache(maxsize=1024)
def _dims(shape: Shape) -> str:
    return "".join([f"<dim>{dim if isinstance(dim, int) else -1}</dim>" for dim in shape])

"""The words that an operator's text attributes may be. ONNX's schemas give these only in prose."""

from collections.abc import Mapping
from typing import Any

from nnport.errors import InvalidOperation

_DIRECTIONS = {"direction": "forward reverse bidirectional"}
_GELUS = {"approximate": "none tanh"}
_LOSSES = {"reduction": "none sum mean"}
_ORDERS = {"mode": "DCR CRD"}
_SCATTERS = {"reduction": "none add mul max min mean"}
_CHOICES = {
    "BitShift": {"direction": "LEFT RIGHT"},
    "Cast": {"round_mode": "up down nearest"},
    "CausalConvWithState": {"activation": "none silu swish"},
    "DepthToSpace": _ORDERS,
    "GRU": _DIRECTIONS,
    "GeGLU": _GELUS,
    "Gelu": _GELUS,
    "GridSample": {"mode": "linear nearest cubic", "padding_mode": "zeros border reflection"},
    "LSTM": _DIRECTIONS,
    "LinearAttention": {"update_rule": "linear gated delta gated_delta"},
    "NegativeLogLikelihoodLoss": _LOSSES,
    "Pad": {"mode": "constant reflect edge wrap"},
    "RNN": _DIRECTIONS,
    "Resize": {
        "coordinate_transformation_mode": "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
        "asymmetric tf_crop_and_resize tf_half_pixel_for_nn",
        "keep_aspect_ratio_policy": "stretch not_larger not_smaller",
        "mode": "nearest linear cubic",
        "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    },
    "RoiAlign": {"coordinate_transformation_mode": "half_pixel output_half_pixel", "mode": "avg max"},
    "ScatterElements": _SCATTERS,
    "ScatterND": _SCATTERS,
    "SoftmaxCrossEntropyLoss": _LOSSES,
    "SpaceToDepth": _ORDERS,
    "TensorScatter": {"mode": "linear circular"},
}


def check(op_type: str, attrs: Mapping[str, Any]) -> None:
    for name, words in _CHOICES.get(op_type, {}).items():
        if name in attrs and attrs[name] not in words.split():
            raise InvalidOperation(f"its {name} is {attrs[name]!r}, which is none of {', '.join(words.split())}")

"""The lowerings of TFLite's operators, by family. Each sees floats where the file has quantized tensors."""

from nnport.frontends.tflite.operators import (
    control_flow,
    convolution,
    dense,
    detection,
    elementwise,
    indexing,
    mediapipe,
    recurrent,
    shared,
    strided_slice,
    windows,
)

__all__ = [
    "control_flow",
    "convolution",
    "dense",
    "detection",
    "elementwise",
    "indexing",
    "mediapipe",
    "recurrent",
    "shared",
    "strided_slice",
    "windows",
]

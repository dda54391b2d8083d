"""The mappings to TFLite's operators, LiteRT's faults, and what its integer kernels take. They fill on first use."""

from collections.abc import Callable
from typing import Any

from nnport.backends.target import QuantizationScheme
from nnport.backends.workarounds import Workarounds
from nnport.registry import Registry

MAPPINGS: Registry[Callable[..., Any]] = Registry("mapping", ["nnport.backends.tflite.mappings"])
# These come first, and the graph is simplified after them: they leave transposes and reshapes that may cancel.
EARLY_MAPPINGS: Registry[Callable[..., Any]] = Registry("mapping", ["nnport.backends.tflite.mappings"])
WORKAROUNDS = Workarounds("nnport.backends.tflite.workarounds", versions=["2.4"])
SCHEME = QuantizationScheme(
    activations="int8",
    rescaling=(
        *("Add", "Concat", "ConvTranspose", "GlobalAveragePool", "Mul", "ReduceMean", "Softmax", "Sub"),
        *("Clip", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "PRelu", "Relu", "Sigmoid", "Tanh"),
    ),
    sharing=(
        *("AveragePool", "GlobalMaxPool", "MaxPool", "ReduceMax", "Resize"),
        *("DepthToSpace", "Gather", "Identity", "Pad", "Slice", "SpaceToDepth", "Split", "Transpose"),
    ),
    limits_weight_pairs=False,
    is_integer_only=True,
    fixed_ranges={"Sigmoid": 0, "Softmax": 0, "Tanh": -1},
    expanded=("BatchNormalization", "Sum", "Swish", "com.microsoft.FusedConv", "com.microsoft.FusedGemm"),
    is_hybrid=True,
)

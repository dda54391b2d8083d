"""Activation functions."""

import math
from typing import Literal

import numpy as np

from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, TensorInfo, dtypes
from nnport.ir.ops.steps import along, scalar

lowers("ReLU", "Relu")(lambda b, x: b.Relu(x))
lowers("HSigmoid")(lambda b, x: b.HardSigmoid(x, alpha=1 / 6, beta=0.5))


@lowers("Clamp")
def clamp(b: Builder, x: TensorInfo, *, min: float, max: float) -> TensorInfo:
    if dtypes.is_integer(x.dtype):
        least, most = dtypes.limits(x.dtype)
        low, high = least if min <= least else math.ceil(min), most if max >= most else math.floor(max)
        return b.Clip(x, low, high)
    largest = float(np.finfo(x.dtype).max)
    return b.Clip(x, *np.clip([min, max], -largest, largest).tolist())


@lowers("Elu")
def elu(b: Builder, x: TensorInfo, *, alpha: float) -> TensorInfo:
    return b.Elu(x, alpha=alpha)


@lowers("Gelu")
def gelu(b: Builder, x: TensorInfo, *, approximation_mode: Literal["erf", "tanh"] = "erf") -> TensorInfo:
    return b.Gelu(x, approximate="tanh" if approximation_mode == "tanh" else "none")


@lowers("HardSigmoid")
def hard_sigmoid(b: Builder, x: TensorInfo, alpha: TensorInfo, beta: TensorInfo) -> TensorInfo:
    if alpha.constant is None or beta.constant is None:
        return b.Clip(b.Add(b.Mul(x, scalar(b, alpha)), scalar(b, beta)), 0, 1)
    return b.HardSigmoid(x, alpha=alpha.value.item(), beta=beta.value.item())


@lowers("PReLU", "PRelu")
def prelu(b: Builder, x: TensorInfo, slope: TensorInfo) -> TensorInfo:
    if slope.constant is not None and slope.constant.size == 1 and dtypes.is_float(x.dtype):
        return b.LeakyRelu(x, alpha=slope.value.item())
    if slope.rank == 1 and x.rank > 2:  # A vector is for the channels if it fits them, and else for the last axis.
        fits_last = not isinstance(x.dims[-1], int) or x.dims[-1] == slope.size(0)
        slope = slope if fits_last and x.size(1) != slope.size(0) else along(b, slope, 1, x)
    return b.PRelu(x, slope)


@lowers("Selu")
def selu(b: Builder, x: TensorInfo, alpha: TensorInfo, gamma: TensorInfo) -> TensorInfo:
    if alpha.constant is None or gamma.constant is None:
        return b.Mul(b.Where(b.Less(x, 0), b.Mul(b.Elu(x), scalar(b, alpha)), x), scalar(b, gamma))
    return b.Selu(x, alpha=alpha.value.item(), gamma=gamma.value.item())


@lowers("Swish")
def swish(b: Builder, x: TensorInfo, beta: TensorInfo | None = None) -> TensorInfo:
    return b.Mul(x, b.Sigmoid(x if beta is None else b.Mul(x, beta)))


@lowers("SoftMax", "Softmax")
def softmax(b: Builder, x: TensorInfo, *, axis: int = 1) -> TensorInfo:
    return b.Softmax(x, axis=axis)


@lowers("LogSoftmax")
def log_softmax(b: Builder, x: TensorInfo, *, axis: int = 1) -> TensorInfo:
    return b.LogSoftmax(x, axis=axis)

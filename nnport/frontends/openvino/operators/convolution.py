"""Convolutions."""

from typing import Any, Literal, NamedTuple

from nnport.errors import Unsupported
from nnport.frontends.lowering.convolution import Padding, convolve_transposed
from nnport.frontends.openvino.attributes import Ints
from nnport.frontends.openvino.legalizer import lowers
from nnport.ir import Builder, OperationInfo, TensorInfo
from nnport.ir.ops import windows
from nnport.ir.ops.steps import same_pads


class Window(NamedTuple):
    strides: Ints
    dilations: Ints = ()
    pads_begin: Ints = ()
    pads_end: Ints = ()
    auto_pad: Literal["explicit", "notset", "valid", "same_upper", "same_lower"] = "explicit"

    @property
    def is_same(self) -> bool:
        return self.auto_pad.startswith("same")

    @property
    def pads(self) -> Ints:
        """Those that the file gives, where they count."""
        none = (0,) * len(self.strides)
        is_explicit = self.auto_pad in ("explicit", "notset")
        return (self.pads_begin or none) + (self.pads_end or none) if is_explicit else none * 2

    @property
    def steps(self) -> dict[str, Any]:
        return {"strides": self.strides, "dilations": self.dilations or (1,) * len(self.strides)}

    @property
    def attrs(self) -> dict[str, Any]:
        """As a core operator has them."""
        return self.steps | ({"auto_pad": self.auto_pad.upper()} if self.is_same else {"pads": self.pads})

    def padding(self, b: Builder, x: TensorInfo, kernel: Ints) -> TensorInfo:
        """For a Pad that does what the window's own padding would."""
        if self.is_same:
            return same_pads(b, x, self.attrs | {"kernel_shape": kernel})
        return b.vector(0, 0, *self.pads[: len(kernel)], 0, 0, *self.pads[len(kernel) :])


def _ungrouped(b: Builder, weights: TensorInfo, op: OperationInfo) -> tuple[TensorInfo, int]:
    """The weights without their axis for the groups, and how many those are."""
    if not op.op_type.startswith("Group"):
        return weights, 1
    return b.reshape(weights, -1, b.Shape(weights, start=2)), weights.size(0)


@lowers("Convolution", "GroupConvolution")
def convolution(b: Builder, x: TensorInfo, weights: TensorInfo, *, window: Window, op: OperationInfo) -> TensorInfo:
    weights, group = _ungrouped(b, weights, op)
    if min(window.pads) < 0:
        return b.Conv(b.Pad(x, window.padding(b, x, weights.sizes[2:])), weights, group=group, **window.steps)
    return b.Conv(x, weights, group=group, **window.attrs)


@lowers("ConvolutionBackpropData", "GroupConvolutionBackpropData")
def transposed_convolution(
    b: Builder,
    x: TensorInfo,
    weights: TensorInfo,
    sizes: TensorInfo | None = None,
    *,
    window: Window,
    output_padding: Ints = (),
    op: OperationInfo,
) -> TensorInfo:
    """Without the result's sizes, `auto_pad` means no padding."""
    weights, group = _ungrouped(b, weights, op)
    extra = output_padding or (0,) * len(window.strides)
    if sizes is None:
        return b.ConvTranspose(x, weights, group=group, pads=window.pads, output_padding=extra, **window.steps)
    padding: Padding = "SAME" if window.is_same else window.pads
    if window.auto_pad == "same_lower" or (window.is_same and any(extra)):
        extents = windows.extents(window.steps | {"kernel_shape": weights.sizes[2:]})
        whole = [(x.size(2 + i) - 1) * stride + extents[i] + extra[i] for i, stride in enumerate(window.strides)]
        totals = [max(size - wanted, 0) for size, wanted in zip(whole, sizes.ints, strict=True)]
        padding = tuple([(total + (window.auto_pad == "same_lower")) // 2 for total in totals]) * 2
    sizes = b.reshape(sizes, len(window.strides))
    return convolve_transposed(b, x, weights, sizes, padding=padding, group=group, channels_last=False, **window.steps)


@lowers("BinaryConvolution")
def binary_convolution(
    b: Builder, x: TensorInfo, weights: TensorInfo, *, window: Window, pad_value: float
) -> TensorInfo:
    """Data and weights are bits, which stand for -1 and 1."""
    signs = [b.Where(b.Greater(each, 0), b.constant(1, x.dtype), -1) for each in (x, b.cast(weights, x.dtype))]
    return b.Conv(b.Pad(signs[0], window.padding(b, x, weights.sizes[2:]), pad_value), signs[1], **window.steps)


@lowers("DeformableConvolution")
def deformable_convolution(
    b: Builder,
    x: TensorInfo,
    offsets: TensorInfo,
    weights: TensorInfo,
    mask: TensorInfo | None = None,
    *,
    window: Window,
    group: int = 1,
    deformable_group: int = 1,
    bilinear_interpolation_pad: bool = False,
) -> TensorInfo:
    if not bilinear_interpolation_pad:
        raise Unsupported("without bilinear_interpolation_pad, it samples the border as no other runtime does")
    _, _, top, left, _, _, bottom, right = window.padding(b, x, weights.sizes[2:]).ints
    attrs = window.steps | {"pads": (top, left, bottom, right), "group": group, "offset_group": deformable_group}
    return b.DeformConv(x, weights, offsets, None, mask, **attrs)

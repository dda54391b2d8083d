"""Convolutions."""

from typing import Any, Literal, NamedTuple

from nnport.errors import Unsupported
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
    extents = windows.extents(window.steps | {"kernel_shape": weights.sizes[2:]})
    whole = b.Add(b.Mul(b.Sub(b.Shape(x, start=2), 1), window.strides), extents)
    surplus, before = b.Sub(whole, b.reshape(b.vector(sizes), len(extra))), b.vector(*window.pads[: len(extra)])
    if window.is_same:  # Here "upper" cuts more from the start.
        before = b.Div(b.Add(b.Max(b.Add(surplus, extra), 0), int(window.auto_pad == "same_upper")), 2)
    after = b.Sub(surplus, before)
    if after.constant is not None and before.constant is not None and (after.value + window.strides > 0).all():
        pads, extra = before.ints + b.Max(after, 0).ints, tuple(b.Max(b.Neg(after), 0).ints)
        return b.ConvTranspose(x, weights, group=group, pads=pads, output_padding=extra, **window.steps)
    y = b.ConvTranspose(x, weights, group=group, **window.steps)
    return b.Pad(y, b.Neg(b.vector(0, 0, before, 0, 0, after)))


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

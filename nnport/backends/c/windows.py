"""The kernels that slide a window over an image whose channels come last."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from nnport.backends.c import syntax
from nnport.backends.c.kernel import Kernel, Reach, Site, Turns, add_kernel
from nnport.backends.c.nests import copied
from nnport.ir import Array, Builder, DType, OperationInfo, TensorInfo


class Window(NamedTuple):
    """All but the first two fields are those of `window` in the kernels."""

    batch: int
    output_height: int
    height: int
    width: int
    channels: int
    output_width: int
    output_channels: int
    groups: int = 1
    kernel_height: int = 1
    kernel_width: int = 1
    stride_y: int = 1
    stride_x: int = 1
    dilation_y: int = 1
    dilation_x: int = 1
    pad_top: int = 0
    pad_left: int = 0

    @staticmethod
    def of(op: OperationInfo) -> "Window":
        """That of a convolution or a pool. A sequence is an image that is one pixel wide."""
        x, y, attrs = op.input(0).sizes, op.output.sizes, op.attrs

        def pair(values: Sequence[int], default: int = 1) -> tuple[int, int]:
            return values[0], values[1] if len(x) == 4 else default

        output_height, output_width = pair(y[1:])
        return Window(
            *(x[0], output_height, *pair(x[1:]), x[-1], output_width, y[-1], int(attrs.get("group", 1))),
            *(
                *pair(attrs["kernel_shape"]),
                *pair(attrs["strides"]),
                *pair(attrs["dilations"]),
                *pair(attrs["pads"], 0),
            ),
        )

    @staticmethod
    def over_rows(rows: int, depth: int, outputs: int) -> "Window":
        """A dense layer is a convolution of one tap."""
        return Window(1, rows, rows, 1, depth, 1, outputs)

    @property
    def is_depthwise(self) -> bool:
        return self.groups == self.channels == self.output_channels > 1

    def first_reads(self) -> Array:
        """For each pixel of the result, the first of the input that it or a later one reads."""
        rows = np.maximum(np.arange(self.output_height) * self.stride_y - self.pad_top, 0).clip(max=self.height)
        columns = np.maximum(np.arange(self.output_width) * self.stride_x - self.pad_left, 0).clip(max=self.width)
        images = np.arange(self.batch)[:, None, None] * self.height
        firsts = ((images + rows[:, None]) * self.width + columns).reshape(-1)
        return np.minimum.accumulate(firsts[::-1])[::-1]


class Sliding(Kernel):
    """A call of `function(window, *arguments, x, *more, y, first row, rows)`."""

    function: str
    pixels_at_once = 1

    def __init__(self, window: Window) -> None:
        self.window = window

    def arguments(self, site: Site, x: str) -> tuple[list[str], list[str]]:
        """The definitions that the call needs, and its arguments between the window and the result."""
        raise NotImplementedError

    def lead(self, op: OperationInfo, index: int) -> int | None:
        if index:
            return None
        w, firsts = self.window, self.window.first_reads()
        written = (np.arange(firsts.size) + self.pixels_at_once) * w.output_channels * op.output.dtype.itemsize
        return int((written - firsts * w.channels * op.input(0).dtype.itemsize).max())

    def turns(self, op: OperationInfo) -> Turns | None:
        w = self.window
        reach = Reach(w.height, w.stride_y, w.pad_top, w.dilation_y * (w.kernel_height - 1) + 1)
        return Turns(w.output_height, [reach, *[None] * len(op.inputs[1:])]) if w.batch == 1 else None

    def code(self, site: Site) -> list[str]:
        w, x, y = self.window, site.pointer(site.op.input(0)), site.pointer(site.op.output)
        row_size, rows = w.output_width * w.output_channels, (0, w.output_height)
        fields: Mapping[str, Any] = dict(
            zip(w._fields[2:], w[2:]), held_rows=site.held_rows(site.op.input(0)) or w.height
        )
        if w.batch > 1:
            x, y = f"{x} + image * {w.height * w.width * w.channels}", f"{y} + image * {w.output_height * row_size}"
        elif site.turns:
            y = site.at_row(site.op.output, row_size)
        definitions, arguments = self.arguments(site, x)
        call = syntax.call(self.function, "&shape", *arguments, y, *(("row", 1) if site.turns else rows))
        call = syntax.counting("image", w.batch, call) if w.batch > 1 else call
        return [*syntax.structure("window", "shape", **fields), *definitions, *call]


def add_sliding(
    b: Builder, name: str, kernel: Sliding, inputs: Sequence[TensorInfo], dtype: DType, sizes: Sequence[int]
) -> TensorInfo:
    """The data is in the arena, since a kernel may reach its scratch memory by an offset from there."""
    x, *others = inputs
    return add_kernel(b, name, kernel, [copied(b, x) if x.constant else x, *others], dtype, sizes)

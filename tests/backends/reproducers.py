"""A reproducer is a small model that a runtime gets right with a workaround, and wrong without it."""

from typing import NamedTuple

import numpy as np

import nnport
from tests.harness import by_name, generated_feed, load_onnx, onnx_model


class Reproducer(NamedTuple):
    """Without `feeds` there is one generated feed, and without `want` the source runs unoptimized in onnxruntime."""

    source: object
    feeds: list | None = None
    want: list | None = None
    options: dict | None = None
    atol: float = 1e-5
    is_race: bool = False  # It shows only by chance: while threads overlap, or by what was left in memory.

    def cases(self):
        """The feeds by name, and the outputs for each."""
        inputs = nnport.parse(self.source).plain_inputs
        feeds = [by_name(feed, inputs) for feed in self.feeds or [generated_feed(inputs)]]
        return feeds, self.want or list(map(load_onnx(self.source, optimize=False), feeds))


def case(text, opset=18, *, feeds=None, want=None, options=None, atol=1e-5, **constants):
    """From ONNX's text syntax, in which Python's floats are float32 constants."""
    constants = {name: np.float32(value) if type(value) is float else value for name, value in constants.items()}
    return Reproducer(onnx_model(text, opset, **constants), feeds, want, options, atol)

"""Exporting a small function or module, and comparing its conversions with PyTorch itself.

check_torch(lambda x, y: [x + y, x // y], floats(2, 3), ints(3, low=1), dynamic=[0])
"""

import copy
import io
import warnings

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

import nnport
from nnport.frontends.pytorch.decoding import read_program
from nnport.ir import MappedFile
from nnport.runtimes.torch_interpreter import Interpreter, to_numpy, to_torch
from tests.harness import TARGETS, WITH_OPEN_SIZES, assert_close, check


class Calling(torch.nn.Module):
    """`function(*inputs)`, or with layers and buffers, `function(self, *inputs)`."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.has_parts = function, bool(parts)
        for name, part in parts.items():
            self.register_buffer(name, part) if type(part) is torch.Tensor else setattr(self, name, part)

    def forward(self, *xs):
        return self.function(self, *xs) if self.has_parts else self.function(*xs)


def saved(program):
    with warnings.catch_warnings(action="ignore"):
        torch.export.save(program, buffer := io.BytesIO())
    return buffer.getvalue()


def archive(module, *arrays, dynamic=(), decomposed=False):
    """The bytes of a .pt2 file. `dynamic` are the axes to leave open, in each input that has them."""
    module = module if isinstance(module, torch.nn.Module) else Calling(module)
    tensors, shapes = tuple(map(to_torch, arrays)), torch.export.ShapesCollection()
    for x in tensors:
        shapes[x] = {axis: torch.export.Dim.AUTO for axis in dynamic if axis < x.ndim}
    with warnings.catch_warnings(action="ignore"):
        program = torch.export.export(module.eval(), tensors, dynamic_shapes=shapes if dynamic else None)
        return saved(program.run_decompositions() if decomposed else program)


def eager(module, feeds):
    module = copy.deepcopy(module).eval()
    with torch.no_grad():
        results = (tree_leaves(module(*map(to_torch, feed))) for feed in feeds)
        return [[to_numpy(each) for each in result if each is not None] for result in results]


def check_torch(module, *arrays, more=(), dynamic=(), decomposed=False, **keywords):
    """`more` are further feeds, such as those of other sizes. Returns the transformed core graph.

    What --verify runs for the archive has to agree too.
    """
    module = module if isinstance(module, torch.nn.Module) else Calling(module)
    source, want = archive(module, *arrays, dynamic=dynamic, decomposed=decomposed), eager(module, [arrays, *more])
    names = [x.name for x in nnport.parse(source).plain_inputs]
    feeds = [dict(zip(names, map(np.asarray, feed))) for feed in (arrays, *more)]
    program = read_program(MappedFile(source))
    interpreter = Interpreter(program)
    found = [interpreter.run(feed, program.output_names) for feed in feeds]
    tolerances = {key: keywords[key] for key in ("rtol", "atol") if key in keywords}
    assert_close([[each[name] for name in program.output_names] for each in found], want, **tolerances)
    keywords.setdefault("targets", WITH_OPEN_SIZES if dynamic else TARGETS)
    return check(source, *feeds, want=want, **keywords)

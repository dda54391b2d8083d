"""ONNX files, at any opset from 11 on."""

from pathlib import Path

from nnport.backends.registry import register_backend
from nnport.ir import UGraph


def _owns(model: Path, file: Path) -> bool:
    from nnport.backends.onnx import files

    return files.refers_to(model, file)


@register_backend("onnx", [".onnx"], has_defaults=True, owns=_owns)
def write(graph: UGraph, path: Path, *, opset: int | None = None, external_data: bool = False) -> None:
    from nnport.backends.onnx import barriers, files, fitting, integer_kernels, messages, weight_only

    integer_kernels.prepare(graph, opset)
    chosen = fitting.fit(graph, opset)
    weight_only.keep_in_floats(graph)
    barriers.add_barriers(graph, chosen)
    model, weights = messages.to_model(graph, chosen)
    files.write(model, weights, path, external_data)


def supported_operators() -> list[str]:
    """The core operators that can be written, which is all of them."""
    from nnport.ir.ops import schemas
    from nnport.ir.ops.registry import EXPANSIONS

    return sorted({*schemas.core_operators(), *EXPANSIONS})

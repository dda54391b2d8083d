"""From a module or an exported program in memory to an archive, so that there is one way to read a program."""

import contextlib
import copy
import dataclasses
import io
import sys
import warnings
from collections.abc import Iterator, Mapping
from typing import IO, Any

from nnport.errors import NnportError, UsageError

_OLDEST_TORCH = (2, 9)


def is_exportable(model: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(model, torch.nn.Module | torch.export.ExportedProgram)


def archive_of(model: Any, example_inputs: Any, dynamic_shapes: Any) -> bytes:
    import torch

    if isinstance(model, torch.export.ExportedProgram):
        if example_inputs is not None or dynamic_shapes is not None:
            raise UsageError(
                "An ExportedProgram has its shapes already, and takes no example_inputs or dynamic_shapes."
            )
    elif isinstance(model, torch.jit.ScriptModule):
        raise NnportError("A TorchScript module cannot be exported. Give the module that it was made from.")
    elif example_inputs is None:
        raise UsageError("A torch.nn.Module needs example_inputs: a tensor, a tuple of them, or a dict by name.")
    else:
        model = export(model, example_inputs, dynamic_shapes)
    save(model, buffer := io.BytesIO())
    return buffer.getvalue()


def export(module: Any, example_inputs: Any, dynamic_shapes: Any) -> Any:
    """In evaluation mode, after which each part is back in the mode that it had."""
    import torch

    keywords = dict(example_inputs) if isinstance(example_inputs, Mapping) else {}
    positional = tuple(example_inputs) if isinstance(example_inputs, tuple | list) else (example_inputs,)
    training = [part for part in module.modules() if part.training]
    try:
        with contextlib.suppress(NotImplementedError):  # A module that came from an export has no modes.
            module.eval()
        with _blaming_torch("export"):
            return torch.export.export(module, () if keywords else positional, keywords, dynamic_shapes=dynamic_shapes)
    finally:
        for part in training:
            part.training = True


def save(program: Any, file: IO[bytes]) -> None:
    """Without the example inputs, and with dicts for named tuples: torch cannot save every type among those."""
    import torch

    program, call = copy.copy(program), program.module_call_graph[0]
    specs = {side: _plain(getattr(call.signature, side)) for side in ("in_spec", "out_spec")}
    program._module_call_graph = [dataclasses.replace(call, signature=dataclasses.replace(call.signature, **specs))]
    program._example_inputs = None
    with _blaming_torch("save"):
        torch.export.save(program, file)


def _plain(tree: Any) -> Any:
    """Each container that has names for its parts becomes a dict, and any other a list."""
    from torch.utils import _pytree

    if tree.is_leaf():
        return tree
    children = list(map(_plain, tree.children() if hasattr(tree, "children") else tree.children_specs))  # Up to 2.9.
    keys = getattr(tree.context, "_fields", tree.context)
    keys = keys[0] if isinstance(keys, list) and keys and isinstance(keys[0], list) else keys
    if (
        isinstance(keys, list | tuple)
        and len(keys) == len(children)
        and all(isinstance(key, str | int) for key in keys)
    ):
        return _pytree.TreeSpec(dict, list(keys), children)
    return _pytree.TreeSpec(tuple, None, children)


@contextlib.contextmanager
def _blaming_torch(action: str) -> Iterator[None]:
    import torch

    if torch.__version__ < _OLDEST_TORCH:
        raise NnportError(f"This needs torch {'.'.join(map(str, _OLDEST_TORCH))} or later, not {torch.__version__}.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)  # torch's own use of what it deprecates.
            yield
    except Exception as failure:  # It runs the model's code, which raises every kind.
        reason = " ".join(str(failure).split())[:600]
        raise NnportError(f"torch.export cannot {action} the model: {type(failure).__name__}: {reason}") from failure

"""A Hugging Face folder. transformers builds the model from its own code, and torch exports that."""

import functools
import importlib.util
import json
import tempfile
from pathlib import Path
from typing import Any

from nnport.errors import NnportError
from nnport.frontends.files import lies_beside
from nnport.frontends.pytorch import decoding, exporting, parser
from nnport.frontends.pytorch.program import Program
from nnport.ir import Shape, UGraph, formulas

_WEIGHTS, _INDEX = "model.safetensors", "model.safetensors.index.json"


def read_folder(folder: Path) -> UGraph:
    files = [*_weight_files(folder), *folder.glob("*config.json")]
    program, shapes = _exported(folder, tuple([(file.resolve(), file.stat().st_mtime_ns) for file in files]))
    graph = parser.parse(program, folder.resolve().name)
    for tensor in graph.plain_inputs:
        tensor.shape = shapes[tensor.name]
    graph.files = files
    return graph


def load(folder: Path) -> Any:
    """The model as a `pretrained.Task`, unless loading it would open a pickle, or go beyond the folder."""
    settings = _json(folder / "config.json")
    if not isinstance(settings.get("model_type"), str):
        raise NnportError("its config.json names no model_type, so it is not a model of transformers.")
    if (folder / "adapter_config.json").exists():
        raise NnportError("it holds an adapter for another model. Merge the two, as PEFT's merge_and_unload does.")
    if settings.get("quantization_config"):
        raise NnportError("its weights are packed for a quantization library. Convert the float model with --quantize.")
    _weight_files(folder)
    if not all(map(importlib.util.find_spec, ("torch", "transformers"))):
        raise NnportError(
            "reading a Hugging Face folder needs torch and transformers: pip install 'nnport[transformers]'."
        )
    from nnport.frontends.pytorch import pretrained

    with pretrained.offline():
        return pretrained.load(folder, settings)


def _json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as failure:
        raise NnportError(f"{path.name} is not a JSON object: {failure}") from None


def _weight_files(folder: Path) -> list[Path]:
    """transformers would open whatever file the configuration or the index names, a pickle too."""
    name = _json(folder / "config.json").get("transformers_weights") or (
        _WEIGHTS if (folder / _WEIGHTS).exists() else _INDEX
    )
    if name == _INDEX and not (folder / name).exists():
        raise NnportError(
            f"it has no {_WEIGHTS}. nnport opens no other weights: pytorch_model.bin is a pickle, which can run code.",
            "Download the safetensors weights, or if you trust these, load the model and call save_pretrained.",
        )
    shards = _json(folder / _INDEX).get("weight_map") if name == _INDEX else None
    names = sorted(set(map(str, shards.values()))) if isinstance(shards, dict) else [str(name)]
    for each in names:
        if not each.endswith(".safetensors") or not lies_beside(folder / "config.json", each):
            raise NnportError(f"its weights are said to be in {each!r}, which is no safetensors file of this folder.")
    return [folder / each for each in names]


@functools.lru_cache(maxsize=1)
def _exported(folder: Path, versions: object) -> tuple[Program, dict[str, Shape]]:
    """Also the inputs' shapes, with the usual names. An export is slow, and verifying reads the source again."""
    task = load(folder)
    from nnport.frontends.pytorch import pretrained

    with pretrained.offline():
        exported = exporting.export(task, (task.examples(),), (task.dynamic_shapes(),))
    # The weights stay mapped after the folder is gone.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        with (path := Path(temporary, "model.pt2")).open("wb") as file:
            exporting.save(exported, file)
        program = decoding.read_file(path)
    for value, name in zip(program.graph.inputs, task.shapes):
        value.name = name
    # The mask covers the cache and the new tokens, and what torch concluded from that need not be said.
    spanning = [x.layout.dims[1] for x in program.graph.inputs if task.shapes[x.name][1] == pretrained.TOTAL]
    program.conditions = [each for each in program.conditions if not set(spanning) & set(formulas.names_in(each))]
    return program, task.shapes

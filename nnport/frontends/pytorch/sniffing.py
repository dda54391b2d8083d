"""Which of PyTorch's many kinds of file one is. Only an exported program holds a graph that is data."""

import io
from pathlib import Path

from nnport.errors import NnportError
from nnport.frontends.files import head_of

PROGRAM, _TORCHSCRIPT, _PICKLE, _SAFETENSORS = "program", "TorchScript", "pickle", "safetensors"
_ZIP = b"PK\x03\x04"
_LEGACY_MAGIC = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"  # The number that torch.save pickled first, before it wrote zips.
_EXPORT = '  torch.export.save(torch.export.export(model.eval(), (example_input,)), "model.pt2")'
_ADVICE = {
    _TORCHSCRIPT: [
        "it is a TorchScript archive, which is code for PyTorch to run. Export the module that it was made from:",
        _EXPORT,
        "If you have only this file, and trust it:",
        "  from torch._export.converter import TS2EPConverter",
        '  torch.export.save(TS2EPConverter(torch.jit.load({name!r}), (example_input,)).convert(), "model.pt2")',
    ],
    _PICKLE: [
        "it is a state dict or a checkpoint from torch.save: weights, without a graph. With the model's code at hand:",
        "  model.load_state_dict(torch.load({name!r}, weights_only=True))",
        _EXPORT,
    ],
    _SAFETENSORS: [
        "it is a safetensors file: weights, without a graph.",
        "Give the Hugging Face folder that holds it and config.json. Or, with the model's code at hand:",
        "  model.load_state_dict(safetensors.torch.load_file({name!r}))",
        _EXPORT,
    ],
}


def kind_of(source: Path | bytes) -> str | None:
    head = head_of(source)
    if head.startswith(_ZIP):
        return _kind_of_zip(source)
    if head[:1] == b"\x80" and _LEGACY_MAGIC in head[:32]:
        return _PICKLE
    return _SAFETENSORS if head[8:10] == b'{"' and head[4:8] == bytes(4) else None


def _kind_of_zip(source: Path | bytes) -> str | None:
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
            names = {name.rpartition("/")[2] for name in archive.namelist()}
    except (RuntimeError, ValueError, zipfile.BadZipFile):
        return None
    if names & {"archive_format", "serialized_exported_program.json"}:
        return PROGRAM
    return _TORCHSCRIPT if "constants.pkl" in names else _PICKLE if "data.pkl" in names else None


def refuse_without_graph(path: Path) -> None:
    if advice := _ADVICE.get(kind_of(path) or PROGRAM):
        raise NnportError(*[line.format(name=path.name) for line in advice])

"""The zip archive that `torch.export.save` writes. Its pickles are never opened."""

import io
import json
import struct
import zipfile
import zlib
from typing import Any, NamedTuple

from nnport.errors import NnportError
from nnport.ir import MappedFile

SCHEMA_VERSION = 8  # The major one. A minor version only adds.
_MOST_INFLATION = 1000
_LOCAL_HEADER = struct.Struct("<26xHH")  # The lengths of the name and of the extra field, which come before the data.
_SAVE_AGAIN = "Export and save it again with torch 2.9 or later."


class Storage(NamedTuple):
    """The bytes of which one or more tensors are views."""

    file: MappedFile
    start: int
    length: int


class Archive:
    def __init__(self, file: MappedFile) -> None:
        self._file = file
        self._zip = _opened(file)
        self._entries = {entry.filename: entry for entry in self._zip.infolist()}
        self._storages: dict[str, Storage] = {}
        marker = next((name for name in self._entries if name.rpartition("/")[2] == "archive_format"), "")
        self._root = marker.removesuffix("archive_format")

    def program(self, signature: str | None) -> tuple[dict[str, Any], dict[str, Any]]:
        """An exported program, and the description of each stored tensor by its name."""
        if "serialized_exported_program.json" in self._entries:
            self._refuse_pickled(self._json("serialized_exported_program.json"))
        name = self._chosen(signature)
        program = self._json(f"models/{name}.json")
        if program["schema_version"]["major"] > SCHEMA_VERSION:
            raise NnportError(f"{_written_by(program)}, which is too new: nnport reads version {SCHEMA_VERSION}.")
        if program["schema_version"]["major"] < SCHEMA_VERSION:
            raise NnportError(f"{_written_by(program)}, which is too old: nnport reads version {SCHEMA_VERSION}.")
        if f"{self._root}data/weights/{name}.pt" in self._entries:
            self._refuse_pickled(program)
        if f"{self._root}byteorder" in self._entries and self._read("byteorder") != b"little":
            raise NnportError("it was saved on a big-endian machine. Save it again on a little-endian one.")
        tensors = {}
        for kind in ("weights", "constants"):
            for key, payload in self._json(f"data/{kind}/{name}_{kind}_config.json")["config"].items():
                tensors[key] = payload | {"path_name": f"data/{kind}/{payload['path_name']}"}
        return program, tensors

    def storage(self, name: str) -> Storage:
        if name not in self._storages:
            entry = self._entry(name)
            if entry.compress_type == zipfile.ZIP_STORED:
                lengths = _LOCAL_HEADER.unpack_from(self._file.data, entry.header_offset)
                self._file.release()  # The system maps the pages around each header too.
                place = self._file, entry.header_offset + _LOCAL_HEADER.size + sum(lengths)
            else:
                place = MappedFile(self._read(name)), 0
            self._storages[name] = Storage(*place, entry.file_size)
        return self._storages[name]

    def _chosen(self, signature: str | None) -> str:
        folder = f"{self._root}models/"
        names = [n[len(folder) : -len(".json")] for n in self._entries if n.startswith(folder) and n.endswith(".json")]
        if not names and any(name.startswith(f"{self._root}data/aotinductor/") for name in self._entries):
            raise NnportError(
                "it holds machine code from AOTInductor, and no graph.",
                'Save the program before it is compiled: torch.export.save(program, "model.pt2")',
            )
        if not names:
            raise NnportError("it is a zip archive, but not one that torch.export.save wrote.")
        if signature is None and len(names) == 1:
            return names[0]
        if signature not in names:
            raise NnportError(f"it holds the programs {', '.join(map(repr, names))}. Choose one with --signature.")
        return signature

    def _refuse_pickled(self, program: dict[str, Any]) -> None:
        raise NnportError(f"{_written_by(program)}, which is too old: its weights are a pickle.", _SAVE_AGAIN)

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if (entry := self._entries.get(self._root + name)) is None:
            raise NnportError(f"the archive is damaged: it lacks {name}.")
        return entry

    def _read(self, name: str) -> bytes:
        entry = self._entry(name)
        if entry.file_size > max(_MOST_INFLATION * len(self._file.data), 1 << 20):
            raise NnportError(f"{name} would unpack to {entry.file_size:,} bytes, which is too many for the archive.")
        try:
            with self._zip.open(entry) as member:
                return member.read(entry.file_size)
        except (EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as failure:
            raise NnportError(f"the archive is damaged: {failure}") from None

    def _json(self, name: str) -> Any:
        return json.loads(self._read(name), object_hook=_without_traces)


def _opened(file: MappedFile) -> zipfile.ZipFile:
    try:
        return zipfile.ZipFile(io.BytesIO(file.data) if isinstance(file.data, bytes) else _Seekable(file.data))
    except (OSError, RuntimeError, ValueError, zipfile.BadZipFile):
        raise NnportError("it is not a whole zip archive, as torch.export.save writes. It may be truncated.") from None


class _Seekable:
    """Before Python 3.13, a mapped file does not say that it is."""

    def __init__(self, data: Any) -> None:
        self.read, self.seek, self.tell = data.read, data.seek, data.tell

    def seekable(self) -> bool:
        return True


def _without_traces(fields: dict[str, Any]) -> dict[str, Any]:
    """The nodes' stack traces are most of the text."""
    fields.pop("stack_trace", None)
    fields.pop("from_node", None)
    return fields


def _written_by(program: dict[str, Any]) -> str:
    version = program["schema_version"]
    return f"torch {program.get('torch_version', '2')} saved it in schema version {version['major']}.{version['minor']}"

"""Generated C, compiled with the system's compiler."""

import ctypes
import os
import shlex
import shutil
import tempfile
from pathlib import Path
from typing import Any

from nnport.errors import NnportError
from nnport.formats import c_header
from nnport.runtimes.runtime import Feed, Interface, Port, Runtime, real, stored

_ALIGNMENT = 16
_ERRORS = {1: "an index is out of range", 2: "an integer is divided by zero"}
_Listener = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)


class _Tensor(ctypes.Structure):
    _fields_ = (
        *(("name", ctypes.c_char_p), ("dtype", ctypes.c_char_p)),
        *(("offset", ctypes.c_size_t), ("bytes", ctypes.c_size_t)),
        *(("rank", ctypes.c_int), ("shape", ctypes.POINTER(ctypes.c_int32))),
        *(("scale", ctypes.c_float), ("zero_point", ctypes.c_int32)),
    )

    def port(self) -> Port:
        import numpy as np

        shape = tuple(self.shape[: self.rank]) if self.rank else ()
        return Port((self.name.decode(errors="replace"),), np.dtype(self.dtype.decode()), shape)


def _compiler() -> list[str]:
    return shlex.split(os.environ.get("CC") or "cc")


class CompiledC(Runtime):
    """Its inner tensors are given and taken as the numbers that they stand for, as a source has them."""

    title = "the C compiler"

    @classmethod
    def is_installed(cls) -> bool:
        return shutil.which(_compiler()[0]) is not None

    @classmethod
    def require(cls, purpose: str = "Verifying") -> None:
        if not cls.is_installed():
            raise NnportError(
                f"{purpose} C needs a compiler, and there is no {_compiler()[0]}. Install one, or set CC."
            )

    def load(self, path: Path) -> None:
        import numpy as np

        prefix = c_header.prefix_for(path)
        self._library = library = _compiled(path.absolute(), prefix, "-O0" if self.job.other_kernels else "-O2")
        size, *counts = (ctypes.c_size_t * 4).in_dll(library, "nnport_sizes")
        self._inputs, self._outputs, self._inner = (
            {each.port().names[0]: each for each in (_Tensor * count).in_dll(library, f"{prefix}_{role}")}
            for role, count in zip(("inputs", "outputs", "inner"), counts)
        )
        memory = np.full(size + _ALIGNMENT, 0xA5, np.uint8)
        self._arena = memory[-memory.ctypes.data % _ALIGNMENT :]
        self._address, self._run = ctypes.c_void_p(self._arena.ctypes.data), library[f"{prefix}_run"]
        library[f"{prefix}_init"](self._address)

    def run(self, feed: Feed) -> Feed:
        import numpy as np

        for name, tensor in self._inputs.items():
            if (view := self._view(tensor)).shape != feed[name].shape:
                raise ValueError(f"its input {name!r} is {list(view.shape)}, not {list(feed[name].shape)}")
            np.copyto(view, feed[name], casting="no")
        fed = {name: _stored(feed[name], self._inner[name]) for name in feed.keys() & self._inner.keys()}
        seen = {name: bytearray(self._inner[name].bytes) for name in self.job.outputs if name in self._inner}

        def listen(tensor: int, data: int, start: int, size: int) -> None:
            name = _Tensor.from_address(tensor).name.decode(errors="replace")
            if name in seen:
                seen[name][start : start + size] = ctypes.string_at(data, size)
            if name in fed:
                ctypes.memmove(data, fed[name][start : start + size], size)

        listener = _Listener(listen) if fed or seen else _Listener()
        ctypes.c_void_p.in_dll(self._library, "nnport_listener").value = ctypes.cast(listener, ctypes.c_void_p).value
        if status := self._run(self._address):
            raise RuntimeError(_ERRORS.get(status, f"the run returned {status}"))
        outputs = {name: self._view(tensor).copy() for name, tensor in self._outputs.items()}
        return outputs | {name: _real(data, self._inner[name]) for name, data in seen.items()}

    def _view(self, tensor: _Tensor) -> Any:
        _, dtype, shape = tensor.port()
        return self._arena[tensor.offset : tensor.offset + tensor.bytes].view(dtype).reshape(shape)

    def interface(self) -> Interface:
        inputs, outputs = ([each.port() for each in side.values()] for side in (self._inputs, self._outputs))
        # Integers without a scale may be the fixed point inside a layer, which stands for nothing in the source.
        inner = [name for name, each in self._inner.items() if each.scale or each.port().dtype.kind == "f"]
        return Interface(inputs, outputs, inner=inner)


def _compiled(path: Path, prefix: str, level: str) -> ctypes.CDLL:
    import subprocess

    macros = (
        f'HEADER="{c_header.header_of(path).name}"',
        f"LOWER={prefix}",
        f"UPPER={prefix.upper()}",
        f"{prefix.upper()}_TRACE",
    )
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        library, probe = Path(folder, "model.so"), Path(__file__).with_name("c_probe.c")
        flags = ["-std=c99", level, "-shared", "-fPIC", "-iquote", str(path.parent), *[f"-D{each}" for each in macros]]
        built = subprocess.run(
            [*_compiler(), *flags, path, probe, "-o", library, "-lm"], capture_output=True, text=True, errors="replace"
        )
        if built.returncode:
            raise RuntimeError(next((line for line in built.stderr.splitlines() if "error" in line), built.stderr))
        return ctypes.CDLL(str(library))


def _real(data: bytearray, tensor: _Tensor) -> Any:
    import numpy as np

    _, dtype, shape = tensor.port()
    return real(np.frombuffer(data, dtype).reshape(shape or ()), tensor.scale, tensor.zero_point)


def _stored(value: Any, tensor: _Tensor) -> bytes:
    return bytes(stored(value, tensor.scale, tensor.zero_point, tensor.port().dtype).tobytes())

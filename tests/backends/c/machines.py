"""Running a model.c as a program: under the sanitizers, on an emulated Cortex-M4, and its source in TFLite Micro."""

import importlib.util
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

MAIN = Path(__file__).with_name("main.c")
STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]
# The address sanitizer reserves terabytes of addresses, which `ulimit -v` forbids.
_ADDRESS = ["-fsanitize=address"] * (resource.getrlimit(resource.RLIMIT_AS)[0] == resource.RLIM_INFINITY)
SANITIZED = ["cc", "-O1", *_ADDRESS, "-fsanitize=undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
CORTEX_M4 = ["arm-none-eabi-gcc", "-O3", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"]
WITHOUT_DSP = "-U__ARM_FEATURE_DSP"
_LINKING = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0,-Tdata=0x20000000"]
_EMULATOR = ["qemu-system-arm", "-machine", "mps2-an386", "-icount", "0", "-semihosting", "-nodefaults", "-nographic"]
_IN_MICRO = """
import sys, numpy
from tflite_micro.python.tflite_micro.runtime import Interpreter
micro, feeds, results = Interpreter.from_file(sys.argv[1], arena_size=1 << 22), numpy.load(sys.argv[2]), []
for feed in zip(*feeds.values()):
    for index, value in enumerate(feed):
        micro.set_input(value, index)
    micro.invoke()
    results.append(micro.get_output(0).copy())
numpy.savez(sys.argv[2], numpy.array(results))
"""

HAS_THE_BOARD = all(map(shutil.which, (CORTEX_M4[0], _EMULATOR[0])))
needs_the_board = pytest.mark.skipif(not HAS_THE_BOARD, reason="it needs Arm's GCC and QEMU, which .ci/run installs")
needs_tflite_micro = pytest.mark.skipif(
    not importlib.util.find_spec("tflite_micro"), reason="its wheel is for Python 3.11 on x86 Linux"
)


class Run(NamedTuple):
    status: int
    outputs: bytes  # Those of each feed in turn.
    printed: str


def command(*words, cwd):
    done = subprocess.run(words, cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=600)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_bytes(results):
    return b"".join(np.asarray(value).tobytes() for values in results for value in values)


def _run(program, folder, feeds):
    (folder / "inputs.bin").write_bytes(b"".join(b"+" + as_bytes([feed]) for feed in feeds))
    done = subprocess.run(program, cwd=folder, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=600)
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    return Run(done.returncode, (folder / "outputs.bin").read_bytes(), done.stdout)


def sanitized(folder, feeds):
    """A feed is a list of arrays."""
    command(*SANITIZED, *STRICT, "-I.", "model.c", MAIN, "-o", "program", "-lm", cwd=folder)
    return _run(["./program"], folder, feeds)


def on_the_board(folder, feeds, *flags):
    command(*CORTEX_M4, *STRICT, *flags, "-c", "model.c", cwd=folder)
    command(*CORTEX_M4, *flags, *_LINKING, "-I.", MAIN, "model.o", "-o", "program.elf", "-lm", cwd=folder)
    return _run([*_EMULATOR, "-kernel", "program.elf"], folder, feeds)


def in_tflite_micro(path, feeds):
    """The first output for each feed. It runs in a process of its own, as its library clashes with TensorFlow's."""
    np.savez(values := path.with_suffix(".npz"), *map(np.array, zip(*feeds)))
    command(sys.executable, "-c", _IN_MICRO, path, values, cwd=path.parent)
    return np.load(values)["arr_0"]

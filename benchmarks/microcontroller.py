"""Convert models to C, run each on an emulated Cortex-M4, and print a Markdown table of what it takes.

    python -m benchmarks.microcontroller MODEL... [--layers]

Needs Debian's gcc-arm-none-eabi, libnewlib-arm-none-eabi and qemu-system-arm.
"""

import argparse
import logging
import tempfile
from pathlib import Path

import numpy as np

import nnport
from tests.backends.c.machines import WITHOUT_DSP, command, on_the_board

HEADINGS = ["Model", "Arena", "Stack", "Constants", "Code", "Instructions", "Without DSP"]


def noise(port):
    random, dtype = np.random.default_rng(0), np.dtype(port.dtype)
    if dtype.kind == "f":
        return random.uniform(0, 1, port.shape).astype(dtype)
    return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, port.shape, dtype, endpoint=True)


def row(model, folder, done, feeds):
    portable = on_the_board(folder, feeds, WITHOUT_DSP).printed.split()[0]
    instructions, stack = on_the_board(folder, feeds).printed.split()
    sections = [line.split() for line in command("arm-none-eabi-size", "-A", "model.o", cwd=folder).splitlines()]
    code = sum(int(fields[1]) for fields in sections if fields[:1] == [".text"])
    figures = done.footprint.arena_bytes, stack, done.footprint.constant_bytes, code, instructions, portable
    return [model.stem, *[f"{int(each):,}" for each in figures]]


def layer_rows(folder, feeds):
    """A layer's count includes about 40 instructions of tracing for each of its rows."""
    fast, portable = (
        [line.split(" ", 1) for line in on_the_board(folder, feeds, "-DMODEL_TRACE", *flags).printed.splitlines()[1:]]
        for flags in ([], [WITHOUT_DSP])
    )
    for (instructions, name), (without, _) in zip(fast, portable):
        yield [f"- {name[:40]}", *[""] * 4, f"{int(instructions):,}", f"{int(without):,}"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--layers", action="store_true", help="also count each layer's instructions")
    options = parser.parse_args()
    logging.getLogger("nnport").setLevel(logging.ERROR)
    print("|", " | ".join(HEADINGS), "|\n|---|" + "--:|" * (len(HEADINGS) - 1))
    for model in options.models:
        with tempfile.TemporaryDirectory() as temporary:
            done = nnport.convert(model, (folder := Path(temporary)) / "model.c")
            feeds = [list(map(noise, done.inputs))]
            for cells in (row(model, folder, done, feeds), *(layer_rows(folder, feeds) if options.layers else ())):
                print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

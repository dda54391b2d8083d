"""Converting to C, and looking at what was written."""

import re

import nnport
from tests.backends.c.machines import command


def written(source, folder, **options):
    return nnport.convert(source, folder / "model.c", **options)


def arena_bytes(source, folder, **options):
    return written(source, folder, **options).footprint.arena_bytes


def uses_floats(folder):
    """Comments aside, and so the ports' scales too."""
    code = re.sub(r"/\*.*?\*/", "", (folder / "model.c").read_text(), flags=re.DOTALL)
    return bool(re.search(r"\b(float|double)\b|math\.h", code))


def symbols(folder, *flags):
    """Each one's kind, as nm letters it."""
    command("cc", "-O2", "-fno-pic", "-fno-stack-protector", *flags, "-c", "model.c", cwd=folder)
    return {fields[-1]: fields[-2] for fields in map(str.split, command("nm", "model.o", cwd=folder).splitlines())}

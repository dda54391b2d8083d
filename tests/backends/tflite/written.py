"""Looking at a file that nnport wrote."""

import tempfile
from collections import Counter
from pathlib import Path

import nnport
from tests.harness import onnx_model


def written(source, **options):
    """The file's bytes."""
    with tempfile.TemporaryDirectory() as folder:
        source = onnx_model(source) if isinstance(source, str) else source
        return Path(nnport.convert(source, Path(folder, "model.tflite"), **options).files[0]).read_bytes()


def operations(source, **options):
    return list(nnport.parse(written(source, **options)).walk())


def builtins(source, **options):
    return Counter(op.op_type for op in operations(source, **options))

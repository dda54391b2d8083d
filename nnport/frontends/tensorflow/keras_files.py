"""Keras's own formats, which only Keras can turn into a graph.

Keras 3 refuses many of Keras 2's layers, and gives others a new meaning, so a file of Keras 2 goes to tf_keras.
"""

import contextlib
import importlib
import io
import json
import os
import tempfile
import zipfile
from pathlib import Path
from typing import Any

from nnport.errors import NnportError
from nnport.frontends.tensorflow.keras_safety import refuse_unsafe
from nnport.frontends.tensorflow.saved_model import read_saved_model
from nnport.ir import UGraph


def read_keras(path: Path, name: str) -> UGraph:
    """The graph of the model's export as a SavedModel."""
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")  # It announces itself at any log level, and nothing is run.
    # The weights stay mapped after the folder is gone.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, contextlib.redirect_stdout(io.StringIO()):
        try:
            _export(load_model(path), folder)
        except _NotInstalled:
            raise NnportError(
                "reading a Keras file needs TensorFlow and tf_keras: pip install 'nnport[tensorflow]'. "
                "Or call model.export('folder') where the model was trained, and convert that folder."
            ) from None
        except Exception as failure:  # Keras raises every kind.
            reason = " ".join(str(failure).split())[:400]
            raise NnportError(
                f"Keras cannot load and export this model in safe mode: {reason}",
                "Call model.export('folder') where the model's own code is at hand, and convert that folder.",
            ) from None
        graph = read_saved_model(Path(folder), None)
    graph.name = name
    return graph


class _NotInstalled(ImportError):
    pass


def _require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as failure:
        raise _NotInstalled(str(failure)) from None


def load_model(path: Path) -> Any:
    """The model, unless loading it would run what the file holds."""
    _require("tensorflow")
    keras, config = _require("keras"), _keras_2_config(path)
    if config is not None:
        refuse_unsafe(json.loads(config))
        keras = _require("tf_keras")
    return keras.saving.load_model(str(path.absolute()), compile=False, safe_mode=True)


def _keras_2_config(path: Path) -> str | bytes | None:
    """The model's configuration, if an earlier Keras than 3 wrote the file."""
    if path.suffix == ".keras" and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            version, config = json.loads(archive.read("metadata.json"))["keras_version"], archive.read("config.json")
    elif (h5py := _require("h5py")).is_hdf5(path):
        with h5py.File(path) as file:
            version, config = file.attrs.get("keras_version", ""), file.attrs.get("model_config")
    else:
        return None
    return config if version[:2] in ("1.", "2.", b"1.", b"2.") else None


def input_names(model: Any) -> list[str]:
    return list(model.input_names) if _is_keras_2(model) else [each.name for each in model.inputs]


def _is_keras_2(model: Any) -> bool:
    return type(model).__module__.startswith("tf_keras.")


def _export(model: Any, folder: str) -> None:
    """An export does not say that it is not training, so augmentation layers would stay random."""
    if _is_keras_2(model):
        _export_keras_2(model, folder)
        return
    call = type(model).__call__

    def inference(self: Any, *inputs: Any) -> Any:
        return call(self, *inputs, training=False)

    model.__class__ = type(type(model).__name__, (type(model),), {"__call__": inference})
    model.export(folder, format="tf_saved_model", verbose=False)


def _export_keras_2(model: Any, folder: str) -> None:
    import tensorflow as tf
    import tf_keras

    if not model.inputs:
        raise NnportError("the file does not say what shape its input has")
    specs = [tf.TensorSpec(each.shape, each.dtype, name) for each, name in zip(model.inputs, input_names(model))]
    archive = tf_keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serve", lambda inputs: model(tf.nest.pack_sequence_as(model.input, inputs), training=False), [specs]
    )
    archive.write_out(folder)

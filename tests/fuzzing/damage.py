"""Damaging a model's file: its bytes, its words, or one field of its structure, which gets past the first checks."""

import contextlib
import functools
import io
import json
import pickle
import re
import shutil
import zipfile
from xml.etree import ElementTree

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as tflite
from google.protobuf.message import Message
from tensorflow.core.framework.graph_pb2 import GraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from nnport.ir.stored import restore

NUMBERS = [0, 1, 2, 3, 4, 5, 7, 9, -1, -2, -5, 100, 255, 65536, 10**6, 2**31 - 1, -(2**31), 2**40, 2**63 - 1]
FLOATS = [0.0, -1.0, 0.5, 1e-40, 1e30, float("inf"), float("nan")]


def damaged_copy(model, folder, random):
    """A model may be a folder; then one of its files is damaged."""
    copy = folder / model.name
    (shutil.copytree if model.is_dir() else shutil.copyfile)(model, copy)
    files = [copy / "saved_model.pb"] * 2 + sorted(copy.glob("variables/*")) if model.is_dir() else [copy]
    if model.suffix == ".xml":
        files = [copy] * 9 + [shutil.copyfile(model.with_suffix(".bin"), copy.with_suffix(".bin"))]
    file = random.choice(files)
    by_structure = BY_STRUCTURE.get(file.name) or BY_STRUCTURE.get(file.suffix)
    damage = by_structure if by_structure and random.random() < 0.75 else _bytes
    file.write_bytes(damage(file.read_bytes(), random))
    return copy


def _bytes(data, random):
    data = bytearray(data)
    for _ in range(random.randint(1, 3)):
        at, other = random.randrange(len(data) + 1), random.randrange(len(data) + 1)
        number = (random.choice(NUMBERS) % 2**32).to_bytes(4, "little")
        length, put = random.choice(
            [(1, random.randbytes(1))] * 4
            + [(4, number)] * 3
            + [(0, data[other : other + 40]), (9, b""), (1 << 30, b"")]
        )
        data[at : at + length] = put
    return bytes(data)


def _words(data, random):
    words = re.split(rb"(\w+)", data)
    for _ in range(random.randint(1, 3)):
        numbers = str(random.choice(NUMBERS + FLOATS)).encode()
        words[random.randrange(len(words))] = random.choice([b"", numbers, random.choice(words), b"[" * 5000])
    return b"".join(words)


def _places(value):
    """Each key or field of everything in a structure, as a getter's name or an index, with what holds it."""
    if isinstance(value, Message):
        keys = [field.name for field, _ in value.ListFields()]
    elif hasattr(value, "keys"):
        keys = sorted(value.keys())
    elif isinstance(value, str | bytes) or np.isscalar(value):
        keys = []
    else:
        keys = list(vars(value)) if hasattr(value, "Pack") else range(min(len(value or ()), 200))
    for key in keys:
        yield value, key
        if not isinstance(inner := _get(value, key), np.ndarray):
            yield from _places(inner)
        else:
            yield from ((inner, index) for index in range(min(inner.size, 6)))


def _has_fields(holder):
    return isinstance(holder, Message) or hasattr(holder, "Pack")


def _get(holder, key):
    return getattr(holder, key) if _has_fields(holder) else holder[key]


def _change_fields(root, random):
    places = list(_places(root))
    values = [_get(*place) for place in places]
    for _ in range(random.randint(1, 3)):
        (holder, key), old = places[at := random.randrange(len(places))], values[at]
        other = random.choice([value for value in values if type(value) is type(old)])
        choices = FLOATS if isinstance(old, float | np.floating) else NUMBERS
        new = random.choice([other, random.choice(choices)]) if np.isscalar(old) else other
        if isinstance(old, str | bytes):
            new = random.choice(
                [other, other, old[:-1], old[:0], old * 2, _bytes(old, random) if type(old) is bytes else old]
            )
        with contextlib.suppress(AttributeError, LookupError, OverflowError, TypeError, ValueError):  # It does not fit.
            if random.random() < 0.25 or (isinstance(holder, Message) and not np.isscalar(old)):
                holder.ClearField(key) if isinstance(holder, Message) else holder.pop(key)
            else:
                setattr(holder, key, new) if _has_fields(holder) else holder.__setitem__(key, new)


def _proto(kind, data, random):
    message = kind.FromString(data)
    _change_fields(message, random)
    return message.SerializeToString()


def _flatbuffer(data, random):
    model, builder = tflite.ModelT.InitFromPackedBuf(bytearray(data)), flatbuffers.Builder()
    _change_fields(model, random)
    try:
        builder.Finish(model.Pack(builder), b"TFL3")
    except (AssertionError, AttributeError, OverflowError, RecursionError, TypeError, ValueError):
        return _bytes(data, random)
    return bytes(builder.Output())


def _layers(data, random):
    net = ElementTree.fromstring(data)
    places = [(element, name) for element in net.iter() for name in element.attrib]
    for element, name in random.sample(places, random.randint(1, 3)):
        others = [other.get(name) for other, key in places if key == name and key in other.attrib]
        items = element.get(name).split(",")
        items[random.randrange(len(items))] = str(random.choice(NUMBERS + FLOATS))
        element.set(name, random.choice([random.choice(others), ",".join(items), ",".join(items[1:])]))
        if random.random() < 0.1:
            del element.attrib[name]
    return ElementTree.tostring(net)


class _Stored:
    """Pickles as a graph with this data does."""

    def __init__(self, data):
        self.data = data

    def __reduce__(self):
        return restore, (self.data,)


def _program(data, random):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(damaged := io.BytesIO(), "w") as new:
        ending = random.choice(["model.json"] * 5 + ["weights_config.json"])
        for name in old.namelist():
            content = old.read(name)
            if name.endswith(ending):
                _change_fields(fields := json.loads(content), random)
                with contextlib.suppress(ValueError):  # A part has come to hold itself.
                    content = json.dumps(fields)
            new.writestr(name, content)
    return damaged.getvalue()


def _stored_graph(data, random):
    class Opener(pickle.Unpickler):
        def find_class(self, module, name):
            return _Stored

    def changed(value):
        """Tuples cannot be changed in place, so this rebuilds one path down the data."""
        if not value or not isinstance(value, dict | list | tuple) or random.random() < 0.1:
            return random.choice([*NUMBERS, *FLOATS, None, "", "Conv", b"", (), [], {}, (value,), value])
        copy = dict(value) if isinstance(value, dict) else list(value)
        key = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        if random.random() < 0.05:
            del copy[key]
        else:
            copy[key] = changed(copy[key])
        return type(value)(copy)

    return pickle.dumps(_Stored(changed(Opener(io.BytesIO(data)).load().data)))


BY_STRUCTURE = {
    "saved_model.pb": functools.partial(_proto, SavedModel),
    ".pb": functools.partial(_proto, GraphDef),
    ".onnx": functools.partial(_proto, onnx.ModelProto),
    ".tflite": _flatbuffer,
    ".xml": _layers,
    ".pt2": _program,
    ".pkl": _stored_graph,
    **dict.fromkeys([".pbtxt", ".onnxtxt", ".txt"], _words),
}

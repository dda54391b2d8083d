"""The declared schema, beside the classes that LiteRT generates from the real one."""

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from nnport.formats.flatbuffer import SCALARS
from nnport.formats.tflite_operators import ENUMS
from nnport.formats.tflite_schema import OPERATORS, SCHEMA, UNIONS


def camel(name):
    first, *others = name.split("_")
    return first + "".join(map(str.title, others))


def words(enum):
    return [name for name in vars(enum) if not name.startswith("_")]


def example(kind, slot):
    """A value that tells each field from its neighbours, and each width from the others."""
    if kind == "string":
        return f"text {slot}"
    if kind.endswith("*"):
        return [example(kind[:-1], slot), example(kind[:-1], slot + 1)]
    if kind in ("bool", "float32"):
        return slot % 2 == 0 if kind == "bool" else slot + 0.5
    return int(np.iinfo(kind).min + 1 + slot if kind.startswith("int") else np.iinfo(kind).max - slot)


def packed(table):
    builder = flatbuffers.Builder()
    builder.Finish(table.Pack(builder))
    return bytes(builder.Output())


def test_tables_read_what_litert_writes():
    for name in SCHEMA.tables:
        fields = {k: f for k, f in SCHEMA.fields(name).items() if f.kind.rstrip("*") in (*SCALARS, "string")}
        theirs = getattr(litert, f"{name}T")()
        defaults = {key: field.default for key, field in fields.items() if field.kind in SCALARS}
        assert defaults == {key: getattr(theirs, camel(key)) for key in defaults}, name
        values = {key: example(field.kind, field.slot) for key, field in fields.items()}
        for key, value in values.items():
            setattr(theirs, camel(key), value)
        ours = SCHEMA.root(name, packed(theirs))
        assert {key: np.asarray(getattr(ours, key)).tolist() for key in values} == values, name


def test_operators_and_their_options_have_litert_s_numbers():
    assert words(litert.BuiltinOperator)[: len(OPERATORS)] == OPERATORS
    for union, names in zip((litert.BuiltinOptions, litert.BuiltinOptions2), UNIONS.values()):
        assert words(union)[1 : len(names) + 1] == [f"{name}Options" for name in names]


@pytest.mark.parametrize(
    ("field", "enum"),
    [
        ("combiner", "CombinerType"),
        ("fused_activation_function", "ActivationFunctionType"),
        ("kernel_type", "LSTMKernelType"),
        ("mode", "MirrorPadMode"),
        ("padding", "Padding"),
        ("reduce_function", "ReduceWindowFunction"),
        ("weights_format", "FullyConnectedOptionsWeightsFormat"),
    ],
)
def test_enums_have_litert_s_numbers(field, enum):
    assert list(ENUMS[field]) == words(getattr(litert, enum))

"""Reading a file: its interface, what else it may hold, and what is refused."""

import io
import zipfile

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

import nnport
from tests.frontends.tflite.building import Model, Tensor, const, options, result, single, symmetric
from tests.harness import check, floats

X = floats(2, 4)


def dense(x=X):
    return single("FULLY_CONNECTED", [x, const(floats(3, 4)), const(floats(3))], options("FullyConnected"))


def test_shape_signature_gives_dynamic_dimensions():
    graph = dense(Tensor(X, stored={"shapeSignature": [-1, 4]})).check([X], [floats(5, 4)])
    assert [isinstance(dim, int) for dim in graph.inputs[0].shape] == [False, True]


@pytest.mark.parametrize("unset", ["builtinCode", "deprecatedBuiltinCode"])
def test_either_opcode_field_is_enough(unset):
    model = Model()
    scales = model.main.op("DEQUANTIZE", [symmetric(const(floats(4)))], outputs=result(shape=(4,)))
    model.main.finish(model.main.op("MUL", [X, scales], options("Mul")))
    for code in model.root.operatorCodes:
        setattr(code, unset, 0)
    model.check()


def test_custom_operator_with_the_name_of_a_builtin_is_not_that_builtin():
    model = single("Secret", [X])
    model.root.operatorCodes[0].customCode = "COS"
    model.check_refused("CUSTOM_COS")


def test_appended_zip_is_ignored():
    file = io.BytesIO(dense().bytes())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "cat\ndog\nfox\n")
    check(file.getvalue(), [X])


def test_missing_and_repeated_names_become_distinct():
    model = single("SUB", [X, X * 2], options("Sub"))
    wanted = model.run()
    for tensor, name in zip(model.main.stored.tensors, ["x", "x", None]):
        tensor.name = name
    graph = model.check([X, X * 2], want=[wanted])
    assert [tensor.name for tensor in (*graph.inputs, *graph.outputs)] == ["x", "x#1", "#2"]


def test_format_is_told_by_content(tmp_path):
    (path := tmp_path / "model.bin").write_bytes(dense().bytes())
    check(path, [X], want=[dense().run()])


def test_cut_at_an_inner_tensor():
    model = Model()
    model.main.finish(model.main.op("Secret", [model.main.op("COS", [X])], b"x"))
    model.check([X], want=[[np.cos(X)]], outputs=["t0_1"])


def test_unknown_operators_are_listed_in_one_error(tmp_path):
    model = Model()
    x = model.main.input(X)
    for name in ["SignalWindow", "COS", "SKIP_GRAM", "FlexUnheardOf", "SignalWindow"]:
        x = model.main.op(name, [x])
    model.main.finish(x)
    with pytest.raises(nnport.NnportError, match=r"(?s)FlexUnheardOf \(1\).*SKIP_GRAM \(1\).*SignalWindow \(2\)"):
        nnport.convert(model.bytes(), tmp_path / "model.onnx")


def test_edge_tpu_model_is_explained(tmp_path):
    with pytest.raises(nnport.NnportError, match=r"Edge TPU.*before compilation"):
        nnport.convert(single("edgetpu-custom-op", [X], b"code").bytes(), tmp_path / "model.onnx")


def test_buffer_past_the_end_is_refused():
    model = dense()
    model.root.buffers[1] = schema.BufferT(offset=1 << 20, size=48)
    with pytest.raises(nnport.NnportError, match="truncated"):
        nnport.parse(model.bytes())


def test_damage_gives_a_model_or_a_clear_error(tmp_path):
    data, random, refused = dense().bytes(), np.random.default_rng(0), 0
    damaged = [data[:length] for length in range(8, len(data), 16)]
    for place in range(8, len(data), 2):
        damaged.append(data[:place] + random.bytes(1) + data[place + 1 :])
    for each in damaged:
        try:
            nnport.convert(each, tmp_path / "model.onnx")
        except nnport.NnportError:
            refused += 1
    assert 0 < refused < len(damaged)

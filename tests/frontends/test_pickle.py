import os
import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import nnport
from nnport.ir import stored
from tests.commands import EXAMPLE
from tests.harness import check, floats, load, ops, transformed

# The graph of `stateful_loop` in format 1. It must open for ever: never write it anew.
VERSION_1 = Path(__file__).with_name("version_1.pkl")
VERSION_2 = Path(__file__).with_name("version_2.pkl")  # y = 2 * x * gain + 1, where gain is optional and 3.
VERSION_3 = Path(__file__).with_name("version_3.pkl")  # y = x + w, in which each part is described.


def stateful_loop():
    """y = state + 2 * 2 * x, which is also the next state."""
    b = nnport.Builder()
    x, state = b.input("x", "float32", ["batch", None]), b.input("state", "float32", [])
    b.graph.initial_states.append(b.constant(0.5).constant)
    b.graph.metadata["author"] = "us"
    (doubled,) = b.loop(2, True, [x], lambda b, _, going, value: [going, b.Mul(value, 2)])
    y = b.Add(doubled, state)
    return b.finish(y, b.ReduceMax(y, keepdims=0), names=["y", "next_state"])


def test_the_first_format_opens_whole():
    x = np.float32([[1, 2]])
    graph = check(VERSION_1, {"x": x}, {"x": x}, want=[[4 * x + 0.5], [4 * x + 8.5]], pipeline="none")
    assert (graph.metadata["author"], graph.inputs[0].shape[0]) == ("us", "batch")
    assert ops(graph) == ops(stateful_loop())


def test_the_second_format_opens_whole():
    x = np.float32([1, 2])
    feeds = {"x": x}, {"x": x, "gain": np.float32([5])}
    check(VERSION_2, *feeds, want=[[6 * x + 1], [10 * x + 1]], targets=["onnx"])


def test_the_third_format_opens_whole(tmp_path):
    check(VERSION_3, [np.float32([1, 2])], want=[[np.float32([2, 5])]], targets=["onnx"])
    graph = onnx.load(nnport.convert(VERSION_3, tmp_path / "m.onnx").files[0]).graph
    parts = [graph, graph.input[0], graph.initializer[0], graph.node[0], graph.output[0]]
    assert [each.doc_string for each in parts] == ["graph", "x", "w", "add", "y"]
    assert [each.metadata_props[0].value for each in parts] == ["graph", "x", "w", "add", "y"]
    assert graph.input[0].type.tensor_type.shape.dim[0].denotation == "DATA_TIME"


def stored_at(opset, graph, path):
    """The file of a release whose core opset was this one."""
    path.write_bytes(pickle.dumps(Calls(stored.restore, stored.store(graph) | {"opset": opset})))
    return path


def added(graph, op_type, x, shape, dtype=np.float32, **attrs):
    """An operation as it stands, which no builder of today would make."""
    return graph.add(op_type, [x], [nnport.TensorInfo("", np.dtype(dtype), shape)], attrs).output


def test_a_graph_at_an_older_opset_is_upgraded(tmp_path):
    """At opset 11, axes were attributes, and Softmax took all the axes from its own on."""
    b = nnport.Builder()
    x = b.input("x", "float32", [2, 3, 4])

    def body(b, _, going, value):
        return [going, added(b.graph, "Softmax", value, (2, 3, 4), axis=1)]

    (y,) = b.loop(2, True, [x], body)
    y = added(b.graph, "ReduceMax", y, (2, 4), axes=(1,), keepdims=0)
    y = added(b.graph, "Unsqueeze", y, (1, 2, 4), axes=(0,))
    y = added(b.graph, "Cast", y, (1, 2, 4), np.float16, to=np.dtype(np.float16))
    want = data = floats(2, 3, 4, high=9)
    for _ in range(2):
        want = np.exp(want) / np.exp(want).sum(axis=(1, 2), keepdims=True)
    path = stored_at(11, b.finish(y, names=["y"]), tmp_path / "old.pkl")
    graph = check(path, [data], want=[[np.float16(want.max(axis=1)[None])]], rtol=2e-3)
    assert [tensor.name for tensor in graph.outputs] == ["y"]


@pytest.mark.parametrize("pipeline", ["default", "micro"])
def test_a_network_at_an_older_opset_keeps_its_operators(tmp_path, pipeline):
    graph, image = transformed(EXAMPLE, pipeline=pipeline), floats(2, 16, 16, 3)
    want = load(nnport.convert(EXAMPLE, tmp_path / "m.onnx").files[0])({"image:0": image})
    assert ops(check(stored_at(18, graph, tmp_path / "old.pkl"), [image], want=[want], pipeline="none")) == ops(graph)


@pytest.mark.parametrize("stage", [nnport.parse, nnport.legalize])
def test_a_stored_graph_converts_as_its_source_does(tmp_path, stage):
    nnport.save(stage(EXAMPLE), tmp_path / "graph.pkl")
    stored_way = nnport.convert(tmp_path / "graph.pkl", tmp_path / "a.onnx")
    direct = nnport.convert(EXAMPLE, tmp_path / "b.onnx")
    feed = {"image:0": floats(2, 16, 16, 3)}
    assert stored_way.operators_after == direct.operators_after
    np.testing.assert_array_equal(load(tmp_path / "a.onnx")(feed), load(tmp_path / "b.onnx")(feed))


def test_the_same_graph_gives_the_same_bytes(tmp_path):
    for name in ("a.pkl", "b.pkl"):
        nnport.save(stateful_loop(), tmp_path / name)
    assert (tmp_path / "a.pkl").read_bytes() == (tmp_path / "b.pkl").read_bytes()


def test_a_plain_pickle_of_a_graph_is_read(tmp_path):
    (tmp_path / "graph.pkl").write_bytes(pickle.dumps(stateful_loop()))
    assert ops(nnport.parse(tmp_path / "graph.pkl")) == ops(stateful_loop())


class Calls:
    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_a_pickle_that_calls_something_runs_nothing(tmp_path):
    (tmp_path / "graph.pkl").write_bytes(pickle.dumps(Calls(os.mkdir, str(tmp_path / "made"))))
    with pytest.raises(nnport.NnportError, match=r"asks for \w+.mkdir"):
        nnport.parse(tmp_path / "graph.pkl")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pickle.dumps([1, 2]), "holds a list"),
        (pickle.dumps(stateful_loop())[:-40], "not a whole pickle"),
        (pickle.dumps(Calls(stored.restore, {"version": 99, "opset": 29})), "needs a newer nnport"),
        (pickle.dumps(Calls(stored.restore, {"version": 2, "opset": 99})), "needs a newer nnport"),
        (b"\x80\x02Nr\xff\xff\xff\x7f.", "more objects than it holds"),
        (pickle.dumps([[1]] * 2), "repeats a container"),
    ],
    ids=["list", "truncated", "newer", "newer opset", "memo", "repeated"],
)
def test_other_pickles_are_refused(tmp_path, content, message):
    (tmp_path / "graph.pkl").write_bytes(content)
    with pytest.raises(nnport.NnportError, match=message):
        nnport.parse(tmp_path / "graph.pkl")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda graph, loop: loop.attrs.update(block=loop.attrs.pop("body")), "has no body"),
        (lambda graph, loop: graph.find("ReduceMax")[0].attrs.update(keepdims=(0,)), "keepdims is not of type INT"),
        (lambda graph, loop: loop.attrs["body"].inputs.__setitem__(0, graph.inputs[0]), "an input twice"),
        (lambda graph, loop: setattr(loop, "description", loop.description._replace(text=5)), "is damaged"),
    ],
)
def test_a_damaged_graph_is_refused(tmp_path, damage, message):
    graph = stateful_loop()
    damage(graph, graph.find("Loop")[0])
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(graph))
    with pytest.raises(nnport.NnportError, match=message):
        nnport.convert(tmp_path / "model.pkl", tmp_path / "model.xml")


def test_a_condition_of_several_values_is_refused():
    b = nnport.Builder()
    with pytest.raises(nnport.NnportError, match="not a single value"):
        b.branch(b.constant([True, False]), lambda _: [], lambda _: [])

"""Freezing an input with open sizes at one number."""

import numpy as np
import pytest
import tensorflow as tf

import nnport
from tests.harness import WITH_OPEN_SIZES, check, floats, ints, onnx_model, tf_graph

WORDS, KINDS = floats(10, 4), floats(2, 4)


def encoder(ids="B,S", types="B,S", mask="B,S"):
    """`count` tells the frozen input's own shape, which broadcasting would hide."""
    text = f"""g (int64[{types}] types, int64[{mask}] mask, int64[{ids}] ids) => (float[?,?,4] y, int64[?] count) {{
        s = Shape(mask)  t = Reshape(types, s)  w = Gather(words, ids)  k = Gather(kinds, t)  e = Add(w, k)
        m = Cast<to = 1>(mask)  u = Unsqueeze(m, last)  y = Mul(e, u)
        count = ReduceSum<keepdims = 0>(types, last)
    }}"""
    return onnx_model(text, words=WORDS, kinds=KINDS, last=[-1])


def feed(*shape):
    return {"ids": ints(*shape, low=0, dtype=np.int64), "mask": ints(*shape, low=0, high=1, dtype=np.int64)}


def wanted(feed):
    rows, length = feed["ids"].shape
    return [(WORDS[feed["ids"]] + KINDS[1]) * np.float32(feed["mask"][..., None]), np.full(rows, length, np.int64)]


def check_frozen(source, *shapes, freeze="types=1", **options):
    feeds = [feed(*shape) for shape in shapes]
    return check(source, *feeds, want=list(map(wanted, feeds)), freeze=freeze, **options)


def test_sizes_go_by_their_names(caplog):
    graph = check_frozen(encoder(), (2, 5), (1, 3))
    assert [x.name for x in graph.inputs] == ["mask", "ids"]
    assert "--freeze" not in caplog.text


@pytest.mark.parametrize("dims", [["?,?"] * 3, ["unk__1,unk__2", "unk__3,unk__4", "unk__5,unk__6"]])
def test_sizes_without_names_are_those_of_the_input_that_it_meets_first(caplog, dims):
    check_frozen(encoder(*dims), (2, 5), (1, 3), targets=["onnx"])
    assert "takes its open sizes from the same axes of 'ids'" in caplog.text


@pytest.mark.parametrize("dims", ["B,S", "?,?"])
@pytest.mark.parametrize(
    "options", [{"inputs": "ids[2,5],mask[2,5]"}, {"inputs": "ids[?,5],mask[?,5]", "batch": 2}, {"inputs": "ids[N,L]"}]
)
def test_it_follows_the_sizes_that_the_options_give(dims, options):
    check_frozen(encoder(dims, dims, dims), (2, 5), targets=["onnx"], **options)


def test_a_name_is_found_on_any_axis():
    text = "g (float[T,B,3] x, float[B,2,T] k) => (float[B,2,T] y, float[T,B,3] z) { y = Neg(k) z = Neg(x) }"
    x = floats(4, 5, 3)
    check(onnx_model(text), [x], want=[[np.full((5, 2, 4), -0.5, np.float32), -x]], freeze={"k": 0.5})


@pytest.mark.parametrize("stage", [nnport.parse, nnport.legalize])
def test_a_graph_may_be_stored_before_or_after(tmp_path, stage):
    nnport.save(stage(encoder()), tmp_path / "before.pkl")
    nnport.save(stage(tmp_path / "before.pkl", freeze="types=1"), tmp_path / "after.pkl")
    check_frozen(tmp_path / "after.pkl", (2, 5), freeze=None, targets=["onnx"])


def test_a_tensorflow_graph():
    def network(ids, types):
        return tf.gather(WORDS, ids) + tf.gather(KINDS, types), tf.reduce_sum(types, 1)

    ids = feed(2, 5)["ids"]
    source, outputs = tf_graph(network, ids, ids, dynamic=True)
    want = [WORDS[ids] + KINDS[1], np.int64([5, 5])]
    check(source, [ids], want=[want], freeze="x1=1", outputs=outputs, targets=WITH_OPEN_SIZES)


def test_inspect_no_longer_lists_it():
    found = nnport.inspect(encoder(), freeze="types=0")
    assert ([end.name for end in found.inputs], found.error) == (["mask", "ids"], None)


@pytest.mark.parametrize(("to", "options"), [("tflite", {}), ("c", {"inputs": "ids[?,5],mask[?,5]"})])
def test_it_is_verified(to, options):
    assert nnport.convert(encoder(), to=to, freeze="types=1", verify=True, **options).verification


def test_another_number_fails_verification():
    done = nnport.convert(encoder(), to="onnx", freeze="types=1")
    assert nnport.verify(encoder(), done.contents, freeze="types=0").status == "failed"


def test_the_shape_may_be_given():
    unnamed = encoder("?,?", "?,?", "?,?")
    given = {"ids": feed(2, 5)["ids"], "types": np.ones((2, 5), np.int64)}
    want = wanted(given | {"mask": np.ones((2, 5))})
    check(unnamed, given, want=[want], inputs="ids[B,S]", freeze="mask[B,S]=1", targets=["onnx"])
    check(unnamed, given, want=[want], freeze={"mask[2,5]": 1}, targets=["onnx"])


@pytest.mark.parametrize(
    ("source", "freeze", "message"),
    [
        (encoder(mask="B,total"), "mask=1", "its axis 1 has a size that no other input is known to have"),
        (encoder("?,?", "?,?", "?,?"), "mask=1", "its axis 0 may have the size of 'types' or of 'ids'"),
        (encoder("1,5", "1,?", "1,5"), "types=1", r"as in --freeze 'types\[1,D1\]=0'"),
        (encoder(), "ids=0,types=0,mask=1", "no other input"),
        (encoder(), "types=0.5", "cannot hold 0.5"),
        (encoder(), "types[B]=0", r"cannot have the shape \[B\]"),
    ],
)
def test_what_cannot_be_told_is_named(source, freeze, message):
    with pytest.raises(nnport.NnportError, match=message):
        nnport.convert(source, to="onnx", freeze=freeze)

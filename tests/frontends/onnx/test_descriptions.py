"""Doc strings, metadata and denotations, from ONNX to ONNX."""

import numpy as np
import onnx
import pytest

import nnport
from tests.harness import assert_close, check, floats, load, onnx_model

NETWORK = """g (float[1,3,8,8] x) => (float[1,16,8,8] y) {
    c = Conv<pads = [1, 1, 1, 1]>(x, w, b)
    r = Relu(c)
    s = Softmax<axis = 1>(r)
    y = Identity(s)
}"""
NESTED = """g (float[N,3] x, bool flag) => (float[N,3] y) {
    n = Constant<value = int64 {2}>()
    y = Loop(n, "", x) <body = loop (int64 i, bool go, float[N,3] v) => (bool again, float[N,3] next) {
        again = Identity(go)
        next = If(flag) <
            then_branch = yes () => (float[N,3] out) { t = Tanh(v) out = Mul(t, k) },
            else_branch = no () => (float[N,3] out) { t = Sin(v) out = Sub(t, v) }>
    }>
}"""
AXES = ["DATA_BATCH", "DATA_CHANNEL", "DATA_FEATURE", ""]


def parts(graph, path=""):
    """Each message that can be described, by where it is and what it is."""
    yield f"{path}graph", graph
    for kind in ("input", "output", "value_info", "initializer"):
        yield from ((f"{path}{kind} {each.name}", each) for each in getattr(graph, kind))
    for node in graph.node:
        yield f"{path}{node.op_type}", node
        for attribute in (each for each in node.attribute if each.HasField("g")):
            yield from parts(attribute.g, f"{path}{attribute.name}/")


def described(model):
    """Each part says where it was."""
    model = onnx.shape_inference.infer_shapes(model)
    for place, proto in parts(model.graph):
        proto.doc_string = place
        proto.metadata_props.add(key="was <é>", value=place)
        if isinstance(proto, onnx.ValueInfoProto) and len(proto.type.tensor_type.shape.dim) == len(AXES):
            proto.type.denotation = "IMAGE"
            for dim, word in zip(proto.type.tensor_type.shape.dim, AXES):
                dim.denotation = word
    return model


def network(opset=13):
    return described(onnx_model(NETWORK, opset, w=floats(16, 3, 3, 3), b=floats(16)))


def converted(source, folder, **options):
    nnport.convert(source, folder / "m.onnx", **options)
    onnx.checker.check_model(folder / "m.onnx", full_check=True)
    return onnx.load(folder / "m.onnx")


def said(model):
    """For each part that is described, where in the source that was."""
    found = {place: proto for place, proto in parts(model.graph) if proto.doc_string or proto.metadata_props}
    for proto in found.values():
        assert [(entry.key, entry.value) for entry in proto.metadata_props] == [("was <é>", proto.doc_string)]
    return {place: proto.doc_string for place, proto in found.items()}


def denoted(value):
    return value.type.denotation, [dim.denotation for dim in value.type.tensor_type.shape.dim]


@pytest.mark.parametrize("options", [{}, {"opset": 21}, {"external_data": True}, {"batch": "N"}, {"quantize": "fp16"}])
def test_what_survives_keeps_its_description(tmp_path, options):
    model = converted(network(), tmp_path, **options)
    kept = ["graph", "input x", "output y", "initializer w", "initializer b", "Conv", "Relu", "Softmax"]
    assert said(model) == {place: place for place in [*kept, "value_info c", "value_info r"]}
    values = [*model.graph.input, *model.graph.output, *model.graph.value_info]
    assert list(map(denoted, values)) == [("IMAGE", AXES)] * 4


def test_a_described_model_computes_the_same_at_the_same_ir_version(tmp_path):
    check(network())
    plain = onnx_model(NETWORK, 13, w=floats(16, 3, 3, 3), b=floats(16))
    assert converted(network(), tmp_path).ir_version == converted(plain, tmp_path).ir_version == 7


@pytest.mark.parametrize(("before", "after"), [(11, 18), (13, 11)])
def test_a_node_that_another_opset_spells_as_several(tmp_path, before, after):
    found = said(converted(network(before), tmp_path, opset=after))
    assert [place for place, origin in found.items() if origin == "Softmax"] == ["Softmax"]
    assert found["output y"] == "output y"


def test_a_retired_operator_passes_its_description_to_its_successor(tmp_path):
    text = "g (float[1,1,2,2] x) => (float[1,1,4,4] y) { y = Upsample<scales = [1.0, 1.0, 2.0, 2.0]>(x) }"
    assert said(converted(described(onnx_model(text, 7)), tmp_path))["Resize"] == "Upsample"


def test_a_convolution_does_not_take_the_description_of_what_it_absorbs(tmp_path):
    text = "g (float[1,3,4,4] x) => (float[1,2,4,4] y) { c = Conv(x, w) y = BatchNormalization(c, v, v, v, v) }"
    model = described(onnx_model(text, w=floats(2, 3, 1, 1), v=floats(2, low=0.5)))
    assert said(converted(model, tmp_path)) == {place: place for place in ("graph", "input x", "output y", "Conv")}


def test_ports_keep_theirs_through_renaming_and_a_change_of_layout(tmp_path):
    edits = {"rename_inputs": "image", "rename_outputs": "map", "inputs": "x{u8}"}
    model = converted(network(), tmp_path, inputs_as_nhwc="x", layout="y(nchw->hwcn)", **edits)
    assert {"input image": "input x", "output map": "output y"}.items() <= said(model).items()
    assert denoted(model.graph.input[0]) == ("IMAGE", [AXES[axis] for axis in (0, 2, 3, 1)])
    assert denoted(model.graph.output[0]) == ("IMAGE", [AXES[axis] for axis in (2, 3, 1, 0)])


def test_quantized_ports_keep_theirs(tmp_path):
    model = converted(network(), tmp_path, quantize="int8", calibration=floats(4, 3, 8, 8), io_type="uint8")
    assert {place: place for place in ("input x", "output y", "Conv")}.items() <= said(model).items()


def test_a_cut_makes_ports_of_described_values(tmp_path):
    found = said(converted(network(), tmp_path, inputs="c", outputs="r"))
    assert found == {"graph": "graph", "input c": "value_info c", "Relu": "Relu", "output r": "value_info r"}


def test_a_value_that_is_described_twice(tmp_path):
    """As an input and an output, or as an optional input and its initializer."""
    text = "g (float[2] x, float[2] k) => (float[2] x, float[2] y) { t = Add(x, k) y = Mul(t, c) }"
    model = described(onnx_model(text, k=floats(2), c=floats(2, seed=1)))
    assert said(converted(model, tmp_path, pipeline="none")) == said(model)


def test_a_sequence_keeps_the_denotation_of_each_level(tmp_path):
    model = onnx_model("g (seq(float[2]) s) => (int64 n) { n = SequenceLength(s) }")
    outer = model.graph.input[0].type
    inner = outer.sequence_type.elem_type
    outer.denotation, inner.denotation, inner.tensor_type.shape.dim[0].denotation = "TEXT", "TENSOR", "DATA_TIME"
    assert converted(model, tmp_path).graph.input[0].type == outer


@pytest.mark.parametrize("options", [{}, {"opset": 11}, {"batch": 2}])
def test_subgraphs(tmp_path, options):
    source = described(onnx_model(NESTED, 13, k=floats(3)))
    origins = said(converted(source, tmp_path, **options))
    assert sorted(origins.values()) == sorted(said(source).values())
    assert origins["initializer n"] == "Constant"
    same = ["Loop", "body/graph", "body/input v", "body/If", "body/then_branch/Tanh", "body/else_branch/graph"]
    assert [origins[place] for place in same] == same
    feed = {"x": floats(2, 3), "flag": np.array(False)}
    once = np.sin(feed["x"]) - feed["x"]
    assert_close(load(tmp_path / "m.onnx")(feed), [np.sin(once) - once])


@pytest.mark.parametrize("stage", [nnport.parse, nnport.legalize])
@pytest.mark.parametrize("source", [network(), described(onnx_model(NESTED, 13, k=floats(3)))], ids=["flat", "nested"])
def test_a_stored_graph_keeps_them(tmp_path, stage, source):
    nnport.save(stage(source), tmp_path / "m.pkl")
    direct, stored = converted(source, tmp_path), converted(tmp_path / "m.pkl", tmp_path)
    assert sorted(said(stored).values()) == sorted(said(direct).values())
    assert (stored.graph.input, stored.graph.output) == (direct.graph.input, direct.graph.output)

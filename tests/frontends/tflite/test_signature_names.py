"""The names that a signature has for inputs and outputs."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import nnport
from tests.commands import in_this_process
from tests.harness import assert_close, check, floats, load, onnx_model

X, K = floats(1, 2, 2, 3), floats(1, 3)


def signed(inputs=("image", "gain"), outputs=("scaled", "bent")):
    """A model whose tensors are called x, k, y and z, and whose signature calls them otherwise."""
    text = "g (float[1,2,2,3] x, float[1,3] k) => (float[1,2,2,3] y, float[1,2,2,3] z) { y = Mul(x, k) z = Sin(y) }"
    content = nnport.convert(onnx_model(text), to="tflite").contents["model.tflite"]
    model = schema.ModelT.InitFromPackedBuf(content, 0)
    signature = model.signatureDefs[0]
    for entry, name in zip([*signature.inputs, *signature.outputs], [*inputs, *outputs]):
        entry.name = name
    signature.inputs.reverse()  # Its order is not the subgraph's.
    builder = schema.flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def test_inspect_shows_them(tmp_path, capsys):
    (tmp_path / "m.tflite").write_bytes(signed(outputs=("<b>\x1b", "z")))
    out = in_this_process(capsys, "inspect", tmp_path / "m.tflite", "--report", tmp_path / "m.html").out
    for line in ("x (or image)  float32", "k (or gain)", r"y (or <b>\x1b)", "z  float32"):
        assert line in out
    assert "y (or &lt;b&gt;" in (tmp_path / "m.html").read_text()


def test_every_option_takes_them(tmp_path):
    options = {"inputs": "image[1,2,2,3]{f64}", "freeze": "gain=[1,2,3]", "outputs": "bent", "layout": "image(nhwc)"}
    options |= {"mean_values": "image[1,2,3]", "outputs_as_nchw": "bent"}
    options |= {"rename_inputs": "image=in", "rename_outputs": {"bent": "out"}}
    assert nnport.convert(signed(), tmp_path / "m.onnx", verify=True, **options).verification
    run = Interpreter(model_content=signed()).get_signature_runner()
    want = run(image=X - np.float32([1, 2, 3]), gain=np.float32([[1, 2, 3]]))["bent"].transpose(0, 3, 1, 2)
    assert_close(load(tmp_path / "m.onnx")({"in": X.astype(np.float64)}), [want])


def test_data_goes_by_them(tmp_path):
    found = nnport.convert(signed(), tmp_path / "m.onnx", verify=True, data={"gain": K, "image": X}).verification
    assert found and found.cases == [{"x": [1, 2, 2, 3], "k": [1, 3]}]


def test_a_stored_graph_keeps_them(tmp_path):
    nnport.convert(signed(), tmp_path / "m.pkl")
    check(tmp_path / "m.pkl", [X, K], want=[[X * K]], outputs="scaled", targets=["onnx"])


def test_a_name_for_an_input_and_an_output_is_ambiguous_only_where_both_could_be_meant():
    model = signed(outputs=("image", "bent"))
    graph = nnport.parse(model, inputs="image", outputs="image")
    assert (graph.inputs[0].name, graph.outputs[0].name) == ("x", "y")
    with pytest.raises(nnport.NnportError, match=r"'image' is ambiguous.* for 'y' and 'x'"):
        nnport.convert(model, to="onnx", layout="image(nhwc->nchw)")


def test_a_tensor_s_own_name_comes_first(caplog):
    assert nnport.parse(signed(outputs=("z", "y")), outputs="z").outputs[0].name == "z"
    assert "'z' is taken to mean the tensor 'z', though the signature has that name for 'y'" in caplog.text

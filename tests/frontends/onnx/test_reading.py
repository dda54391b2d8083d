"""ONNX files of every form, and damaged ones."""

import numpy as np
import onnx
import pytest
from onnx import helper

import nnport
from tests.harness import check, floats, onnx_model, ops

ONNX = ["onnx"]
X, WEIGHTS = floats(2, 100), floats(100, 50)
FUNCTIONS = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
FUNCTION = '<domain: "local", opset_import: ["": 18, "local": 1]>'


def dense():
    return onnx_model("g (float[N,100] x) => (float[N,50] y) { y = MatMul(x, w) }", w=WEIGHTS)


def check_file(path):
    return check(path, {"x": X}, want=[[X @ WEIGHTS]], targets=ONNX)


@pytest.mark.parametrize(
    ("name", "syntax"),
    [
        ("m.onnx", "protobuf"),
        ("m.pb", "protobuf"),
        ("m.onnxtxt", "onnxtxt"),
        ("m.pbtxt", "textproto"),
        ("m.json", "json"),
    ],
)
@pytest.mark.filterwarnings("ignore:The onnxtxt format")
def test_every_syntax(tmp_path, name, syntax):
    onnx.save(dense(), tmp_path / name, syntax)
    check_file(tmp_path / name)


def save_external(folder):
    folder.mkdir()
    onnx.save(dense(), folder / "m.onnx", save_as_external_data=True, location="m.data")
    return folder / "m.onnx"


def test_external_data(tmp_path):
    check_file(save_external(tmp_path / "model"))


def test_external_data_whose_length_is_left_at_zero(tmp_path):
    model = onnx.load(path := save_external(tmp_path / "model"), load_external_data=False)
    next(each for each in model.graph.initializer[0].external_data if each.key == "length").value = "0"
    path.write_bytes(model.SerializeToString())
    check_file(path)


def test_external_data_in_a_download_cache(tmp_path):
    save_external(tmp_path / "blobs")
    snapshot = tmp_path / "snapshot"
    snapshot.mkdir()
    for name, digest in (("m.onnx", "0a"), ("m.data", "1b")):
        (snapshot / name).symlink_to((tmp_path / "blobs" / name).rename(tmp_path / "blobs" / digest))
    check_file(snapshot / "m.onnx")


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../other.data", "outside the model's folder"),
        ("location", "{root}/other.data", "outside the model's folder"),
        ("location", "link.data", "outside the model's folder"),
        ("location", "absent.data", "'absent.data' is missing"),
        ("offset", "8", "past the end"),
        ("length", "16", "do not fit"),
    ],
)
def test_bad_external_data(tmp_path, key, value, message):
    path = save_external(tmp_path / "model")
    (tmp_path / "other.data").write_bytes(WEIGHTS.tobytes())
    (path.parent / "link.data").symlink_to(tmp_path / "other.data")
    model = onnx.load(path, load_external_data=False)
    next(each for each in model.graph.initializer[0].external_data if each.key == key).value = value.format(
        root=tmp_path
    )
    path.write_bytes(model.SerializeToString())
    with pytest.raises(nnport.NnportError, match=message):
        nnport.parse(path)


@pytest.mark.parametrize("code", [code for code in onnx.TensorProto.DataType.values() if code])
@pytest.mark.parametrize("size", [5, 70_001])
def test_every_element_type_survives(tmp_path, code, size):
    dtype = helper.tensor_dtype_to_np_dtype(code)
    values = np.resize(
        np.array(["a", "é"], object) if dtype.kind == "O" else np.array([1, 0.5, 1, 1]).astype(dtype), size
    )
    port = helper.make_tensor_value_info("y", code, [size])
    node = helper.make_node("Use", ["w"], ["y"], domain="mine")
    graph = helper.make_graph([node], "g", [], [port], [onnx.numpy_helper.from_array(values, "w")])
    onnx.save(helper.make_model(graph), tmp_path / "in.onnx")
    nnport.convert(tmp_path / "in.onnx", tmp_path / "out.onnx")
    written = onnx.numpy_helper.to_array(onnx.load(tmp_path / "out.onnx").graph.initializer[0])
    assert written.dtype == dtype
    assert np.array_equal(written, values)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializer(indices):
    model = onnx_model("g (float[2,3] x) => (float[2,3] y) { y = Add(x, w) }")
    parts = onnx.numpy_helper.from_array(np.float32([7, 9]), "w"), onnx.numpy_helper.from_array(np.int64(indices))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    check(model, targets=ONNX)


def test_nodes_out_of_order():
    check("g (float[2] x) => (float[2] y) { y = Exp(t) t = Neg(x) }", targets=ONNX)


def test_names_that_are_not_utf8(tmp_path):
    model = onnx_model("g (float[N,100] x) => (float[N,50] y) { inner = MatMul(x, w) y = Identity(inner) }", w=WEIGHTS)
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString().replace(b"inner", b"\xc4\xe3\xba\xc3_"))
    check_file(tmp_path / "m.onnx")


def test_placeholder_names_promise_no_equal_sizes():
    model = onnx_model("g (float[A,B] x) => (int64[2] y) { t = Transpose(x) y = Shape(t) }")
    for dim in model.graph.input[0].type.tensor_type.shape.dim:
        dim.dim_param = "None"
    assert nnport.parse(model).inputs[0].shape == (None, None)
    check(model, [floats(2, 5)], targets=ONNX)


def test_inference_wins_over_stale_annotations():
    model = onnx_model("g (float[N,3] x) => (int64[2] y) <float[1,3] t> { t = Relu(x) y = Shape(t) }")
    check(model, [floats(4, 3)], want=[[np.int64([4, 3])]], targets=ONNX)


def test_local_functions_with_attributes_and_omitted_inputs():
    model = f"""{FUNCTIONS}
        g (float[4] x) => (float[4] y) {{ t = local.Outer<slope=0.5>(x) y = local.Outer(t) }}
        {FUNCTION} Outer<slope: float = 0.25>(a) => (b) {{ b = local.Inner<alpha: float = @slope>(a) }}
        {FUNCTION} Inner<alpha>(a, low) => (b) {{ t = LeakyRelu<alpha: float = @alpha>(a) b = Clip(t, low) }}
    """
    x = floats(4)
    check(model, [x], want=[[np.where(x > 0, x, x / 8)]], targets=ONNX)


def test_a_function_keeps_its_own_opset():
    model = f"""{FUNCTIONS} g (float[2,3] x) => (float[2] y) {{ y = local.Old(x) }}
        <domain: "local", opset_import: ["": 11]> Old(a) => (b) {{ b = ReduceMax<axes=[1], keepdims=0>(a) }}"""
    check(model, [floats(2, 3)], want=[[floats(2, 3).max(1)]], targets=ONNX)


def test_other_domains_pass_through(tmp_path):
    model = onnx_model("""<ir_version: 8, opset_import: ["": 13, "mine": 3]>
        g (float[1,4] x) => (uint8[1,7] y) {
            t = mine.First<gain=1.0, taps=[1,2], mode="fast">(x)
            u = mine.Second(t, , x)
            y = Identity(u)
        }""")
    nnport.convert(model, tmp_path / "m.onnx")
    written = onnx.load(tmp_path / "m.onnx")
    onnx.checker.check_model(written, full_check=True)
    first, second = written.graph.node[:2]
    assert sorted(map(str, first.attribute)) == sorted(map(str, model.graph.node[0].attribute))
    assert list(second.input) == ["t", "", "x"]
    assert written.opset_import == model.opset_import
    assert written.graph.output == model.graph.output


def test_conv_pool_comes_back_fused(tmp_path):
    model = onnx_model(
        """g (float[1,2,8,8] x) => (float[1,3,3,3] y) {
            c = Conv(x, w) r = Relu(c) y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(r)
        }""",
        w=floats(3, 2, 3, 3),
    )
    nnport.convert(model, tmp_path / "m.onnx", pipeline="micro", opset=11)
    fused = onnx.load(tmp_path / "m.onnx")
    assert [function.name for function in fused.functions] == ["ConvPool"]
    assert ops(nnport.parse(fused)) == ops(check(fused)) == {"ConvPool": 1}


def doubling_functions(depth):
    bodies = (f"{FUNCTION} F{i}(a) => (b) {{ t = local.F{i + 1}(a) b = local.F{i + 1}(t) }}" for i in range(depth))
    return f"{FUNCTIONS} g (float[2] x) => (float[2] y) {{ y = local.F0(x) }}" + "\n".join(bodies)


BAD_MODELS = {
    "defines the tensor 'y' twice": "g (float[2] x) => (float[2] y) { y = Relu(x) y = Neg(x) }",
    "produces 'z'": "g (float[2] x) => (float[2] y) { y = Relu(z) }",
    "produces 'y'": "g (float[2] x) => (float[2] y) { t = Relu(x) }",
    "cycle": "g (float[2] x) => (float[2] y) { t = Add(x, y) y = Relu(t) }",
    "Frobnicate": "g (float[2] x) => (float[2] y) { y = Frobnicate(x) }",
    "do not broadcast": "g (float[2] x, float[3] z) => (float[2] y) { y = Add(x, z) }",
    "its input A is missing": 'g (float[2] x) => (float[2] y) { y = Add("", x) }',
    "axis is not of type INT": "g (float[2] x) => (float[2] y) { y = Softmax<axis=[0]>(x) }",
    "opset 99": '<ir_version: 10, opset_import: ["": 99]> g (float[2] x) => (float[2] y) { y = Relu(x) }',
    "it is of opset 98": f"{FUNCTIONS} g (float[2] x) => (float[2] y) {{ y = local.F(x) }} "
    '<domain: "local", opset_import: ["": 98]> F(a) => (b) { b = Relu(a) }',
    "'CDR', which is none of DCR, CRD": "g (float[1, 4, 1, 1] x) => (float[1, 1, 2, 2] y) "
    '{ y = DepthToSpace<blocksize = 2, mode = "CDR">(x) }',
    "'area', which is none of nearest": "g (float[1, 1, 2] x, float[3] s) => (float[1, 1, 4] y) "
    '{ y = Resize<mode = "area">(x, , s) }',
    "'FULL' is no kind of auto_pad": "g (float[1, 1, 3] x) => (float[1, 1, 2] y) "
    '{ y = MaxPool<kernel_shape = [2], auto_pad = "FULL">(x) }',
    "calls itself": f"{FUNCTIONS} g (float[2] x) => (float[2] y) {{ y = local.F(x) }} "
    f"{FUNCTION} F(a) => (b) {{ b = local.F(a) }}",
    "expand to more than": doubling_functions(40),
    "more than 64 deep": doubling_functions(500),
    "does not fit": "g (float[2] x) => (float[2] y) <float[1000000000000] w = {1, 2}> { y = Add(x, w) }",
}


@pytest.mark.parametrize("message", BAD_MODELS)
def test_bad_models(tmp_path, message):
    with pytest.raises(nnport.NnportError, match=message):
        nnport.convert(onnx_model(BAD_MODELS[message]), tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "content", [b"", b"hello, world", dense().SerializeToString()[:5000], b"<ir_version: 8> g ("], ids=len
)
def test_damaged_files(tmp_path, content):
    (tmp_path / "m.onnx").write_bytes(content)
    with pytest.raises(nnport.NnportError, match=r"m\.onnx"):
        nnport.parse(tmp_path / "m.onnx")


def test_an_early_layer_normalization_gives_the_type_of_its_scale():
    text = "g (double[3, 4] x) => (float[3, 4] y) { y = LayerNormalization(x, scale, bias) }"
    check(onnx_model(text, 13, scale=floats(4), bias=floats(4, seed=1)), targets=ONNX)


@pytest.mark.parametrize("slope", [floats(3, 1), floats(1, 1, 1)], ids=["size", "rank"])
def test_a_slope_may_widen_the_data_as_in_onnxruntime(slope):
    check(onnx_model(f"g (float[1, 4] x) => (float[{', '.join('?' * slope.ndim)}] y) {{ y = PRelu(x, s) }}", s=slope))

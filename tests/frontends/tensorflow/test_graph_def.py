import inspect

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import descriptor_pool, text_format
from google.protobuf.internal import encoder
from tensorflow.core.protobuf import saved_model_pb2, tensor_bundle_pb2  # noqa: F401
from tensorflow.python.framework import op_def_registry

import nnport
from nnport.frontends.registry import lowerings
from nnport.frontends.tensorflow import decoding, graph_def, messages, results
from nnport.frontends.tensorflow.structure import input_types
from tests.harness import check, check_tf, floats, load_tensorflow, tf_graph

v1 = tf.compat.v1


def from_text(text):
    return text_format.Parse(text, v1.GraphDef())


def node(name, op, *inputs, attrs=""):
    return f"node {{ name: '{name}' op: '{op}' input: {list(inputs)} {attrs} }}"


def const(tensor):
    return node("c", "Const", attrs=f"attr {{ key: 'value' value {{ tensor {{ {tensor} }} }} }}")


def names(tensors):
    return [tensor.name for tensor in tensors]


X = node("x", "Placeholder", attrs="attr { key: 'dtype' value { type: DT_FLOAT } }")


@pytest.mark.parametrize("root", ["SavedModel", "BundleHeaderProto", "BundleEntryProto"])
def test_the_messages_are_a_subset_of_tensorflows(root):
    pending = [(messages.new(root).DESCRIPTOR, descriptor_pool.Default().FindMessageTypeByName(f"tensorflow.{root}"))]
    seen = set()
    while pending:
        ours, theirs = pending.pop()
        for field in ours.fields:
            real = theirs.fields_by_name[field.name]
            kind = real.TYPE_INT32 if real.name == "endianness" else real.type
            assert (field.number, field.type, field.is_repeated) == (real.number, kind, real.is_repeated), field.name
            if field.enum_type:
                assert {v.name: v.number for v in field.enum_type.values} == {
                    v.name: v.number for v in real.enum_type.values
                }
            if field.message_type and real.full_name not in seen:
                seen.add(real.full_name)
                pending.append((field.message_type, real.message_type))


def test_the_results_of_every_supported_operator_are_tensorflows():
    wrong = []
    for op_type in {*lowerings("tensorflow"), *results.RESULT_NAMES, *results.COUNTED_BY}:
        if (definition := op_def_registry.get(op_type)) is None:
            continue
        outputs = definition.output_arg
        if len(outputs) > 1:
            is_right = results.RESULT_NAMES.get(op_type) == [each.name for each in outputs]
        elif outputs:
            is_right = results.COUNTED_BY.get(op_type, "") == (outputs[0].number_attr or outputs[0].type_list_attr)
        else:
            is_right = results.count(op_type, {}) == 0
        wrong += [] if is_right else [op_type]
    assert not wrong


def test_an_attribute_that_a_file_leaves_out_has_tensorflows_default():
    compared = 0
    for op_type, lowering in lowerings("tensorflow").items():
        parameters = inspect.signature(lowering).parameters
        for attr in getattr(op_def_registry.get(op_type), "attr", ()):
            if attr.HasField("default_value") and attr.name in parameters:
                proto = v1.NodeDef(attr={attr.name: attr.default_value})
                default, ours = (
                    decoding.read_node(proto.SerializeToString())[1][attr.name],
                    parameters[attr.name].default,
                )
                assert ours == (pytest.approx(default) if "float" in attr.type else default), (op_type, attr.name)
                compared += 1
    assert compared > 100


TENSORS = [
    "dtype: DT_FLOAT tensor_shape { dim { size: 3 } } float_val: 1.5",
    "dtype: DT_DOUBLE tensor_shape { dim { size: 2 } dim { size: 2 } } double_val: [1, 2]",
    "dtype: DT_INT64 tensor_shape { dim { size: 2 } }",
    "dtype: DT_INT8 tensor_shape { dim { size: 0 } }",
    "dtype: DT_INT16 int_val: -3",
    "dtype: DT_UINT64 uint64_val: 18446744073709551615",
    "dtype: DT_BOOL tensor_shape { dim { size: 3 } } bool_val: [false, true]",
    "dtype: DT_HALF half_val: 48640",
    "dtype: DT_BFLOAT16 half_val: 49088",
    "dtype: DT_COMPLEX64 tensor_shape { dim { size: 2 } } scomplex_val: [1, -2]",
    "dtype: DT_COMPLEX128",
    r"dtype: DT_INT16 tensor_shape { dim { size: 2 } } tensor_content: '\001\000\377\377'",
]


@pytest.mark.parametrize("length", [0, 2, 200, 100_000])
def test_strings_that_are_packed_as_tensor_content(length):
    words = [b"a" * length, b"", b"caf\xc3\xa9"]
    graph, outputs = tf_graph(lambda x: tf.gather(tf.constant(words, name="words"), x), np.int32([2, 0]))
    tensor = next(each for each in graph.node if each.name == "words").attr["value"].tensor
    tensor.ClearField("string_val")
    tensor.tensor_content = b"".join([encoder._VarintBytes(len(each)) for each in words] + words)
    (want,) = load_tensorflow(graph, outputs)({"x0:0": [2, 0]})
    check(graph, [np.int32([2, 0])], want=[[np.array([each.decode() for each in want], object)]], targets=["onnx"])


@pytest.mark.parametrize("tensor", TENSORS)
def test_constants_are_read_as_tensorflow_reads_them(tensor):
    (proto,) = from_text(const(tensor)).node
    op_type, attrs = decoding.read_node(proto.SerializeToString())
    assert op_type == "Const"
    np.testing.assert_array_equal(attrs["value"].array(), tf.make_ndarray(proto.attr["value"].tensor), strict=True)


def test_a_repeated_value_takes_no_memory():
    graph = nnport.parse(from_text(const("dtype: DT_FLOAT tensor_shape { dim { size: 500000000 } } float_val: 2")))
    assert graph.find("Const")[0].attrs["value"].array().strides == (0,)


@pytest.mark.parametrize("name", ["model.pb", "model.pbtxt", "text.pb", "binary", "text"])
def test_files_are_told_by_their_content(name, tmp_path):
    weights = floats(100, 50)
    proto, _ = tf_graph(lambda x: x @ weights, floats(1, 100))
    (path := tmp_path / name).write_bytes(str(proto).encode() if "t" in name else proto.SerializeToString())
    check(path, [floats(1, 100)], want=[[floats(1, 100) @ weights]])


def test_training_leftovers_are_not_taken_for_outputs():
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 3], "x")
        v1.placeholder(tf.string, [], "unread")
        logits = tf.multiply(x, 2.0, "logits")
        v1.summary.histogram("logits", logits)
        tf.debugging.Assert(tf.reduce_all(x < 9), [x])
        tf.gradients(logits, x)
        tf.constant(1.0) + 1
        tf.nn.softmax(logits, name="probabilities")
    converted = check(graph.as_graph_def(), {"x:0": floats(2, 3)})
    assert (names(converted.inputs), names(converted.outputs)) == (["x:0"], ["probabilities:0"])


@pytest.mark.parametrize(
    ("source", "name", "shape"),
    [
        (lambda: v1.FIFOQueue(9, tf.float32, [[3]], name="q").dequeue_many(2), "q_DequeueMany:0", (2, 3)),
        (lambda: v1.FIFOQueue(9, [tf.int32, tf.float32], [[], [2, 3]], name="q").dequeue()[1], "q_Dequeue:1", (2, 3)),
        (
            lambda: v1.data.make_one_shot_iterator(tf.data.Dataset.from_tensors(floats(2, 3))).get_next(),
            "IteratorGetNext:0",
            (2, 3),
        ),
        (lambda: v1.placeholder_with_default(tf.zeros([2, 3]), [2, 3], "x"), "x:0", (2, 3)),
    ],
)
def test_what_feeds_the_model_becomes_its_input(source, name, shape):
    with tf.Graph().as_default() as graph:
        tf.negative(source(), "y")
    converted = check(graph.as_graph_def(), {name: floats(2, 3)}, want=[[-floats(2, 3)]])
    assert [(tensor.name, tensor.shape) for tensor in converted.inputs] == [(name, shape)]


def convolved(x):
    return tf.nn.conv2d(x, floats(1, 1, 3, 2), 1, "VALID")


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: convolved(x / 255), "[?,?,?,3]"),
        (lambda x: convolved(x - floats(3)), "[?,?,?,?]"),
        (lambda x: convolved(x[None]), "[?,?,?]"),
        (lambda x: tf.raw_ops.MatMul(a=tf.nn.relu(x), b=floats(4, 5), transpose_a=True), "[4,?]"),
        (lambda x: tf.transpose(x, [1, 0, 2]), "[?,?,?]"),
        (lambda x: convolved(tf.gather(floats(9, 3), tf.cast(x, tf.int32))[:, None]), "[?,?]"),
        (lambda x: tf.raw_ops.MatMul(a=tf.reduce_mean(x, [1, 2]), b=floats(4, 5)), "[?,?,?,?]"),
        (lambda x: tf.cond(x > 0, lambda: 1.0, lambda: 2.0), "[]"),
        (lambda x: tf.floor(x + tf.random.uniform([3])), "[]"),
        (lambda x: convolved(x + tf.random.normal([1, 2, 2, 3])), "[...]"),
        (lambda x: x + 1, "[...]"),
    ],
)
def test_an_unknown_rank_is_worked_out_from_the_uses(function, shape):
    with tf.Graph().as_default() as graph:
        function(v1.placeholder(tf.float32))
    source = nnport.parse(graph.as_graph_def())
    (x,) = source.inputs
    input_types.complete(source)
    assert str(x.type) == f"float32{shape}"


@pytest.mark.parametrize(("producer", "shape"), [(0, None), (21, None), (22, ())])
def test_an_empty_shape_is_unknown_in_old_graphs(producer, shape):
    proto, _ = tf_graph(tf.negative, floats())
    proto.versions.producer = producer
    assert nnport.parse(proto).inputs[0].shape == shape


def test_a_cut_after_unsupported_operators_gets_its_type_from_its_uses():
    proto, _ = tf_graph(lambda x: tf.strings.to_number(tf.as_string(x), name="cut") @ floats(3, 2), floats(1, 3))
    check(proto, {"cut:0": floats(4, 3)}, want=[[floats(4, 3) @ floats(3, 2)]], inputs="cut")


@pytest.mark.parametrize("resource", [False, True])
def test_an_unfrozen_graph_is_refused(resource):
    proto, _ = tf_graph(lambda x: x * v1.get_variable("weights", [2], use_resource=resource), floats(2))
    with pytest.raises(nnport.NnportError, match=r"not frozen.*'weights'.*SavedModel"):
        nnport.legalize(nnport.parse(proto))


def calls(*callees_of_each):
    """Functions f0, f1, ..., each of which calls those at the given positions, and a graph that calls f0."""
    functions = [
        f"function {{ signature {{ name: 'f{index}' input_arg {{ name: 'a' }} output_arg {{ name: 'r' }} }} "
        + "".join(f"node_def {{ name: 'n{at}' op: 'f{callee}' input: 'a' }} " for at, callee in enumerate(callees))
        + "ret { key: 'r' value: 'a' } }"
        for index, callees in enumerate(callees_of_each)
    ]
    return X + node("y", "f0", "x") + f"library {{ {' '.join(functions)} }}"


BROKEN = {
    "two nodes are called 'x'": X + X,
    "reads 'z', which is not in the graph": X + node("y", "Neg", "z"),
    "reads 'x:1'": X + node("y", "Neg", "x:1"),
    "cycle through": X + node("a", "Identity", "b") + node("b", "Identity", "a") + node("y", "Add", "x", "b"),
    "has a cycle": X + node("a", "Identity", "a") + node("y", "Switch", "x", "a") + node("z", "Neg", "y"),
    "Neg": X + node("y", "Neg"),
    "Identity": X + node("a", "Identity") + node("y", "Add", "x", "a"),
    "is not whole": X + node("a", "Enter", "x") + node("y", "Exit", "a"),
    "exceeds the limit": const("dtype: DT_FLOAT tensor_shape { dim { size: 99999999999999 } }"),
    "cannot have the shape": const("dtype: DT_FLOAT tensor_shape { dim { size: -1 } }"),
    "do not fit": const("dtype: DT_FLOAT tensor_content: 'abc'"),
    "do not fit string": const(r"dtype: DT_STRING tensor_shape { dim { size: 2 } } tensor_content: '\001\005ab'"),
    "more than 65,536 results": X + node("y", "Unpack", "x", attrs="attr { key: 'num' value { i: 9999999999 } }"),
    "does not say which function": X + node("y", "While", "x"),
    "calls itself": calls([1], [0]),
    "nested more than 64 deep": calls(*[[index + 1] for index in range(70)], []),
    "expand to more than": calls(*[[index + 1] * 2 for index in range(40)], []),
    "not a GraphDef": "prose",
}


@pytest.mark.parametrize("message", BROKEN)
def test_broken_graphs_get_one_clear_error(message, tmp_path, monkeypatch):
    monkeypatch.setattr(graph_def, "MOST_CALLED_NODES", 1000)
    (path := tmp_path / "model.pbtxt").write_text(BROKEN[message])
    with pytest.raises(nnport.NnportError, match=message):
        nnport.convert(path, tmp_path / "model.onnx")


def test_a_frozen_graph_with_partial_shapes_means_scalars_by_empty_ones():
    proto, _ = tf_graph(lambda x, scale: tf.nn.softmax(x * scale), floats(2, 3), floats(), dynamic=(0,))
    proto.ClearField("versions")
    graph = check(proto, [floats(2, 3), floats()])
    assert graph.inputs[1].shape == ()
    assert not graph.metadata.keys() & {graph_def.LIKELY_SCALARS}


def test_a_model_that_decodes_a_sound_file_starts_at_the_waveform():
    with tf.Graph().as_default() as graph:
        tf.negative(tf.audio.decode_wav(v1.placeholder(tf.string, []), 1, 8, name="wav").audio)
    converted = check(graph.as_graph_def(), {"wav:0": floats(8, 1)})
    assert [(tensor.name, tensor.shape) for tensor in converted.inputs] == [("wav:0", (8, 1))]


def test_what_is_only_printed_need_not_be_supported():
    check_tf(lambda x: -tf.raw_ops.Print(input=x, data=[tf.as_string(x)], first_n=0), floats(2))


def test_a_cut_after_the_speech_front_end_has_every_size():
    with tf.Graph().as_default() as graph:
        samples, rate = tf.audio.decode_wav(tf.io.read_file(v1.placeholder(tf.string, [])), 1, 64)
        power = tf.raw_ops.AudioSpectrogram(input=samples, window_size=32, stride=16)
        features = tf.raw_ops.Mfcc(spectrogram=power, sample_rate=rate, dct_coefficient_count=5)
        tf.negative(features)
    converted = check(graph.as_graph_def(), {"Mfcc:0": floats(1, 3, 5)}, inputs="Mfcc")
    assert converted.inputs[0].shape == tuple(features.shape)


def test_a_table_is_filled_by_the_graphs_initializer():
    keys, wanted = np.int32([9, -4, 0, 3, 7]), np.arange(-5, 11, dtype=np.int32)
    with tf.Graph().as_default() as graph, v1.Session() as session:
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, floats(5)), 9.0)
        y = table.lookup(v1.placeholder(tf.int32, [None], "x"))
        session.run(v1.tables_initializer())
        check(graph.as_graph_def(), [wanted], want=[[session.run(y, {"x:0": wanted})]])


def test_a_frozen_variable_that_training_assigns_is_state_until_training_is_off():
    feeds = [{"x:0": floats(2, seed=seed), "training:0": np.array(seed < 2)} for seed in range(3)]
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x, training = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.bool, [], "training")
        mean = v1.get_variable("mean", initializer=floats(2, seed=9), use_resource=False)
        v1.disable_control_flow_v2()
        y = tf.subtract(x, tf.cond(training, lambda: v1.assign_add(mean, x) * 0.5, lambda: mean + 0), "y")
        v1.enable_control_flow_v2()
        session.run(mean.initializer)
        frozen = v1.graph_util.convert_variables_to_constants(session, graph.as_graph_def(), ["y"])
        want = [[session.run(y, feed)] for feed in feeds]
    check(frozen, *feeds, want=want)
    assert not check(frozen, feeds[2], want=[[feeds[2]["x:0"] - floats(2, seed=9)]], freeze="training=false").states


def test_an_output_of_a_node_that_has_none_is_refused(tmp_path):
    graph, outputs = tf_graph(tf.function(tf.negative, autograph=False), floats(2))
    graph.library.function[0].node_def[0].op = "NoOp"
    with pytest.raises(nnport.NnportError, match=r"NoOp.*its output 0"):
        nnport.convert(graph, tmp_path / "model.onnx", outputs=outputs)

import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.python.eager import context

import nnport
from nnport.frontends.tensorflow import sorted_table
from tests.harness import check, floats, ints

v1 = tf.compat.v1
VECTOR = tf.TensorSpec([3], tf.float32, "x")


def names(tensors):
    return [tensor.name for tensor in tensors]


@pytest.fixture(scope="module")
def two_signatures(tmp_path_factory):
    module = tf.Module()
    module.table, module.bias = tf.Variable(floats(3000, 3)), tf.Variable(floats(3, seed=1))

    @tf.function(input_signature=[VECTOR, tf.TensorSpec([None], tf.int32, "ids")], autograph=False)
    def embed(x, ids):
        rows = tf.gather(module.table, ids) + module.bias
        return {"out_10": rows * x, "out_9": rows, "same": rows}

    text = tf.function(lambda x: tf.as_string(x), input_signature=[VECTOR], autograph=False)
    folder = tmp_path_factory.mktemp("tf2")
    tf.saved_model.save(module, folder, {"serving_default": embed, "text": text})
    return folder, embed


@pytest.mark.parametrize("file", ["", "saved_model.pb"])
def test_a_signature_gives_the_names_and_the_checkpoint_the_values(two_signatures, file):
    folder, embed = two_signatures
    feed = {"x": floats(3), "ids": ints(4, low=0, high=2999)}
    want = embed(**feed)
    graph = check(folder / file, feed, want=[[want[key] for key in ("out_9", "out_10", "same")]])
    assert (names(graph.inputs), names(graph.outputs)) == (["ids", "x"], ["out_9", "out_10", "same"])


def test_signatures_are_chosen_by_name(two_signatures, tmp_path):
    with pytest.raises(nnport.NnportError, match="AsString"):
        nnport.convert(two_signatures[0], tmp_path / "model.onnx", signature="text")
    with pytest.raises(nnport.NnportError, match="serving_default, text"):
        nnport.convert(two_signatures[0], tmp_path / "model.onnx", signature="txt")


def test_a_cut_reaches_inside_the_functions(two_signatures):
    folder, embed = two_signatures
    (gather,) = nnport.parse(folder).find("ResourceGather")
    feed = {"x": floats(3), "ids": ints(4, low=0)}
    want = embed(**feed)["same"] - floats(3, seed=1)
    assert names(check(folder, feed, want=[[want]], outputs=gather.name).inputs) == ["ids"]


def test_tensorflow_is_not_imported(two_signatures, tmp_path):
    code = "import sys, nnport; nnport.convert(*sys.argv[1:]); sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, two_signatures[0], tmp_path / "model.onnx"], check=True)


def flip_a_bit(file, position):
    content = bytearray(file.read_bytes())
    content[position] ^= 1
    file.write_bytes(content)


def link_outside(file):
    file.symlink_to(file.rename(file.parents[2] / "elsewhere"))


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("variables/variables.index", lambda file: file.unlink(), "is missing"),
        ("variables/variables.index", lambda file: file.write_bytes(file.read_bytes()[:-1]), "is damaged"),
        ("variables/variables.index", lambda file: file.write_bytes(file.read_bytes()[-60:]), "is damaged"),
        ("variables/variables.data-00000-of-00001", lambda file: file.write_bytes(b"short"), "truncated"),
        ("variables/variables.index", lambda file: flip_a_bit(file, 40), "checksum is wrong"),
        ("variables/variables.data-00000-of-00001", lambda file: flip_a_bit(file, 5), "checksum is wrong"),
        ("variables/variables.data-00000-of-00001", lambda file: flip_a_bit(file, 36005), "checksum is wrong"),
        ("variables/variables.data-00000-of-00001", link_outside, "out of the model's folder"),
        ("saved_model.pb", lambda file: file.write_bytes(file.read_bytes()[:999]), "cut short"),
    ],
)
def test_damage_is_named(two_signatures, tmp_path, file, damage, message):
    folder = shutil.copytree(two_signatures[0], tmp_path / "model")
    damage(folder / file)
    with pytest.raises(nnport.NnportError, match=message):
        nnport.parse(folder)


def test_links_of_a_download_cache_are_followed(two_signatures, tmp_path):
    folder = shutil.copytree(two_signatures[0], tmp_path / "snapshots" / "main")
    (store := tmp_path / "blobs").mkdir()
    for index, file in enumerate([each for each in folder.rglob("*") if each.is_file()]):
        file.symlink_to(file.rename(store / str(index)))
    nnport.convert(folder, linked := tmp_path / "linked.onnx")
    nnport.convert(two_signatures[0], plain := tmp_path / "plain.onnx")
    assert onnx.load(linked).graph.initializer == onnx.load(plain).graph.initializer


def test_snappy_blocks_are_unpacked():
    literal, overlapping_copy, far_copy = b"\x08abc", b"\x0d\x03", b"\x06\x09\x00"
    long_literal = b"\xf0\x45" + b"z" * 70
    packed = bytes([82]) + literal + overlapping_copy + far_copy + long_literal
    assert sorted_table._uncompressed(packed) == b"abc" + b"abcabca" + b"bc" + b"z" * 70


def accumulate(v, x):
    before = v + 0
    v.assign_add(x)
    v.assign_sub(before * 0.5)
    return before + v


def assign_in_a_branch(v, x):
    tf.cond(x[0] > 0, lambda: v.assign(v * x), lambda: v + 0)
    return v + x


def assign_in_a_loop(v, x):
    def body(i):
        tf.function(lambda: v.assign_add(x * x + 1), autograph=False)()
        return [i + 1]

    steps = tf.while_loop(lambda i: tf.reduce_sum(v) < 9, body, [0])[0]
    v.assign(v * 0.25)
    return v + tf.cast(steps, tf.float32)


def scatter(v, x):
    v.scatter_add(tf.IndexedSlices(x[:2], [2, 0]))
    v.scatter_nd_update([[1]], x[2:] + v[:1])
    return tf.gather(v, [1, 0, 2])


@pytest.mark.parametrize("step", [accumulate, assign_in_a_branch, assign_in_a_loop, scatter])
def test_assigned_variables_are_state(step, tmp_path):
    module = tf.Module()
    module.v, module.calls = tf.Variable(floats(3, seed=9), name="v"), tf.Variable(0, name="calls")

    @tf.function(input_signature=[VECTOR], autograph=False)
    def serve(x):
        module.calls.assign_add(1)
        return step(module.v, x)

    tf.saved_model.save(module, tmp_path, serve)
    feeds = [[sign * floats(3, low=0.1, seed=seed)] for seed, sign in enumerate([1, -1, 1])]
    graph = check(tmp_path, *feeds, want=[[serve(*feed)] for feed in feeds])
    assert [state.input.name for state in graph.states] == ["v:0"]


@pytest.mark.parametrize("resource", [False, True])
@pytest.mark.parametrize("as_text", [False, True])
def test_tf1_with_training_leftovers_slices_and_state(resource, as_text, tmp_path):
    feeds = [[floats(2, 200, seed=seed)] for seed in range(3)]
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [2, 200])
        w = v1.get_variable("w", [200, 4], partitioner=v1.fixed_size_partitioner(3), use_resource=resource)
        total = v1.get_variable("total", [2, 4], use_resource=resource)
        y = x @ w
        v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(y))
        with tf.control_dependencies([v1.assign_add(total, y)]):
            running = tf.identity(total) * 2
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        signature = v1.saved_model.predict_signature_def({"features": x}, {"running": running, "y": y})
        builder.add_meta_graph_and_variables(session, ["serve"], {"predict": signature})
        builder.save(as_text)
        want = [session.run([running, y], {x: feed[0]}) for feed in feeds]
    graph = check(tmp_path / "model", *feeds, want=want)
    assert names(graph.inputs) == ["features", "total:0"]


def test_a_hub_module_has_no_saver_and_calls_its_signature_default(tmp_path):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        x = v1.placeholder(tf.float32, [3])
        y = x * v1.get_variable("scope/w", [3])
        meta_graph = v1.train.export_meta_graph(graph=graph)
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "variables" / "variables"), write_meta_graph=False)
        for key, result in (("default", y), ("other", x)):
            meta_graph.signature_def[key].CopyFrom(v1.saved_model.predict_signature_def({"x": x}, {"y": result}))
        want = session.run(y, {x: floats(3)})
    (tmp_path / "saved_model.pb").write_bytes(saved_model_pb2.SavedModel(meta_graphs=[meta_graph]).SerializeToString())
    check(tmp_path, [floats(3)], want=[[want]])


def test_an_estimator_export_is_cut_after_its_examples_are_parsed(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        examples = v1.placeholder(tf.string, [None])
        spec = {"id": tf.io.FixedLenFeature([1], tf.int64), "x": tf.io.FixedLenFeature([3], tf.float32)}
        ids, x = tf.io.parse_example(examples, spec).values()
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(np.int64([4, 1]), [0.5, 2.0]), -1.0)
        y = x * v1.get_variable("w", [3]) + table.lookup(ids) * tf.cast(table.size(), tf.float32)
        session.run([v1.global_variables_initializer(), v1.tables_initializer()])
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"in": examples}, {"y": y}, v1.tables_initializer())
        feed = {ids.name: np.int64([[1], [3], [4]]), x.name: floats(3, 3)}
        want = session.run(y, feed)
    with pytest.raises(nnport.NnportError, match="start from the parsed features"):
        nnport.legalize(nnport.parse(tmp_path / "m"))
    assert [tensor.shape[1] for tensor in check(tmp_path / "m", feed, want=[[want]], inputs=[*feed]).inputs] == [1, 3]


def test_tables_and_variables_that_differ_only_in_their_container(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        ids, results, initializers = v1.placeholder(tf.int32, [2]), {}, []
        for index, container in enumerate(["", "other"]):
            shared = {"container": container, "shared_name": "table"}
            table = tf.raw_ops.HashTableV2(key_dtype=tf.int32, value_dtype=tf.float32, **shared)
            variable = tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=[2], **shared | {"shared_name": "variable"})
            values = tf.constant(floats(2, seed=index))
            initializers.append(tf.raw_ops.LookupTableImportV2(table_handle=table, keys=[4, 1], values=values))
            initializers.append(tf.raw_ops.AssignVariableOp(resource=variable, value=values))
            results[f"found{index}"] = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=ids, default_value=0.0)
            results[f"read{index}"] = tf.raw_ops.ReadVariableOp(resource=variable, dtype=tf.float32)
        session.run(initializers)
        v1.saved_model.simple_save(session, str(tmp_path / "m"), {"ids": ids}, results, tf.group(initializers))
        want = session.run(results, {ids: [1, 4]})
    check(tmp_path / "m", [np.int32([1, 4])], want=[[want[key] for key in sorted(want)]])


def test_anonymous_variables_are_told_apart(two_signatures, tmp_path):
    folder = shutil.copytree(two_signatures[0], tmp_path / "model")
    saved = saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
    for node in saved.meta_graphs[0].graph_def.node:
        if node.op == "VarHandleOp":
            node.attr["shared_name"].s = context.anonymous_name().encode()
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    feed = {"x": floats(3), "ids": ints(4, low=0)}
    check(folder, feed, want=[[two_signatures[1](**feed)["same"]]], outputs="same")


def test_tf1_without_a_signature_has_its_ends_found(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        y = tf.multiply(v1.placeholder(tf.float32, [3], "x"), v1.get_variable("w", [3]), "y")
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(tmp_path / "model"))
        builder.add_meta_graph_and_variables(session, ["serve"])
        builder.save()
        want = session.run(y, {"x:0": floats(3)})
    assert names(check(tmp_path / "model", {"x:0": floats(3)}, want=[[want]]).outputs) == ["y:0"]

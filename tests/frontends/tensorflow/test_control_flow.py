"""Conditionals, loops and TensorArrays, each built both as TF1 dataflow and as TF2 functions."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

import nnport
from tests.harness import check, check_tf, floats, ops, tf_graph

v1 = tf.compat.v1


@pytest.fixture(params=["tf1", "tf2"])
def dialect(request):
    if request.param == "tf1":
        v1.disable_control_flow_v2()
    yield request.param
    v1.enable_control_flow_v2()


def check_on(function, *feeds, dynamic=False, **options):
    feeds = [[np.asarray(each, np.int32 if type(each) is int else None) for each in feed] for feed in feeds]
    graph_def, outputs = tf_graph(function, *feeds[0], dynamic=dynamic)
    return check(graph_def, *feeds, outputs=outputs, **options)


def nested_conds(x, n):
    def inner():
        return tf.cond(n > 2, lambda: (x * 2, n + 1), lambda: (x - 1, tf.constant(7)))

    return tf.cond(n > 0, inner, lambda: (-x, n))


def one_predicate_thrice(x, n):
    positive = n > 0
    y = tf.cond(positive, lambda: x + 1, lambda: x)
    return tf.cond(positive, lambda: tf.cond(positive, lambda: y * 3, lambda: y * 5), lambda: y - x * 2)


def shared_work(x, n):
    def both():
        y = tf.tanh(x)
        return y + 1, y * 2

    return tf.cond(n > 1, both, lambda: (x, x))


def case(x, n):
    return tf.switch_case(n - 1, [lambda: x + 1, lambda: x * 2, lambda: -x])


def counted(x, n):
    return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, y * x + tf.cast(i, x.dtype)), (1, x))


def until_large(x, n):
    return tf.while_loop(
        lambda i, y: tf.reduce_sum(y) < tf.cast(10 * n, y.dtype), lambda i, y: (i + 1, y * y + 1), (0, x)
    )


def limited(x, n):
    return tf.while_loop(lambda y: tf.reduce_max(y) < 6, lambda y: [y + 2], [x], maximum_iterations=n)


def moving_limit(x, n):
    return tf.while_loop(lambda i, m, y: i < m, lambda i, m, y: (i + 1, m - 1, y + 1), (0, n, x))


def swapping(x, n):
    return tf.while_loop(lambda i, a, b: i < n, lambda i, a, b: (i + 1, b, a + b), (0, x, x * 2))[1:]


def growing(x, n):
    shapes = (tf.TensorShape([]), tf.TensorShape([None, None]))
    return tf.while_loop(lambda i, y: i < n, lambda i, y: (i + 1, tf.concat([y, x], 0)), (0, x), shapes)[1]


def loop_in_loop(x, n):
    def outer(i, y):
        return i + 1, tf.while_loop(lambda j, z: j < i, lambda j, z: (j + 1, z * 0.5 + x), (0, y))[1]

    return tf.while_loop(lambda i, y: i < n, outer, (0, x))[1]


def cond_in_loop(x, n):
    def body(i, y):
        return i + 1, tf.cond(i > 1, lambda: y + x, lambda: y * 0.5)

    return tf.while_loop(lambda i, y: i < n, body, (0, x))[1]


def loop_in_cond(x, n):
    return tf.cond(n > 1, lambda: cond_in_loop(x, n), lambda: x - 1)


def with_gradient(x, n):
    y = counted(x, n)[1]
    tf.gradients(y, x)
    return y


def checked(x, n):
    with tf.control_dependencies([tf.debugging.Assert(n >= 0, [n])]):
        return tf.debugging.check_numerics(tf.stop_gradient(x), "x") + 1


def called(x, n):
    twice = tf.function(lambda a, b: (a * 2, tf.math.top_k(b, 2).indices, tf.split(a, 3, axis=1)[2]), autograph=False)
    return tf.function(lambda a: twice(a, twice(a, a)[0]), autograph=False)(x)


PROGRAMS = [
    nested_conds, one_predicate_thrice, shared_work, case, counted, until_large, limited, moving_limit, swapping,
    growing, loop_in_loop, cond_in_loop, loop_in_cond, with_gradient, checked, called,
]  # fmt: skip


@pytest.mark.parametrize("program", PROGRAMS)
def test_programs_match_on_every_path(dialect, program):
    check_on(program, *[(floats(2, 3, seed=n), n) for n in (3, 0, 1, 2, 5)], dynamic=(0,))


@pytest.mark.parametrize("program", [nested_conds, shared_work, case, until_large, loop_in_loop, loop_in_cond, checked])
def test_functions_that_freezing_lowered_to_switches_match(program):
    specs = tf.TensorSpec([None, 3], name="x"), tf.TensorSpec([], tf.int32, "n")
    function = tf.function(program, autograph=False).get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(function).graph.as_graph_def()
    feeds = [{"x:0": floats(2, 3, seed=n), "n:0": np.array(n, np.int32)} for n in (3, 0, 1, 2)]
    check(frozen, *feeds, want=[tf.nest.flatten(function(*map(tf.constant, feed.values()))) for feed in feeds])
    assert [tensor.name for tensor in nnport.parse(frozen).inputs] == ["x:0", "n:0"]


def test_a_loop_result_that_a_function_returns_is_found_as_an_output():
    function = tf.function(lambda x: (counted(x, 3)[1], -x), autograph=False).get_concrete_function(tf.TensorSpec([2]))
    assert [tensor.name for tensor in nnport.parse(function.graph.as_graph_def()).outputs] == [
        "Identity:0",
        "Identity_1:0",
    ]


def mapped(x):
    return tf.map_fn(lambda row: row * 2, x)


def scanned(x):
    return tf.scan(lambda total, row: total * 0.5 + row, x), tf.foldr(lambda total, row: total * 0.5 + row, x)


def written_in_a_loop(x, index=lambda i, n: i, steps=lambda n: n, size=lambda n: n, item=lambda x, i: x[i], **keywords):
    n = tf.shape(x)[0]
    start = (0, tf.TensorArray(x.dtype, size(n), **keywords))
    return tf.while_loop(lambda i, a: i < steps(n), lambda i, a: (i + 1, a.write(index(i, n), item(x, i))), start)[1]


def backwards(x):
    return written_in_a_loop(x, index=lambda i, n: n - 1 - i).stack()


def partly_written(x):
    return written_in_a_loop(x[:, :3, 0] * tf.ones(3), steps=lambda n: n - 1, element_shape=[3]).stack()


def appended(x):
    array = written_in_a_loop(x, size=lambda n: 0, dynamic_size=True)
    size = array.size()
    return size, array.write(size, x[0]).stack()


def ragged(x):
    return written_in_a_loop(
        x, size=lambda n: 0, item=lambda x, i: x[:i], dynamic_size=True, infer_shape=False
    ).concat()


def written_until(x):
    def body(total, array):
        return total + 1.0, array.write(array.size(), x * total)

    start = (0.0, tf.TensorArray(x.dtype, 0, dynamic_size=True))
    return tf.while_loop(lambda total, array: total < 2.5, body, start)[1].stack()


def written_in_a_branch(x):
    def body(i, array):
        return i + 1, tf.cond(i > 0, lambda: array.write(i - 1, x[i]), lambda: array)

    n = tf.shape(x)[0]
    return tf.while_loop(lambda i, array: i < n, body, (0, tf.TensorArray(x.dtype, n - 1)))[1].stack()


def read_back(x):
    array = tf.TensorArray(x.dtype, 4, clear_after_read=False).write(0, x)
    return tf.while_loop(lambda i, a: i < 4, lambda i, a: (i + 1, a.write(i, a.read(i - 1) * x)), (1, array))[1].stack()


def without_a_loop(x):
    array = tf.TensorArray(x.dtype, 3, clear_after_read=False).scatter([2, 0], x[:2]).write(1, -x[0])
    return array.gather([1, 2]), array.read(0), array.concat()


def split_up(x):
    array = tf.TensorArray(x.dtype, 2, infer_shape=False, clear_after_read=False).split(
        x[:, :3], [1, tf.shape(x)[0] - 1]
    )
    return array.read(1), array.concat()


ARRAYS = [
    mapped, scanned, backwards, partly_written, appended, ragged, written_until, written_in_a_branch, read_back,
    without_a_loop, split_up,
]  # fmt: skip


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("program", ARRAYS)
def test_tensor_arrays_become_tensors(dialect, program, dynamic):
    feeds = [[floats(4, 3, 2)], [floats(2, 5, 1)]]
    graph = check_on(program, *feeds[: 1 + dynamic], dynamic=dynamic)
    assert not any(tensor.container for operation in graph.walk() for tensor in operation.outputs)


def test_a_list_is_pushed_popped_and_resized():
    def program(x):
        raw = tf.raw_ops
        held = raw.EmptyTensorList(element_shape=[3], max_num_elements=-1, element_dtype=x.dtype)
        for row in (x[0], x[1], x[0] * 2):
            held = raw.TensorListPushBack(input_handle=held, tensor=row)
        held, last = raw.TensorListPopBack(input_handle=held, element_shape=[3], element_dtype=x.dtype)
        held = raw.TensorListResize(input_handle=held, size=4)
        stacked = raw.TensorListStack(input_handle=held, element_shape=[3], element_dtype=x.dtype)
        return last, stacked, raw.TensorListElementShape(input_handle=held, shape_type=tf.int32)

    check_on(program, [floats(2, 3)])


def test_a_map_is_a_counted_loop_that_carries_nothing(dialect):
    graph = nnport.legalize(nnport.parse(tf_graph(mapped, floats(4, 3))[0]))
    (loop,) = graph.find("Loop")
    assert [tensor.ints for tensor in loop.inputs] == [[4], [1]]
    assert graph.outputs[0].shape == (4, 3)
    assert not ops(graph).keys() & {"ScatterND", "Less", "Pad"}


def test_complex_values_pass_through_a_loop(dialect):
    def program(x, n):
        z = tf.while_loop(
            lambda i, z: i < n, lambda i, z: (i + 1, z * tf.complex(x, -x)), (0, tf.constant([1j, 2], "complex64"))
        )
        return tf.math.real(z[1])

    check_on(program, (floats(2), 3))


def test_a_training_switch_is_an_if_until_it_is_frozen(dialect, caplog):
    with tf.Graph().as_default() as graph:
        x, training = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.bool, None, "is_training")
        tf.identity(tf.cond(training, lambda: x * 3, lambda: x + 1), "y")
    x = floats(2)
    open_ = check(graph.as_graph_def(), [x, True], [x, False])
    assert ops(open_)["If"] == 1
    assert "--freeze is_training:0=false" in caplog.text
    frozen = check(graph.as_graph_def(), [x], want=[[x + 1]], freeze="is_training=false")
    assert ops(frozen) == {"Add": 1}


@pytest.mark.parametrize("inputs", [None, "x,learning_phase"])
def test_a_switch_that_goes_with_its_dropout_needs_no_freezing(dialect, inputs, caplog):
    with tf.Graph().as_default() as graph:
        x, training = v1.placeholder(tf.float32, [2], "x"), v1.placeholder(tf.bool, None, "learning_phase")
        tf.identity(tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x), "y")
    check(graph.as_graph_def(), {"x:0": floats(2), "learning_phase:0": False}, inputs=inputs)
    assert set(caplog.messages) == {"The input 'learning_phase:0' is left out, because nothing reads it."}


def test_an_unsupported_operator_in_a_branch_not_taken_does_not_matter(dialect):
    def program(x):
        training = v1.placeholder_with_default(False, [])
        return tf.cond(training, lambda: tf.strings.to_number(tf.as_string(x)), lambda: -x)

    check_on(program, [floats(2)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outputs": "cond/inside"}, "only if 'x1:0' is true"),
        ({"outputs": "cond/inside", "freeze": "x1=false"}, "never taken"),
        ({"outputs": "while/inside"}, "inside the loop"),
        ({"inputs": "cond/inside[2]{f32}"}, "cut it before or after"),
    ],
)
@pytest.mark.parametrize("dialect", ["tf1"], indirect=True)
def test_cuts_inside_tf1_control_flow_are_explained(dialect, options, message, tmp_path):
    def program(x, flag):
        y = tf.cond(flag, lambda: tf.negative(x, "inside"), lambda: x)
        return tf.while_loop(lambda y: y[0] < 3, lambda y: [tf.add(y, 1.0, "inside")], [y])

    with pytest.raises(nnport.NnportError, match=message):
        nnport.convert(tf_graph(program, floats(2), True)[0], tmp_path / "model.onnx", **options)


@pytest.mark.parametrize("program", [mapped, partly_written])
def test_a_loop_that_never_runs_leaves_its_array_unwritten(dialect, program):
    check_on(program, [floats(3, 3, 2)], [floats(int(program is partly_written), 3, 2)], dynamic=(0,))


def test_a_list_of_strings_starts_as_empty_ones():
    def written(x):
        return tf.equal(tf.TensorArray(tf.string, 3, element_shape=[2]).write(1, x).stack(), "")

    check_tf(written, np.array(["a", "b"], object), targets=["onnx"])


def test_a_list_in_place_of_an_index_is_refused(tmp_path):
    graph, outputs = tf_graph(lambda x, i: tf.TensorArray(tf.float32, 3).unstack(x).read(i), floats(3, 2), np.int32(1))
    [read] = [node for node in graph.node if node.op == "TensorListGetItem"]
    read.input[1] = read.input[0]
    with pytest.raises(nnport.NnportError, match="TensorListGetItem"):
        nnport.convert(graph, tmp_path / "model.xml", outputs=outputs)

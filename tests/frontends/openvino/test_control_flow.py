"""If, Loop, TensorIterator and variables."""

from pathlib import Path

import numpy as np
import openvino as ov
import pytest

import nnport
from tests.decoders import Llama
from tests.frontends.openvino.models import check_ir, computed, op, parameter, saved
from tests.harness import TARGETS, WITH_OPEN_SIZES, check, floats, ops

SEQUENCE, FIRST = floats(2, 6, 3), floats(2, 1, 3, seed=1)


def test_if():
    def build(flag, x, y):
        a, b, c = parameter(FIRST), parameter(FIRST), parameter(FIRST)
        then, otherwise = [op.result(op.subtract(a, b)), op.result(a)], [op.result(op.abs(c)), op.result(op.exp(c))]
        branch = op.if_op(flag.output(0))
        branch.set_then_body(ov.Model(then, [a, b]))
        branch.set_else_body(ov.Model(otherwise, [c]))
        branch.set_input(y.output(0), a, c)
        branch.set_input(x.output(0), b, None)
        return [branch.set_output(then[1], otherwise[0]), branch.set_output(then[0], otherwise[1])]

    check_ir(build, np.bool_(True), FIRST, FIRST * 3, then=[[np.bool_(False), FIRST, FIRST * 3]], targets=TARGETS)


@pytest.mark.parametrize("dynamic", [False, [0, 1]])
@pytest.mark.parametrize("stride", [1, -1, 2, -2])
def test_tensor_iterator(stride, dynamic):
    size, ends = abs(stride), (0, -1) if stride > 0 else (-1, 0)
    first = FIRST.repeat(size, 1)

    def build(x, initial):
        part, state, weights = (
            parameter(first, dynamic=dynamic),
            parameter(first, dynamic=dynamic),
            parameter(floats(3)),
        )
        following = op.result(op.tanh(op.add(op.multiply(state, weights), part)))
        doubled = op.result(op.add(part, state))
        iterator = op.tensor_iterator()
        iterator.set_body(ov.Model([following, doubled], [part, state, weights]))
        iterator.set_sliced_input(part, x.output(0), ends[0], stride, size, ends[1], 1)
        iterator.set_merged_input(state, initial.output(0), following.output(0))
        iterator.set_invariant_input(weights, op.constant(floats(3)).output(0))
        every = iterator.get_concatenated_slices(following.output(0), ends[0], stride, size, ends[1], 1)
        return [every, *[iterator.get_iter_value(each.output(0), -1) for each in (following, doubled)]]

    check_ir(build, SEQUENCE, first, dynamic=dynamic, targets=WITH_OPEN_SIZES if stride == -1 else ["onnx"])


@pytest.mark.parametrize("count", [-1, 2, 9])
def test_a_loop_ends_by_its_count_or_its_condition(count):
    def build(limit, x):
        step, total = parameter(np.int32([0])), parameter(FIRST)
        again = op.result(op.less(step, np.int32([3])))
        following = op.result(op.add(op.multiply(total, np.float32(2)), op.convert(step, "f32")))
        loop = op.loop(limit.output(0), op.constant(True).output(0))
        loop.set_function(ov.Model([following, again], [total, step]))
        loop.set_special_body_ports([1, 1])
        loop.set_merged_input(total, x.output(0), following.output(0))
        return [
            loop.get_iter_value(following.output(0), -1),
            loop.get_concatenated_slices(following.output(0), 0, 1, 1, -1, 1),
        ]

    check_ir(build, np.int32(count), FIRST)


def variable(first, shape, following):
    info = ov.op.util.VariableInfo()
    info.data_shape, info.data_type, info.variable_id = ov.PartialShape(shape), ov.Type.f32, "memory"
    held = ov.op.util.Variable(info)
    after = following(op.read_value(held) if first is None else op.read_value(first, held))
    return [op.negative(after), op.assign(after, held)]


@pytest.mark.parametrize(
    "start", [lambda x: None, lambda x: op.constant(FIRST), op.exp], ids=["zeros", "constant", "computed"]
)
def test_a_variable_is_state(start):
    def build(x):
        return variable(start(x), FIRST.shape, lambda before: op.add(op.tanh(before), x))

    check_ir(build, FIRST, then=[[FIRST * 2], [FIRST * 3]], targets=TARGETS)


def test_a_variable_takes_the_batch_of_the_first_call():
    def build(x):
        return variable(op.exp(x), [-1, 1, 3], lambda before: op.add(op.tanh(before), x))

    check_ir(build, FIRST, then=[[FIRST * 2], [FIRST * 3]], dynamic=[0], targets=["onnx", "openvino"])


def test_a_cache_starts_empty_with_the_batch_of_the_first_call(tmp_path):
    def build(x, beams):
        empty = op.broadcast(np.float32(0), op.concat([op.gather(op.shape_of(x), [0], 0), np.int64([0, 3])], 0))
        return variable(empty, [-1, -1, 3], lambda before: op.concat([op.gather(before, beams, 0), x], 1))

    feeds = [[SEQUENCE, np.int32([0, 1])], [FIRST, np.int32([1, 1])], [FIRST * 2, np.int32([1, 0])]]
    caches = [SEQUENCE]
    for x, beams in feeds[1:]:
        caches.append(np.concatenate([caches[-1][beams], x], 1))
    source = saved(tmp_path, build, *feeds[0], dynamic=True)
    assert "If" not in ops(check(source, *feeds, want=[[-each] for each in caches], targets=["onnx", "openvino"]))
    with pytest.raises(nnport.NnportError, match="a variable that grows"):
        nnport.convert(source, to="tflite")


def test_a_stateful_decoder_goes_on_from_its_cache(tmp_path):
    llama = Llama(1)
    source = nnport.convert(llama.graph, tmp_path / "decoder.xml", stateful=True).files[0]
    steps = [llama.feed(2, length, past) for length, past in ((3, 0), (1, 3), (2, 4))]
    feeds = [[*list(step.values())[:3], np.int32([1, 0])] for step in steps]
    check(Path(source), *feeds, want=computed(source, feeds), targets=["onnx", "openvino"], atol=1e-4)

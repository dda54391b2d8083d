"""What an exported program has beside its operators: writes, state, sizes, control flow and types."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import nnport
from tests.frontends.pytorch.exports import Calling, archive, check_torch, eager, saved
from tests.harness import assert_close, floats, ints, load

ONNX = {"targets": ["onnx"]}


def written_through_views(x):
    y = x.clone()
    row, turned, flat = y[1], y.mT, y.view(-1)
    before = row * 1
    y[:, 1:3] += 1
    turned[0].mul_(2)
    flat[::5] = -1
    y.diagonal(0, 1, 2).zero_()
    y.chunk(2, -1)[1].relu_()
    y.unbind(1)[0].copy_(x[0, 0])
    y[y > 1.5] = 7
    y.narrow(2, 1, 1).unsqueeze_(0).sub_(3)
    y.as_strided((2,), (7,), 2).neg_()
    torch.add(x[0], 1, out=y[0]) if not torch.is_grad_enabled() else y[0].copy_(x[0] + 1)
    return before, row, turned, flat, y


def copies_and_views(x):
    """Each of these is a view of its input or a copy, depending on strides and types."""
    ways = [
        lambda y: y.reshape(-1), lambda y: y.mT.reshape(-1), lambda y: y[:, :2].flatten(1), lambda y: y.contiguous(),
        lambda y: y.mT.contiguous(), lambda y: y.float(), lambda y: y.int(), lambda y: y.to(torch.float32, copy=True),
        lambda y: F.dropout(y, 0.5, False), lambda y: y.detach(), lambda y: torch.einsum("bij->jib", y),
        lambda y: y[[0]],
    ]  # fmt: skip
    results = [x.clone() for _ in ways]
    for way, y in zip(ways, results):
        way(y).add_(1)
    return results


@pytest.mark.parametrize("function", [written_through_views, copies_and_views])
def test_a_write_reaches_every_view_and_no_copy(function):
    x = floats(2, 3, 4)
    check_torch(function, x)
    check_torch(function, x, more=[[floats(4, 3, 4)]], dynamic=[0], **ONNX)


def test_writes_in_core_aten():
    check_torch(written_through_views, floats(2, 3, 4), decomposed=True, **ONNX)


def test_a_write_in_place_keeps_the_type_that_it_writes_to():
    def narrowed(u, x):
        return u.clone().add_(u.int() * 3), x.half().mul_(x * 1e5).div_(1e5), (x > 0).__ior__(u > 9)

    check_torch(narrowed, np.uint8([1, 100, 200]), np.float32([0.1, -0.7, 0.05]), **ONNX)


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_buffer_that_is_written_is_state(decomposed):
    def streaming(m, x):
        m.history.copy_(m.history.roll(1, 0))
        m.history[0] = x
        m.calls += 1
        return m.history.sum(0) * m.scale / m.calls

    module = Calling(streaming, history=torch.ones(3, 2), calls=torch.tensor(0), scale=torch.tensor([2.0, 3]))
    more = [[floats(2, seed=seed)] for seed in range(1, 5)]
    source = archive(module, floats(2), decomposed=decomposed)
    assert [state.input.name for state in nnport.legalize(source).states] == ["history", "calls"]
    check_torch(module, floats(2), more=more, decomposed=decomposed, targets=["openvino", "tflite", "c"])


def test_a_state_beyond_32_bits_is_refused_for_openvino(tmp_path):
    source = archive(Calling(lambda m, x: x * m.clock.add_(1), clock=torch.tensor(2**40)), floats(2))
    with pytest.raises(nnport.NnportError, match="do not hold the state 'clock'"):
        nnport.convert(source, tmp_path / "m.xml")


def test_a_model_in_training_learns_its_statistics_and_is_warned_of(caplog, tmp_path):
    module = Calling(lambda m, x: m.norm(x) + m.norm.running_var + m.norm.running_mean, norm=nn.BatchNorm1d(3))
    nnport.convert(saved(torch.export.export(module, (torch.ones(4, 3),))), tmp_path / "m.onnx")
    assert "model.eval()" in caplog.text
    run = load(tmp_path / "m.onnx")
    for x in (floats(4, 3), floats(4, 3, seed=1)):
        assert_close(run({"xs_0": x})[0], module(torch.tensor(x)).detach().numpy())


def test_a_write_to_an_input_is_pointed_out(caplog):
    check_torch(lambda x: x.relu_() + 1, floats(3), **ONNX)
    assert "writes to its input 'xs_0'" in caplog.text


def test_arithmetic_on_sizes_needs_no_doubles():
    def sized(x):
        count, length = x.shape
        padded = F.pad(x, (0, -length % 4))
        return [
            padded.view(count, -1, 4), x[:, : length // 2], x * length**-0.5, x.new_ones(torch.sym_int(length / 3)),
            x[:, -torch.sym_min(length, 6) :], x.new_ones(torch.sym_int(length * 1.5)), torch.arange(length) / count,
        ]  # fmt: skip

    graph = check_torch(sized, floats(2, 10), more=[[floats(3, 7)], [floats(1, 21)]], dynamic=[0, 1])
    assert all(y.dtype != np.float64 for operation in graph.walk() for y in operation.outputs)


def test_a_size_times_a_fraction_is_rounded_as_in_doubles():
    """100 * 0.29 is 28.999999999999996."""

    def sized(x):
        counts = [
            torch.sym_int(n * factor) for n in (x.shape[0], 5 - x.shape[0]) for factor in (0.29, 0.7, 1.1, 1 / 49)
        ]
        return torch.stack([torch.scalar_tensor(count) for count in counts])

    check_torch(sized, floats(50), more=[[floats(n)] for n in (49, 54, 90, 95, 98, 100, 170, 200, 300)], dynamic=[0])


@pytest.mark.parametrize("decomposed", [False, True])
def test_a_resize_by_a_fraction_picks_the_same_pixels_at_every_size(decomposed):
    def resized(x):
        return [F.interpolate(x, scale_factor=0.7, mode=mode) for mode in ("nearest", "nearest-exact")]

    check_torch(resized, floats(1, 1, 20, 14), more=[[floats(1, 1, 90, 9)]], dynamic=[2, 3], decomposed=decomposed)


class Pair(nn.Module):
    def forward(self, x, y):
        return x + y[1::2]


def test_sizes_keep_to_what_the_export_allows(tmp_path, caplog):
    count = torch.export.Dim("count", min=3, max=40)
    program = torch.export.export(
        Pair(), (torch.ones(4, 2), torch.ones(9, 2)), dynamic_shapes=[{0: count}, {0: 2 * count + 1}]
    )
    source, output = saved(program), tmp_path / "m.onnx"
    done = nnport.convert(source, output, verify=True)
    assert done.verification and "<= 40" in caplog.text
    assert done.inputs[1].shape == [f"2 * {done.inputs[0].shape[0]} + 1", 2]
    caplog.clear()
    assert nnport.convert(source, output, inputs="x[5,2],y[11,2]").outputs[0].shape == [5, 2]
    assert not caplog.text
    reasons = {
        "x[50,2],y[101,2]": "<= 40, where .* is axis 0 of 'x'",
        "x[5,2],y[10,2]": "11 here",
        "x[5,3]": "fixed at 2",
    }
    for inputs, reason in reasons.items():
        with pytest.raises(nnport.NnportError, match=reason):
            nnport.convert(source, output, inputs=inputs)


def test_a_branch_that_the_export_took_by_size_is_not_taken_for_granted(tmp_path, caplog):
    source = archive(lambda x: x + 1 if x.shape[0] % 2 else x - 1, floats(5), dynamic=[0])
    nnport.convert(source, tmp_path / "m.onnx")
    assert "% 2" in caplog.text
    with pytest.raises(nnport.NnportError, match="% 2"):
        nnport.convert(source, tmp_path / "m.onnx", inputs="xs_0[6]")
    with pytest.raises(nnport.NnportError, match="% 2"):
        nnport.convert(source, tmp_path / "m.onnx", batch=6)
    assert nnport.convert(source, tmp_path / "m.onnx", batch=7).operators_after == {"Add": 1}


def by_size(x):
    return x + 1 if x.shape[1] > 4 and x.shape[1] // 3 % 2 != 0 and math.floor(x.shape[1] / 4) < 3 else x - 1


@pytest.mark.parametrize("suffix", [".onnx", ".xml", ".tflite"])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_the_result_fails_at_sizes_that_take_another_branch(tmp_path, suffix, dtype):
    source = archive(by_size, np.ones((2, 5), dtype), dynamic=[0, 1])
    done = nnport.convert(source, tmp_path / f"m{suffix}", batch=2, verify=dtype is np.float32)
    assert done.outputs[0].shape == done.inputs[0].shape
    for length in (1, 3, 5, 6, 9, 15):
        x, run = ints(2, length, dtype=dtype), load(done.files[0])
        if length in (5, 9):
            assert_close(run({"xs_0": x}), [by_size(x)])
        else:
            with pytest.raises(Exception, match=r"(?i)broadcast|shape|eltwise"):
                run({"xs_0": x})


def test_a_size_that_was_exported_as_a_multiple_is_checked(tmp_path):
    def padded(x):
        return x + 1 if x.shape[0] % 4 == 0 else x - 1

    sizes = {"xs": ({0: 4 * torch.export.Dim("count")},)}
    program = torch.export.export(Calling(padded), (torch.ones(8),), dynamic_shapes=sizes)
    run = load(nnport.convert(saved(program), tmp_path / "m.onnx", verify=True).files[0])
    assert_close(run({"xs_0": floats(12)}), [floats(12) + 1])
    with pytest.raises(Exception, match="exported for a size of 4"):
        run({"xs_0": floats(10)})


def test_a_table_of_positions_needs_no_check(tmp_path):
    positioned = Calling(lambda m, x: x + m.table[: x.shape[0]], table=torch.rand(9))
    done = nnport.convert(archive(positioned, floats(5), dynamic=[0]), tmp_path / "m.onnx")
    assert set(done.operators_after) <= {"Add", "Shape", "Slice"}
    with pytest.raises(Exception, match="broadcast"):
        load(done.files[0])({"xs_0": floats(10)})


def test_branches_and_loops():
    def flow(m, x):
        y = torch.cond(x.sum() > 0, lambda x: m.dense(x) + x.shape[0], lambda x: x.sin(), (x,))
        steps, grown = torch.while_loop(
            lambda i, v: v.abs().sum() < 50, lambda i, v: (i + 1, v * 2 + x), (torch.zeros(()), y)
        )
        return grown, steps

    torch.manual_seed(0)
    more = [[floats(4, 3, high=0)], [floats(2, 3, low=30, high=40)]]
    check_torch(Calling(flow, dense=nn.Linear(3, 3).requires_grad_(False)), floats(2, 3, low=0), more=more, dynamic=[0])


def test_the_blocks_of_no_grad_and_autocast():
    def wrapped(m, x):
        with torch.no_grad():
            y = x * 2
            y[0] += 1
        with torch.autocast("cpu", torch.bfloat16):
            low = m.dense(y).relu()
            with torch.autocast("cpu", enabled=False):
                exact = m.dense(y)
        return low.float(), exact

    torch.manual_seed(0)
    graph = check_torch(Calling(wrapped, dense=nn.Linear(8, 4)), floats(2, 8), rtol=2e-2, atol=2e-2)
    assert {each.output.dtype.name for each in graph.find("Gemm")} == {"bfloat16", "float32"}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_in_half_precision(dtype):
    torch.manual_seed(0)
    layers = nn.Sequential(
        nn.Conv1d(4, 4, 3), nn.BatchNorm1d(4), nn.TransformerEncoderLayer(8, 2, 16, activation="gelu")
    )
    module = Calling(lambda m, x: m.layers(x.to(dtype)).float(), layers=layers.to(dtype))
    check_torch(module, floats(2, 4, 10), rtol=0.05, atol=0.05)


def test_weights_may_be_strided_and_share_their_storage():
    stored = torch.tensor(floats(64, 200))
    parts = {"turned": stored.T, "gapped": stored[3:, ::3], "row": stored[5], "spread": stored[0, :4].expand(3, 4)}
    parts |= {"narrow": stored.bfloat16()[1:].T, "empty": stored[:0], "unit": torch.polar(stored[0], stored[1])}

    def scaled(m, x):
        return [x * getattr(m, name).float() for name in list(parts)[:-1]], (m.unit * x).imag

    check_torch(Calling(scaled, **parts), floats(1), **ONNX)


def test_tied_weights_are_stored_once(tmp_path):
    torch.manual_seed(0)
    module = Calling(
        lambda m, ids: m.head(m.table(ids).tanh()), table=nn.Embedding(1000, 32), head=nn.Linear(32, 1000, False)
    )
    module.head.weight = module.table.weight
    ids = np.array([[1, 999, 5], [0, 7, 7]])
    source = archive(module, ids, dynamic=[0, 1])
    assert len(nnport.parse(source).constants()) == 1
    for suffix in (".onnx", ".xml", ".tflite"):
        path = tmp_path / f"m{suffix}"
        assert nnport.convert(source, path).size < 1.1 * module.table.weight.nbytes
        assert_close(load(path)({"xs_0": ids[:1]}), eager(module, [[ids[:1]]])[0])

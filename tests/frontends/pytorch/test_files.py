"""Archives and their look-alikes, names, the Python objects that convert, and that nothing in a file runs."""

import collections
import io
import json
import pickle
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import nnport
from tests.commands import in_a_new_process
from tests.frontends.pytorch.exports import archive, eager
from tests.harness import assert_close, floats, load

X = floats(2, 3)


@pytest.fixture(scope="module")
def module():
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Dropout(), nn.Linear(4, 2))


@pytest.fixture(scope="module")
def sound(module):
    return archive(module, X, dynamic=[0])


def repacked(source, path, changes=(), compression=zipfile.ZIP_STORED):
    """`changes` give new bytes, or a function that edits the JSON, by the end of an entry's name."""
    with zipfile.ZipFile(io.BytesIO(source)) as old, zipfile.ZipFile(path, "w", compression) as new:
        for name in old.namelist():
            content = old.read(name)
            for ending, change in dict(changes).items():
                if name.endswith(ending) and callable(change):
                    change(edited := json.loads(content))
                    content = json.dumps(edited)
                elif name.endswith(ending):
                    content = change
            if content is not None:
                new.writestr(name, content)
    return path


def nodes(program):
    return program["graph_module"]["graph"]["nodes"]


def test_converting_needs_no_torch(module, sound, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('there is no torch here')")
    (tmp_path / "model.pt2").write_bytes(sound)
    run = in_a_new_process("convert", "model.pt2", "-o", "model.onnx", cwd=tmp_path, path=[tmp_path])
    assert run.status == 0, run.err
    assert_close(load(tmp_path / "model.onnx")({"input": floats(5, 3)}), eager(module, [[floats(5, 3)]])[0])


def test_an_archive_that_was_zipped_again_or_renamed_gives_the_same(sound, tmp_path):
    nnport.convert(repacked(sound, tmp_path / "m.pt2"), tmp_path / "plain.onnx")
    nnport.convert(repacked(sound, tmp_path / "m.zip", compression=zipfile.ZIP_DEFLATED), tmp_path / "packed.onnx")
    assert (tmp_path / "plain.onnx").read_bytes() == (tmp_path / "packed.onnx").read_bytes()


def test_a_parsed_graph_can_be_stored_and_cut(module, sound, tmp_path):
    nnport.save(nnport.parse(sound), tmp_path / "m.pkl")
    nnport.convert(tmp_path / "m.pkl", tmp_path / "m.onnx", outputs="relu")
    assert_close(load(tmp_path / "m.onnx")({"input": X}), eager(module[:2], [[X]])[0])


Boxes = collections.namedtuple("Boxes", "corners scores")


class Nested(nn.Module):
    def forward(self, Image, past, scale, unused=None, *, extras):
        boxes = Boxes(Image * scale, past[0] + past[1])
        return {"boxes": boxes, "Image": Image, "none": None, "add": extras["bias"] + 1, "twice": boxes.scores}


def test_ports_are_named_after_arguments_and_keys(tmp_path):
    examples = {
        "Image": torch.ones(2),
        "past": [torch.ones(3), torch.ones(3)],
        "scale": 2,
        "extras": {"bias": torch.ones(1)},
    }
    done = nnport.convert(Nested(), tmp_path / "m.onnx", example_inputs=examples)
    assert [each.name for each in done.inputs] == ["Image", "past_0", "past_1", "extras_bias"]
    assert [each.name for each in done.outputs] == ["boxes_corners", "boxes_scores", "Image_1", "add", "twice"]
    assert [each.name for each in nnport.parse(archive(lambda x: (x + 1, [x * 2]), X)).outputs] == [
        "output_0",
        "output_1_0",
    ]


def test_a_module_is_converted_as_in_evaluation_and_left_as_it_was(module, tmp_path):
    module.train()
    batch = [{0: torch.export.Dim.DYNAMIC}]
    nnport.convert(module, tmp_path / "m.xml", example_inputs=torch.ones(2, 3), dynamic_shapes=batch)
    assert all(part.training for part in module.modules())
    assert_close(load(tmp_path / "m.xml")({"input": floats(5, 3)}), eager(module, [[floats(5, 3)]])[0])
    program = torch.export.export(module.eval(), (torch.ones(2, 3),))
    assert nnport.inspect(program).operators == {"aten.linear": 2, "aten.relu": 1, "aten.dropout": 1}
    assert program.example_inputs is not None


@pytest.mark.parametrize(
    ("keywords", "reason"),
    [({}, "needs example_inputs"), ({"example_inputs": torch.ones(7)}, "torch.export cannot export the model")],
)
def test_a_module_that_cannot_be_exported_says_why(module, keywords, reason, tmp_path):
    with pytest.raises(nnport.NnportError, match=reason):
        nnport.convert(module, tmp_path / "m.onnx", **keywords)


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_neither_reading_nor_verifying_runs_anything_in_the_archive(module, sound, tmp_path, cli):
    made = tmp_path / "made"
    code = f"open({str(made)!r}, 'w')"

    def with_code(program):
        program["guards_code"] = [code]
        result = program["graph_module"]["graph"]["tensor_values"]["relu"]
        result["sizes"][0]["as_expr"]["expr_str"] = code

    torch.save(MakesAFile(made), samples := io.BytesIO())
    repacked(sound, tmp_path / "m.pt2", {"sample_inputs/model.pt": samples.getvalue(), "models/model.json": with_code})
    run = cli("convert", "m.pt2", "-o", "m.onnx", "--verify")
    assert (run.status, made.exists()) == (0, False) and "agrees with PyTorch" in run.out

    def pickled(weights):
        weights["config"]["0.weight"] |= {"use_pickle": True, "path_name": "weight_0"}

    repacked(sound, tmp_path / "w.pt2", {"weights_config.json": pickled, "weight_0": pickle.dumps(MakesAFile(made))})
    assert "stored as a pickle" in cli("verify", "w.pt2", "m.onnx").err
    assert not made.exists()
    torch.load(io.BytesIO(samples.getvalue()), weights_only=False).close()
    assert made.exists()


def test_verifying_calls_no_operator_that_reaches_outside(sound, tmp_path):
    from nnport.runtimes.pytorch import PyTorch
    from nnport.runtimes.runtime import Job

    def mapping_a_file(program):
        given = {"filename": {"as_string": str(tmp_path / "made")}, "shared": {"as_bool": True}, "size": {"as_int": 8}}
        inputs = [{"name": name, "arg": arg} for name, arg in given.items()]
        nodes(program).insert(0, {"target": "torch.ops.aten.from_file.default", "inputs": inputs, "outputs": []})

    path = repacked(sound, tmp_path / "m.pt2", {"models/model.json": mapping_a_file})
    with pytest.raises(ValueError, match=r"aten\.from_file does, so it was not run"):
        PyTorch(Job(path)).run({"input": X})
    assert not (tmp_path / "made").exists()


def test_verifying_finds_a_wrong_conversion(sound, tmp_path):
    def with_tanh(program):
        nodes(program)[1]["target"] = "torch.ops.aten.tanh.default"

    nnport.convert(repacked(sound, tmp_path / "other.pt2", {"models/model.json": with_tanh}), tmp_path / "m.onnx")
    assert nnport.verify(sound, tmp_path / "m.onnx").status == "failed"


WRONG_TANH = "import nnport; nnport.register_backend('onnx', op='Tanh')(lambda b, x: b.Sigmoid(x))"


def test_a_fault_is_traced_past_a_write_through_a_view(tmp_path):
    def written(x):
        (y := x.exp())[:, 1:] *= 2
        return y.tanh() + 1

    (tmp_path / "m.pt2").write_bytes(archive(written, X))
    (tmp_path / "plugin.py").write_text(WRONG_TANH)
    run = in_a_new_process("convert", "m.pt2", "-o", "m.onnx", "--verify", "--plugin", "plugin.py", cwd=tmp_path)
    assert run.status == 3 and "from aten.tanh" in run.out + run.err


def versioned(major):
    return {"models/model.json": lambda program: program["schema_version"].update(major=major, minor=3)}


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        (versioned(9), r"schema version 9\.3, which is too new"),
        (versioned(7), r"schema version 7\.3, which is too old"),
        ({"weight_0": b"1234"}, "lies outside its storage"),
        ({"weight_0": None}, "lacks data/weights/weight_0"),
        ({"byteorder": b"big"}, "big-endian"),
        ({"models/model.json": b"{"}, "damaged"),
        ({"models/model.json": lambda program: nodes(program).pop(0)}, "damaged"),
    ],
)
def test_an_archive_that_cannot_be_read_says_why(sound, changes, reason, tmp_path):
    with pytest.raises(nnport.NnportError, match=reason):
        nnport.convert(repacked(sound, tmp_path / "m.pt2", changes), tmp_path / "m.onnx")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "write", "kind"),
    [
        ("m.pt", lambda module, path: torch.jit.trace(module.eval(), torch.ones(3)).save(path), "TorchScript"),
        ("m.pth", lambda module, path: torch.save(module.state_dict(), path), "state dict"),
        ("m.pt2", lambda module, path: torch.save(module, path), "state dict or a checkpoint"),
        ("m.bin", lambda module, path: torch.save({}, path, _use_new_zipfile_serialization=False), "state dict"),
        ("m.safetensors", lambda module, path: safetensors.torch.save_model(module, path), "safetensors file"),
    ],
)
def test_a_file_without_a_graph_is_named_with_the_way_to_export_it(module, name, write, kind, cli):
    write(module, name)
    run = cli("convert", name, "-o", "m.onnx")
    assert run.status == 1 and kind in run.err and "torch.export.save(torch.export.export(" in run.err


def test_a_truncated_archive_is_called_so(sound, cli, tmp_path):
    (tmp_path / "m.pt2").write_bytes(sound[: len(sound) // 2])
    assert "truncated" in cli("convert", "m.pt2", "-o", "m.onnx").err


@torch.library.custom_op("example::blend", mutates_args=())
def blend(x: torch.Tensor, others: list[torch.Tensor], share: float = 0.5, negate: bool = False) -> torch.Tensor:
    return (x + share * sum(others)) * (-1 if negate else 1)


@torch.library.custom_op("example::clear", mutates_args=["x"])
def clear(x: torch.Tensor) -> None:
    x.zero_()


blend.register_fake(lambda x, *_, **__: torch.empty_like(x))
PLUGIN = """
import nnport

@nnport.register_legalizer("pytorch", op="example.blend")
def blend(b, x, others, *, share=0.5):
    return b.Add(x, b.Mul(b.Sum(*others), share))
"""


def test_a_plugin_adds_an_operator(tmp_path, cli):
    (tmp_path / "m.pt2").write_bytes(archive(lambda x: blend(x, [x, x * 2], 0.25), X))
    (tmp_path / "negated.pt2").write_bytes(archive(lambda x: blend(x, [x], negate=True), X))
    (tmp_path / "plugin.py").write_text(PLUGIN)
    assert "example.blend (1)" in cli("convert", "m.pt2", "-o", "m.onnx").err
    assert in_a_new_process("convert", "m.pt2", "-o", "m.onnx", "--plugin", "plugin.py", cwd=tmp_path).status == 0
    assert_close(load(tmp_path / "m.onnx")({"xs_0": X}), [X * np.float32(1.75)])
    run = in_a_new_process("convert", "negated.pt2", "-o", "m.onnx", "--plugin", "plugin.py", cwd=tmp_path)
    assert "its argument negate is not supported" in run.err


def test_an_unknown_operator_that_only_writes_is_not_dropped(tmp_path):
    def cleared(x):
        clear(y := x + 1)
        return y

    with pytest.raises(nnport.NnportError, match=r"example\.clear"):
        nnport.convert(archive(cleared, X), tmp_path / "m.onnx")

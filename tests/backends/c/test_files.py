"""The source file and the header, as a firmware project takes them."""

import json
import re
import shutil
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

import nnport
from nnport.backends.c import library
from tests.backends.c import machines
from tests.backends.c.machines import STRICT, command
from tests.backends.c.written import symbols, written
from tests.commands import EXAMPLE, ROOT
from tests.harness import floats, load, load_litert, onnx_model
from tests.transforms.quantize.networks import residual_cnn, to_int8

RELU = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
HOSTILE = 'a*/ #error "\\??/\n/* é\u202e%s{0}$x\\'


def test_the_kernels_compile_as_they_are(tmp_path):
    folder = resources.files("nnport.backends.c") / "kernels"
    files = "placeholders compiler program arithmetic fixed_point window conv conv_int8 depthwise_int8 dense_int8"
    files = [*files.split(), "pooling", "rows", "indexing", "resize"]
    assert sorted(files) == sorted(file.name.removesuffix(".c") for file in folder.iterdir())
    texts = [(folder / f"{name}.c").read_text() for name in files]
    own = set(library.identifiers("".join(texts)))
    instances = [each for each in library.needed_by(" ".join(own)) if each not in "".join(texts)]
    (tmp_path / "all.c").write_text("\n".join([*texts[:3], *instances, *texts[3:]]))
    assert command("cc", *STRICT, "-Wno-unused-function", "-fsyntax-only", "all.c", cwd=tmp_path) == ""
    assert not [name for name in own if re.search("_(init|run|tensor|inputs|outputs|inner|trace)$", name)]


def test_it_has_no_mutable_globals_no_heap_and_only_the_kernels_that_it_uses(tmp_path):
    written(EXAMPLE, tmp_path)
    found = symbols(tmp_path)
    assert {name for name, kind in found.items() if kind in "TR"} == {
        f"model_{n}" for n in ("init", "run", "inputs", "outputs")
    }
    assert set(found.values()) <= set("TtRrU")
    assert {name for name, kind in found.items() if kind == "U"} <= {"expf", "memcpy", "memmove", "memset"}
    code = (tmp_path / "model.c").read_text()
    assert "int8_t *weights" not in code and "average" not in code
    assert "for Conv2D 'Conv2D'" in code


def test_several_models_link_into_one_cpp_program(tmp_path):
    nnport.convert(onnx_model(RELU), tmp_path / "wake word.c")
    to_int8(residual_cnn(), tmp_path / "2nd-stage.c", io_type="int8")
    (tmp_path / "main.cpp").write_text("""
        #include "wake word.h"
        #include "2nd-stage.h"
        alignas(16) static char arena[WAKE_WORD_ARENA_BYTES + MODEL_2ND_STAGE_ARENA_BYTES];
        int main() {
            wake_word_input_0(arena)[1] = 7;
            return wake_word_run(arena) || wake_word_output_0(arena)[1] != 7 || model_2nd_stage_run(arena)
                || model_2nd_stage_inputs[0].scale == 0 || model_2nd_stage_outputs[0].shape[1] != 10;
        }
    """)
    command("cc", *STRICT, "-O3", "-c", "wake word.c", "2nd-stage.c", cwd=tmp_path)
    command("c++", *STRICT[1:], "main.cpp", "wake word.o", "2nd-stage.o", "-o", "both", cwd=tmp_path)
    assert command("./both", cwd=tmp_path) == ""


def test_names_stay_text(tmp_path):
    model = onnx_model("g (float[2] x) => (float[2] y) { a = Softmax(x) y = Relu(a) }")
    first, second = model.graph.node
    model.graph.input[0].name = first.input[0] = first.name = HOSTILE
    model.graph.output[0].name = second.output[0] = second.name = HOSTILE[::-1]
    first.output[0] = second.input[0] = '"*/??/\\'
    model.metadata_props.add(key=HOSTILE, value=HOSTILE)
    assert written(model, tmp_path, verify=True).verification
    assert load(tmp_path / "model.c")({HOSTILE: np.float32([0, 0])})[0].tolist() == [0.5, 0.5]
    assert all(file.read_bytes().isascii() for file in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "index", "status"),
    [
        ("y = Gather(x, i)", [[-4], [3]], 0),
        ("y = Gather(x, i)", [[4], [0]], 1),
        ("y = Gather(x, i)", [[0], [2**32]], 1),
        ("y = GatherElements(x, i)", [[-5], [0]], 1),
        ("y = GatherND(x, i)", [[-(2**63)], [0]], 1),
        ("y = ScatterND(x, i, i)", [[0], [2**31]], 1),
        ("y = ScatterElements(x, i, i)", [[4], [0]], 1),
        ("a = Transpose(i) y = Div(x, a)", [[-1], [0]], 2),
        ("a = Transpose(i) y = Mod(x, a)", [[-1], [1]], 0),
    ],
)
def test_a_bad_input_is_an_error_and_reaches_nowhere(body, index, status, tmp_path):
    written(onnx_model(f"g (int64[4, 1] x, int64[2, 1] i) => (y) {{ {body} }}"), tmp_path)
    assert machines.sanitized(tmp_path, [[np.full((4, 1), -(2**63)), np.array(index)]]).status == status


def test_a_dynamic_batch_becomes_one_and_any_other_open_size_is_refused(cli):
    Path("m.onnx").write_bytes(onnx_model(RELU.replace("[2]", "[N, T, 3]")).SerializeToString())
    run = cli("convert", "m.onnx", "-o", "m.c")
    assert run.status == 1 and "--inputs 'x[1,N,3]'" in run.err
    assert not Path("m.c").exists()
    run = cli("convert", "m.onnx", "-o", "m.c", "--inputs", "x[?,5,3]", "--verify")
    assert run.status == 0 and "float32[1,5,3]" in run.out
    assert run.err.count("The dynamic batch becomes 1") == 1
    assert cli("verify", "m.onnx", "m.c").status == 0
    assert "batch" not in cli("convert", "m.onnx", "-o", "m.c", "--inputs", "x[?,5,3]", "--batch", "2").err


def test_a_result_whose_shape_depends_on_the_data_is_refused(tmp_path):
    with pytest.raises(nnport.NnportError, match=r"NonZero \(1\).* only known at run time\nCut"):
        written(onnx_model("g (float[4] x) => (float[1, ?] y) { a = NonZero(x) y = Cast<to = 1>(a) }"), tmp_path)


def test_a_header_that_nnport_did_not_write_is_not_replaced(tmp_path):
    for _ in range(2):
        written(onnx_model(RELU), tmp_path)
    (tmp_path / "model.h").write_text("int mine;")
    with pytest.raises(nnport.NnportError, match=r"model\.h, which exists"):
        written(onnx_model(RELU), tmp_path)
    assert (tmp_path / "model.h").read_text() == "int mine;"


def test_the_summary_and_the_report_give_the_memory_to_the_byte(cli):
    run = cli("convert", EXAMPLE, "-o", "model.c", "--report", "report.html")
    arena = re.search(r"MODEL_ARENA_BYTES (\d+)", Path("model.h").read_text())[1]
    command("cc", "-c", "model.c", cwd=".")
    arrays = re.findall(r"^\d+ (\d+) r [a-z_]+_\d+$", command("nm", "-S", "-td", "model.o", cwd="."), re.MULTILINE)
    assert f" {arena} bytes of arena" in run.out
    assert f" {sum(map(int, arrays))} bytes of constants" in run.out
    report = Path("report.html").read_text()
    assert f"Arena of {arena} bytes" in report and "image:0: 3072 bytes at" in report
    assert json.loads(cli("convert", EXAMPLE, "-o", "model.c", "--json").out)["footprint"]["arena_bytes"] == int(arena)


def test_verifying_finds_a_damaged_layer(tmp_path):
    written(residual_cnn(), tmp_path)
    path = tmp_path / "model.c"
    assert nnport.verify(residual_cnn(), path).inner_tensors >= 3
    path.write_text(path.read_text().replace(".low = 0.0f, .high = 6.0f", ".low = 0.05f, .high = 6.0f"))
    found = nnport.verify(residual_cnn(), path)
    assert (found.status, found.fault.tensor) == ("failed", "r2")


def test_only_verifying_needs_a_compiler(tmp_path, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert to_int8(residual_cnn(), tmp_path / "model.c").error < 0.05
    with pytest.raises(nnport.NnportError, match="there is no no-such-compiler"):
        written(residual_cnn(), tmp_path, verify=True)


def test_halves_round_as_numpy_does(tmp_path):
    text = """g (float16[65536] h, float[65536] x) => (float[65536] y, float16[65536] g) {
        y = Cast<to = 1>(h)  g = Cast<to = 10>(x)
    }"""
    written(onnx_model(text), tmp_path)
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    with np.errstate(all="ignore"):
        singles = (halves.astype(np.float32) + np.roll(halves, 1)) / 2 * np.where(floats(2**16) > 0, 1, np.float32(1.3))
        want = [halves.astype(np.float32), singles.astype(np.float16)]
    for pair in zip(load(tmp_path / "model.c")({"h": halves, "x": singles}), want):
        np.testing.assert_array_equal(*pair)


def test_the_example_builds_with_one_command(tmp_path):
    source = (ROOT / "examples" / "tiny_cnn.tflite").read_bytes()
    done = nnport.convert(source, tmp_path / "cnn.c")
    command("cc", "-I.", ROOT / "examples" / "firmware" / "main.c", "cnn.c", "-lm", "-o", "classify", cwd=tmp_path)
    picture = np.stack([*np.indices((16, 16))[::-1] / 15, np.full((16, 16), 0.5)], -1)[None].astype(np.float32)
    (want,) = load_litert(source)({done.inputs[0].name: picture})
    assert command("./classify", cwd=tmp_path).startswith(f"Class {want.argmax()}, with probability {want.max():.3f},")


@pytest.mark.parametrize("compiler", ["cc", "clang"])
@pytest.mark.parametrize("quantize", [None, "int8"])
def test_a_layer_narrower_than_its_kernel_s_blocks_gives_no_warning(compiler, quantize, tmp_path):
    if not shutil.which(compiler):
        pytest.skip(f"it needs {compiler}")
    model = onnx_model("g (float[1, 5] x) => (float[1, 3] y) { y = Gemm(x, w, b) }", w=floats(5, 3), b=floats(3))
    written(model, tmp_path, quantize=quantize, calibration=quantize and floats(8, 5))
    for level in ("-O0", "-O2", "-O3"):
        assert command(compiler, *STRICT, level, "-c", "model.c", cwd=tmp_path) == ""

"""Each workaround against its reproducer. With another release of a runtime, `-rs` lists those that it has fixed."""

import importlib.metadata
import json
import os
import platform
from pathlib import Path

import pytest

import nnport
from nnport.backends import x86
from nnport.backends.registry import TARGETS
from nnport.runtimes.runtime import Job
from nnport.runtimes.workers import Workers
from tests.backends.onnx.reproducers import REPRODUCERS as ONNXRUNTIME
from tests.backends.openvino.reproducers import REPRODUCERS as OPENVINO
from tests.backends.tflite.reproducers import REPRODUCERS as LITERT
from tests.harness import assert_close, run_converted

REPRODUCERS = {"onnx": ONNXRUNTIME, "openvino": OPENVINO, "tflite": LITERT}
each_workaround = pytest.mark.parametrize(
    ("target", "name"), [(target, name) for target in REPRODUCERS for name in TARGETS[target].workarounds]
)


def is_measured_here(workaround):
    """The runtimes pick kernels by the processor. The reproducers were tried on x86 without VNNI, on several cores."""
    flags = set(Path("/proc/cpuinfo").read_text().split()) if platform.system() == "Linux" else set()
    if "avx2" not in flags or flags & {"avx512_vnni", "avx_vnni"} or len(os.sched_getaffinity(0)) < 2:
        return False
    return workaround.processor in ("", x86.NO_VNNI, *[x86.NO_AVX512] * ("avx512f" not in flags))


@pytest.fixture(scope="module")
def workers():
    """Without its workaround, a model may crash the runtime."""
    with Workers() as started:
        yield started


def converted(target, name, folder, *skipped):
    reproducer, path = REPRODUCERS[target][name], folder / f"model{TARGETS[target].suffixes[0]}"
    options = {"pipeline": "none", "skip": ()} | (reproducer.options or {})
    return nnport.convert(reproducer.source, path, **options | {"skip": [*options["skip"], *skipped]})


@pytest.mark.parametrize("target", REPRODUCERS)
def test_the_table_and_the_reproducers_agree(target):
    table = TARGETS[target].workarounds
    assert sorted(table) == sorted(REPRODUCERS[target])
    assert all(each.versions and each.fault.endswith(".") for each in table.values())


@each_workaround
def test_it_is_right_with_the_workaround(target, name, tmp_path):
    (feeds, want), done = REPRODUCERS[target][name].cases(), converted(target, name, tmp_path)
    assert name in done.workarounds
    assert_close(run_converted(done, feeds), want, atol=REPRODUCERS[target][name].atol)


@each_workaround
def test_it_is_wrong_without(target, name, tmp_path, workers):
    (feeds, want), done = REPRODUCERS[target][name].cases(), converted(target, name, tmp_path, name)
    assert name not in done.workarounds
    runtime, workaround = TARGETS[target].runtime, TARGETS[target].workarounds[name]
    outputs = [tensor.name for tensor in nnport.parse(REPRODUCERS[target][name].source).outputs]
    answer = workers.run(runtime, Job(Path(done.files[0]), feeds, outputs))
    if answer.problem or any(isinstance(results, str) for results in answer.results):
        return
    try:
        got = [[results[output] for output in outputs] for results in answer.results]
        assert_close(got, want, atol=REPRODUCERS[target][name].atol)
    except AssertionError:
        return
    version = ".".join(importlib.metadata.version(runtime.package).split(".")[:2])
    is_due = version in workaround.versions and is_measured_here(workaround) and not REPRODUCERS[target][name].is_race
    verdict = pytest.fail if is_due else pytest.skip
    verdict(f"{runtime.title} {version} is right without {name} on this processor")


def test_the_summary_and_the_report_name_those_applied(cli):
    Path("source.onnx").write_bytes(OPENVINO["nearly_gelu"].source.SerializeToString())
    run = cli("convert", "source.onnx", "-o", "m.xml", "-v", "--report", "report.html")
    assert "nearly_gelu 1" in run.out
    assert "constants are only near a Gelu" in Path("report.html").read_text()
    run = cli("convert", "source.onnx", "-o", "m.xml", "--skip", "nearly_gelu", "--json")
    assert json.loads(run.out)["workarounds"] == {}


def test_they_are_listed(cli):
    listed = {(row["target"], row["name"]) for row in json.loads(cli("list", "workarounds", "--json").out)}
    assert listed == {(target, name) for target in REPRODUCERS for name in REPRODUCERS[target]}

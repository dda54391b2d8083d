"""One program through every pipeline to each target, and what went wrong."""

import pickle
import random
import re
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

import nnport
from tests import harness
from tests.differential.programs import FEEDS, Unsuitable, require

KINDS = ("tensorflow", "tflite", "onnx")
PIPELINES = ("none", "default", "micro", "npu")
OPSETS = (None,) * 8 + tuple(range(11, 24))


@dataclass(frozen=True)
class Route:
    pipeline: str
    target: str


ROUTES = [Route(pipeline, target) for pipeline in PIPELINES for target in harness.WITH_OPEN_SIZES]
ROUTES += [Route("none", "c"), Route("micro", "c")]  # Compiling takes longer than the rest of a route.


@dataclass
class Fault:
    kind: str  # wrong, refused, raised, unrunnable or crashed.
    route: Route
    message: str


@dataclass
class Source:
    model: object
    feeds: list
    results: list  # For each feed, for each output.
    tolerances: list
    options: dict


def draw(kind, seed):
    if kind == "onnx":
        from tests.differential.onnx_graphs import OnnxDrawing as Drawing
    else:
        from tests.differential.tensorflow_graphs import TensorFlowDrawing as Drawing
    program = Drawing(kind, seed).draw()
    program.settings["target_opset"] = random.Random(seed).choice(OPSETS)
    return program


def source_of(program):
    """The model, and what its own runtime computes. That must be what its steps computed one by one."""
    suffix, options = ":0" * (program.kind == "tensorflow"), {}
    feeds = [{x.name + suffix: x.values[feed] for x in program.inputs} for feed in FEEDS]
    tolerances = [[_tolerance(y, feed) for y in program.outputs] for feed in FEEDS]
    try:
        if program.kind == "onnx":
            from tests.differential.onnx_graphs import onnx_file

            run = harness.load_onnx(model := onnx_file(program), optimize=False)
        else:
            from tests.differential.tensorflow_graphs import graph_def, tflite_file

            if program.kind == "tflite":
                run = harness.load_litert(model := tflite_file(program))
            else:
                options = {"outputs": [f"y{index}:0" for index in range(len(program.outputs))]}
                run = harness.load_tensorflow(model := graph_def(program)[0], options["outputs"])
        results = [list(map(np.asarray, run(feed))) for feed in feeds]
        if program.settings.get("weights") == "int8":
            tolerances = [_quantized_tolerances(run, *each) for each in zip(feeds, results)]
    except Exception as failure:  # Whatever its runtime raises, the source does not run.
        raise Unsuitable from failure
    for feed in FEEDS:
        for result, y, tolerance in zip(results[feed], program.outputs, tolerances[feed]):
            rounded = program.settings.get("weights", "float") != "float"
            bound = 0.1 * np.abs(y.values[feed]).max() if rounded else tolerance
            require(not _mismatch(result, y.values[feed], bound))
            require(not rounded or np.max(tolerance) <= 2 * bound)
    return Source(model, feeds, results, tolerances, options)


def _tolerance(y, feed):
    size = np.abs(y.values[feed].astype(float))
    return 1e-4 * size + 2e-5 * size.max() + y.drift(feed).max() if y.kind == "f" else 0


def _quantized_tolerances(run, feed, results):
    """How far each output moves when the last bit of each 8-bit input changes, and two of its own steps."""
    numbers, moves = np.random.default_rng(0), []
    for _ in range(6):
        step = {name: np.ptp(np.append(x, 0)) / 255 * numbers.choice([-1, 1], x.shape) for name, x in feed.items()}
        shaken = run({name: np.asarray(x + step[name], x.dtype) for name, x in feed.items()})
        moves.append([np.abs(moved - result).max() for moved, result in zip(shaken, results)])
    return [move + 2 * np.ptp(np.append(result, 0)) / 255 for move, result in zip(np.max(moves, axis=0), results)]


def _mismatch(got, want, tolerance):
    if (got.dtype, got.shape) != (want.dtype, want.shape):
        return f"{got.dtype}{list(got.shape)} for {want.dtype}{list(want.shape)}"
    bad = ~(np.abs(got.astype(float) - want.astype(float)) <= tolerance)
    return f"{bad.sum()} of {bad.size} differ: {got[bad][:4]} for {want[bad][:4]}" if bad.any() else None


def faults_of(program, routes=ROUTES, announce=lambda route: None):
    """Pipelines that give the same graph are written and run once. `announce` hears of each route beforehand."""
    source, faults, graphs, seen = source_of(program), [], {}, set()
    for route in routes:
        announce(route)
        try:
            if route.pipeline not in graphs:
                graph = harness.transformed(source.model, pipeline=route.pipeline, **source.options)
                graphs[route.pipeline] = graph, pickle.dumps(graph)
            graph, content = graphs[route.pipeline]
            if (content, route.target) not in seen:
                seen.add((content, route.target))
                with tempfile.TemporaryDirectory() as folder:
                    path = Path(folder, "model" + harness.SUFFIXES[route.target])
                    if route.target == "onnx":
                        _save_onnx(graph, path, program.settings["target_opset"])
                    elif route.target == "openvino":
                        _save_ir(graph, path)
                    elif route.target == "c":
                        nnport.convert(graph, path, inputs=harness.sizes_of(graph, source.feeds[0]), pipeline="none")
                    else:
                        nnport.save(graph, path)
                    faults += _compared(path, source, route)
        except nnport.NnportError as refusal:
            if not harness.is_beyond(route.target, refusal):
                faults.append(Fault("refused", route, str(refusal)))
        except Exception:
            faults.append(Fault("raised", route, traceback.format_exc(-3)))
    return faults


def _save_ir(graph, path):
    """The values of 64-bit inputs are small here, so the narrowing that a refusal offers is accepted."""
    try:
        nnport.save(graph, path)
    except nnport.NnportError as refusal:
        if (offer := re.search("say so with --inputs '(.*)'", str(refusal))) is None:
            raise
        nnport.convert(graph, path, inputs=offer[1], pipeline="none")


def _save_onnx(graph, path, opset):
    """Not every graph can be written at an early opset, but a refusal must then say so."""
    try:
        nnport.save(graph, path, opset=opset)
    except nnport.NnportError as refusal:
        if opset is None or "opset" not in str(refusal):
            raise
        nnport.save(graph, path)


def _compared(path, source, route):
    try:
        if route.target == "onnx":
            onnx.checker.check_model(path, full_check=True)
        run = harness.load(path)
        results = [run(feed) for feed in source.feeds[: 1 if route.target == "c" else None]]  # It has one shape.
    except Exception as failure:  # Whatever the runtime raises, the file does not run.
        return [Fault("unrunnable", route, " ".join(str(failure).split())[-400:])]
    for feed in range(len(results)):
        for index, each in enumerate(zip(results[feed], source.results[feed], source.tolerances[feed], strict=True)):
            if why := _mismatch(*each):
                return [Fault("wrong", route, f"feed {feed}, output {index}: {why}")]
    return []

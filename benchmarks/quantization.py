"""Compare nnport's int8 models with those of onnxruntime.quantization and NNCF.

    python benchmarks/quantization.py --peers ENV/bin/python mobilenet.tflite@-1,1 detector.onnx@0,255,240,320

A model is PATH@LOW,HIGH[,HEIGHT,WIDTH]: the values that it takes for black and white, and a size if its own is dynamic.
ENV holds onnxruntime, nncf and scikit-image. The peers get nnport's float ONNX and the same calibration samples.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["NNCF_CI"] = "1"  # NNCF's switch for sending nothing.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

SOME = ["astronaut.png", "coffee.png", "rocket.jpg", "ihc.png", "motorcycle_left.png", "grass.png"]
OTHERS = ["chelsea.png", "camera.png", "retina.jpg", "hubble_deep_field.jpg", "coins.png", "brick.png"]
PHOTOGRAPHS = {
    "alike": {"calibration": SOME + OTHERS, "test": SOME + OTHERS},
    "unlike": {"calibration": SOME, "test": OTHERS},
}
SAMPLES = 64
PEERS = ("onnxruntime", "nncf")
Run = Callable[[np.ndarray], list[np.ndarray]]


# In the peers' environment


def only_input(model: Path) -> Any:
    import onnx

    [port] = onnx.load(model).graph.input
    return port


def write_crops(folder: Path, low: float, high: float, *size: float) -> None:
    import skimage.data
    from PIL import Image

    dims = [dim.dim_value for dim in only_input(folder / "float.onnx").type.tensor_type.shape.dim]
    channels_first = dims[1] == 3
    height, width = map(int, size or (dims[2:] if channels_first else dims[1:3]))
    random = np.random.default_rng(0)
    for purpose, names in PHOTOGRAPHS[folder.parent.name].items():
        crops = []
        for name in random.permutation((names * SAMPLES)[:SAMPLES]).tolist():
            photo = Image.open(Path(skimage.data.__file__).with_name(name)).convert("RGB")
            zoom = random.uniform(0.4, 1) * min(photo.width / width, photo.height / height)
            left, top = (random.uniform(0, 1) * (a - zoom * b) for a, b in zip(photo.size, (width, height)))
            box = (left, top, left + zoom * width, top + zoom * height)
            crops.append(np.asarray(photo.resize((width, height), Image.Resampling.BILINEAR, box)))
        values = (low + np.stack(crops) / 255 * (high - low)).astype(np.float32)
        np.save(folder / f"{purpose}.npy", values.transpose(0, 3, 1, 2).copy() if channels_first else values)


def quantize_with_peers(folder: Path) -> None:
    import nncf
    import onnx
    from onnxruntime import quantization

    source = folder / "float.onnx"
    name = only_input(source).name
    feeds = [{name: sample[np.newaxis]} for sample in np.load(folder / "calibration.npy")]
    unread = iter(feeds)

    class Reader(quantization.CalibrationDataReader):
        def get_next(self) -> Any:
            return next(unread, None)

    unsigned = quantization.QuantType.QUInt8  # Its faster choice on x86, and as accurate as the default.
    quantization.quantize_static(
        source, folder / "onnxruntime.onnx", Reader(), per_channel=True, activation_type=unsigned
    )
    onnx.save(nncf.quantize(onnx.load(source), nncf.Dataset(feeds), subset_size=len(feeds)), folder / "nncf.onnx")


# In nnport's environment


def has_ranges_per_channel(model: Path) -> bool:
    import onnx

    graph = onnx.load(model).graph
    sizes = {each.name: np.prod(each.dims) for each in graph.initializer}
    activations = (node for node in graph.node if node.op_type == "QuantizeLinear" and node.input[0] not in sizes)
    return any(sizes[node.input[1]] > 1 for node in activations)


def in_onnxruntime(model: Path) -> Run:
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    if has_ranges_per_channel(model):  # NNCF's, before a depthwise layer. onnxruntime's integer kernels refuse them.
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model, options)
    return lambda x: session.run(None, {session.get_inputs()[0].name: x})


def in_openvino(model: Path) -> Run:
    import openvino as ov

    exact = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    request = ov.Core().compile_model(model, "CPU", exact).create_infer_request()
    return lambda x: list(request.infer([x]).to_tuple())


def outputs(run: Run, samples: np.ndarray) -> list[np.ndarray]:
    return [np.stack(each).astype(np.float64) for each in zip(*[run(sample[np.newaxis]) for sample in samples])]


def accuracy(run: Run, samples: np.ndarray, expected: list[np.ndarray]) -> str:
    errors = [np.linalg.norm(got - want) / np.linalg.norm(want) for got, want in zip(outputs(run, samples), expected)]
    return f"{np.mean(-20 * np.log10(errors)):5.1f} dB (worst output {max(errors):.4f})"


def milliseconds(runs: dict[str, Run], x: np.ndarray) -> dict[str, float]:
    """The best of 30, taken in turns so that a busy moment hits all alike."""
    best = dict.fromkeys(runs, np.inf)
    for _ in range(10):
        for name, run in runs.items():
            for _ in range(3):
                start = time.perf_counter()
                run(x)
                best[name] = min(best[name], 1e3 * (time.perf_counter() - start))
    return best


def compare(model: str, arguments: argparse.Namespace) -> None:
    import nnport

    source, _, numbers = model.rpartition("@")
    folder = arguments.work / arguments.data / f"{Path(source).stem}@{numbers}"
    if not (folder / "nncf.onnx").exists():
        nnport.convert(source, folder / "float.onnx", opset=18)
        with (folder / "peers.log").open("w") as log:
            subprocess.run([arguments.peers, __file__, "--as-peers", folder], stdout=log, stderr=log, check=True)
    int8 = {"quantize": "int8", "calibration": folder / "calibration.npy", "max_error": arguments.max_error}
    done = nnport.convert(source, folder / "nnport.onnx", opset=18, **int8)
    print(f"{Path(source).name}: {done.quantization.extent}; error {done.quantization.cost}")
    files = {"onnxruntime": {tool: folder / f"{tool}.onnx" for tool in ("float", *PEERS, "nnport")}}
    if arguments.openvino:  # OpenVINO reads the peers' ONNX itself.
        nnport.convert(source, folder / "float.xml")
        nnport.convert(source, folder / "nnport.xml", **int8)
        files["OpenVINO"] = files["onnxruntime"] | {tool: folder / f"{tool}.xml" for tool in ("float", "nnport")}
    samples = np.load(folder / "test.npy")
    expected = outputs(in_onnxruntime(folder / "float.onnx"), samples)
    for (runtime, paths), load in zip(files.items(), (in_onnxruntime, in_openvino)):
        runs = {tool: load(path) for tool, path in paths.items()}
        times = milliseconds(runs, samples[:1]) if arguments.speed else {}
        for tool, path in paths.items():
            size = path.stat().st_size + (path.with_suffix(".bin").stat().st_size if path.suffix == ".xml" else 0)
            figures = [f"{times[tool]:7.2f} ms"] if times else []
            figures += [accuracy(runs[tool], samples, expected)] if tool != "float" else []
            print(f"  {tool:12} in {runtime:12} {size / 1000:9.0f} kB", *figures, flush=True)


def main() -> None:
    if sys.argv[1:2] == ["--as-peers"]:
        folder = Path(sys.argv[2])
        write_crops(folder, *map(float, folder.name.rpartition("@")[2].split(",")))
        quantize_with_peers(folder)
        return
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--peers", required=True, help="the Python of the peers' environment")
    parser.add_argument("--work", type=Path, default=Path("build/quantization"), help="keeps the peers' models")
    parser.add_argument("--data", choices=PHOTOGRAPHS, default="alike", help="unlike: test on other photographs")
    parser.add_argument("--max-error", type=float, help="pass this to nnport")
    parser.add_argument("--openvino", action="store_true", help="run the models in OpenVINO too")
    parser.add_argument("--speed", action="store_true", help="time the models, on one thread")
    arguments = parser.parse_args()
    for model in arguments.models:
        compare(model, arguments)


if __name__ == "__main__":
    main()

"""SmolLM2-135M after nnport and after its peers: size, perplexity and speed, as a Markdown table."""

import argparse
import functools
import multiprocessing
import os
import subprocess
import sys
import time
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from pytorch import prepare

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Sections of Python's language reference, which every installation has.
CALIBRATION_TEXT, TEST_TEXT = ("compound", "import", "types"), ("specialnames",)
SAMPLES, SAMPLE_LENGTH, PASSAGES, PASSAGE_LENGTH, CONTEXTS, STEPS = 32, 128, 8, 256, (100, 1000), 20
FILES = {
    "torch.onnx": "torch.onnx.export",
    "float.onnx": "nnport",
    "onnxruntime4.onnx": "onnxruntime's 4-bit quantizer",
    "int4.onnx": "nnport, int4",
    "ovc.xml": "ovc",
    "float.xml": "nnport",
    "stateful.xml": "nnport, stateful",
    "nncf4.xml": "NNCF, int4",
    "int4.xml": "nnport, int4",
    "stateful4.xml": "nnport, int4 and stateful",
    "int4.tflite": "nnport, int4",
}
RUNTIMES = {".onnx": "onnxruntime", ".xml": "OpenVINO", ".tflite": "LiteRT"}


def tokens_of(folder, sections):
    import tokenizers

    text = " ".join(word for section in sections for word in topics[section].split())
    return np.array(tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids)


def on_one_thread(path):
    """The names of a file's inputs, and a function that starts a text and returns one from a feed to the outputs."""
    if path.suffix == ".onnx":
        import onnxruntime

        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, settings)
        return [port.name for port in session.get_inputs()], lambda: lambda feed: session.run(None, feed)
    if path.suffix == ".xml":
        import openvino

        settings = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
        model = openvino.Core().compile_model(path, "CPU", settings)

        def start():
            request = model.create_infer_request()
            return lambda feed: request.infer(feed).to_tuple()

        return [port.any_name for port in model.inputs], start
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    runner, outputs = interpreter.get_signature_runner(), [port["name"] for port in interpreter.get_output_details()]
    names = [port["name"] for port in interpreter.get_input_details()]
    return names, lambda: lambda feed: list(map(runner(**feed).get, outputs))


class Text:
    """One text that a model reads, piece by piece."""

    def __init__(self, names, start, empty_cache):
        self.names, self.run, self.length = names, start(), 0
        self.cache = {name: empty_cache for name in names if name.startswith("past")}

    def logits(self, tokens):
        positions = self.length + np.arange(len(tokens))
        self.length += len(tokens)
        feed = {"input_ids": np.array([tokens]), "position_ids": positions[None], "beam_idx": np.int32([0])}
        feed |= {"attention_mask": np.ones((1, self.length), np.int64), **self.cache}
        logits, *cache = self.run({name: feed[name] for name in self.names})
        self.cache = dict(zip(self.cache, cache))
        return logits[0]


def perplexity(new_text, tokens):
    losses = []
    for passage in tokens[: PASSAGES * PASSAGE_LENGTH].reshape(PASSAGES, -1):
        logits = new_text().logits(passage[:-1]).astype(np.float64)
        losses += list(np.logaddexp.reduce(logits, -1) - np.take_along_axis(logits, passage[1:, None], -1)[:, 0])
    return np.exp(np.mean(losses))


def speeds(new_texts, tokens, context):
    """Tokens a second, in the best step. The files take turns, so that they share the machine's moods."""
    texts, best = {file: new() for file, new in new_texts.items()}, dict.fromkeys(new_texts, 0)
    for text in texts.values():
        for piece in tokens[:context].reshape(-1, CONTEXTS[0]):
            text.logits(piece)
    for token in tokens[context : context + STEPS]:
        for file, text in texts.items():
            start = time.perf_counter()
            text.logits([token])
            best[file] = max(best[file], 1 / (time.perf_counter() - start))
    return best


def make_peers_files(folder, inputs, outputs):
    import nncf
    import onnx
    import openvino
    import torch
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    source = folder / "torch.onnx"
    torch.onnx.export(torch.export.load(folder / "model.pt2"), f=source, input_names=inputs, output_names=outputs)
    openvino.save_model(model := openvino.convert_model(source), folder / "ovc.xml", compress_to_fp16=False)
    model = nncf.compress_weights(model, mode=nncf.CompressWeightsMode.INT4_ASYM, group_size=32)
    openvino.save_model(model, folder / "nncf4.xml", compress_to_fp16=False)
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False, accuracy_level=4)
    quantizer.process()
    onnx.save(quantizer.model.model, folder / "onnxruntime4.onnx")


def make_files(folder, peers):
    import huggingface_hub

    import nnport

    huggingface_hub.hf_hub_download(MODEL, "tokenizer.json", local_dir=folder / "model")
    with multiprocessing.Pool(1) as elsewhere:
        elsewhere.apply(prepare, (MODEL, folder / "model", folder / "model.pt2"))
    ports = nnport.convert(folder / "model", folder / "float.onnx")
    names = [",".join(port.name for port in side) for side in (ports.inputs, ports.outputs)]
    subprocess.run([peers / "bin" / "python", __file__, folder, "--as-peers", *names], check=True, stdout=sys.stderr)
    samples = tokens_of(folder / "model", CALIBRATION_TEXT)[: SAMPLES * SAMPLE_LENGTH].reshape(SAMPLES, -1)
    for file in (file for file, tool in FILES.items() if tool.startswith("nnport")):
        options = {"quantize": "int4", "calibration": samples} if "4" in file else {}
        done = nnport.convert(folder / "torch.onnx", folder / file, stateful="stateful" in file, **options)
        print(f"{file}: {done.seconds:.0f} s", file=sys.stderr)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the files are made, unless they are there (5 GB)")
    parser.add_argument("--peers", type=Path, help="an environment with torch, onnxscript, onnxruntime and nncf")
    parser.add_argument("--as-peers", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    sys.modules["openvino_telemetry"] = None
    folder = options.folder
    if options.as_peers:
        make_peers_files(folder, *[names.split(",") for names in options.as_peers])
        return
    if not all((folder / file).exists() for file in FILES):
        make_files(folder, options.peers or parser.error("the files are not there yet, so --peers is needed"))

    tokens, empty_cache = tokens_of(folder / "model", TEST_TEXT), np.zeros((1, 3, 0, 64), np.float32)
    new_texts = {file: functools.partial(Text, *on_one_thread(folder / file), empty_cache) for file in FILES}
    rates = [speeds(new_texts, tokens, context) for context in CONTEXTS]
    print("| Runtime | Made by | MB | Perplexity | Tokens a second, after 100 | After 1,000 |\n" + "|---" * 6 + "|")
    for file, tool in FILES.items():
        path = folder / file
        parts = path, path.with_suffix(".bin") if path.suffix == ".xml" else Path(f"{path}.data")
        size = sum(part.stat().st_size for part in parts if part.exists()) / 1e6
        figures = f"{size:.0f}", f"{perplexity(new_texts[file], tokens):.2f}", *[f"{rate[file]:.0f}" for rate in rates]
        print(f"| {RUNTIMES[path.suffix]} | {tool} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()

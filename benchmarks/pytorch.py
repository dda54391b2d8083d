"""Time nnport beside torch's ONNX exporter on pretrained models, and print a Markdown table. Needs Linux."""

import argparse
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from speed import cell

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "microsoft/resnet-50", "HuggingFaceTB/SmolLM2-135M-Instruct"]
COLUMNS = ["nnport to ONNX", "nnport to IR", "torch.onnx.export", "nnport, from the folder to ONNX"]
TORCH = "import sys, torch; torch.onnx.export(torch.export.load(sys.argv[1]), f=sys.argv[2])"


def prepare(name, folder, archive):
    """Download a model, and export it with the ports that nnport gives its folder."""
    import huggingface_hub
    import torch

    from nnport.frontends.pytorch import hugging_face

    huggingface_hub.snapshot_download(name, local_dir=folder, allow_patterns=["*config.json", "model.safetensors"])
    task = hugging_face.load(folder)
    torch.export.save(torch.export.export(task, (task.examples(),), dynamic_shapes=(task.dynamic_shapes(),)), archive)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the models are; they are downloaded if missing (1.2 GB)")
    parser.add_argument("--peers", type=Path, required=True, help="a virtual environment with torch and onnxscript")
    parser.add_argument("--limit", type=float, default=600, help="seconds after which a converter is stopped")
    options = parser.parse_args()
    os.environ["ORT_DISABLE_TELEMETRY"] = os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # No tool is timed compiling its own source.
    print(f"| Model | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    for name in MODELS:
        source = options.folder / Path(name).name
        if not (archive := Path(f"{source}.pt2")).exists():
            with multiprocessing.Pool(1) as elsewhere:  # A child's peak memory starts at its parent's.
                elsewhere.apply(prepare, (name, source, archive))
        with tempfile.TemporaryDirectory(dir=options.folder) as folder:
            nnport = [sys.executable, "-m", "nnport", "convert"]
            commands = [
                [*nnport, archive, "-o", Path(folder, "out.onnx")],
                [*nnport, archive, "-o", Path(folder, "out.xml")],
                [options.peers / "bin" / "python", "-c", TORCH, archive, Path(folder, "torch.onnx")],
                [*nnport, source, "-o", Path(folder, "out.onnx")],
            ]
            cells = [cell(command, options.limit) for command in commands]
        print(f"| {source.name}, {archive.stat().st_size / 1e6:,.0f} MB | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

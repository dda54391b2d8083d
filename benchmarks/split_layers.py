"""Time a quantized model in OpenVINO as nnport writes it by default, and with --assume-vnni.

python benchmarks/split_layers.py mobilenet_v2_int8.tflite
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from quantization import in_openvino, milliseconds

import nnport


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="one with a single input of fixed sizes")
    model = parser.parse_args().model
    with tempfile.TemporaryDirectory() as folder:
        files = {"default": Path(folder, "split.xml"), "--assume-vnni": Path(folder, "whole.xml")}
        [port] = nnport.convert(model, files["default"]).inputs
        nnport.convert(model, files["--assume-vnni"], assume_vnni=True)
        runs = {name: in_openvino(path) for name, path in files.items()}
        for name, best in milliseconds(runs, np.ones(port.shape, port.dtype)).items():
            print(f"{name}: {best:.1f} ms")


if __name__ == "__main__":
    main()

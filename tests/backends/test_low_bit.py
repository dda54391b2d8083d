"""Weights of 4 bits stay so in every target, and the numbers stay exact."""

import numpy as np
import onnx
import pytest
from ml_dtypes import int4, uint4

import nnport
from tests.harness import SUFFIXES, check, executed_layers, executed_nodes, floats, ints, onnx_model

N, HEADER = 256, '<ir_version: 10, opset_import: ["": 21, "com.microsoft": 1]>'


def scales(*shape):
    return floats(*shape, low=0.01, high=0.02).astype(np.float16).astype(np.float32)


def packed(*shape):
    return ints(*shape, low=0, high=255, dtype=np.uint8)


def n_bits(width=256, bits=4, zeros=True):
    blocks = -(-width // 32)
    text = f"""{HEADER} g (float[2, 3, {width}] x) => (float[2, 3, {N}] y) {{
        y = com.microsoft.MatMulNBits<K={width}, N={N}, bits={bits}, block_size=32>(x, w, s{", z" * zeros}) }}"""
    constants = {"z": packed(N, -(-blocks * bits // 8))} if zeros else {}
    return onnx_model(text, w=packed(N, blocks, 4 * bits), s=scales(N, blocks), **constants), N * width * bits / 8


def dequantized(dtype):
    text = f"""g (float[3, 256] x) => (float[3, {N}] y) {{
        d = DequantizeLinear<axis = 0, block_size = 32>(w, s, z)  y = MatMul(x, d) }}"""
    values = {name: ints(rows, N, low=0, high=7).astype(dtype) for name, rows in (("w", 256), ("z", 8))}
    return onnx_model(text, 21, s=scales(8, N), **values), N * 128


def table(width):
    text = f"""g (int64[2, 3] x) => (float[2, 3, {N}] y) {{
        d = DequantizeLinear<axis = 1, block_size = 32>(w, s, z)
        e = Gather(d, x)  t = Transpose(d)  y = MatMul(e, t) }}"""
    blocks = -(-width // 32)
    values = {name: ints(N, size, low=0, high=15).astype(uint4) for name, size in (("w", width), ("z", blocks))}
    return onnx_model(text, 21, s=scales(N, blocks), **values), N * width / 2


def tied_by_onnxruntime():
    text = f"""{HEADER} g (int64[2, 3] x) => (float[2, 3, {N}] y) {{
        rows = Reshape(w, flat)
        e = com.microsoft.GatherBlockQuantized<bits=4, block_size=32, gather_axis=0, quantize_axis=1>(rows, x, s)
        y = com.microsoft.MatMulNBits<K=256, N={N}, bits=4, block_size=32>(e, w, s) }}"""
    return onnx_model(text, w=packed(N, 8, 16), s=scales(N, 8), flat=np.int64([N, 128])), N * 128


SOURCES = {
    "MatMulNBits": n_bits,
    "without zero points": lambda: n_bits(zeros=False),
    "a short last block": lambda: n_bits(width=270),
    "8 bits": lambda: n_bits(bits=8),
    "uint4": lambda: dequantized(uint4),
    "int4": lambda: dequantized(int4),
    "a tied table": lambda: table(256),
    "a table with a short last block": lambda: table(270),
    "GatherBlockQuantized": tied_by_onnxruntime,
}


@pytest.mark.parametrize("source", SOURCES)
def test_they_are_not_widened(source, tmp_path):
    model, size = SOURCES[source]()
    check(model, atol=1e-4)
    for suffix in SUFFIXES.values():
        done = nnport.convert(model, tmp_path / f"model{suffix}")
        assert (done.footprint.constant_bytes if done.footprint else done.size) < 1.35 * size + 8000, suffix


@pytest.mark.parametrize("source", ["MatMulNBits", "uint4", "a tied table"])
def test_they_run_on_the_kernels_for_4_bits(source, tmp_path):
    model, _ = SOURCES[source]()
    nnport.convert(model, path := tmp_path / "model.onnx")
    assert "MatMulNBits" in [node.op_type for node in executed_nodes(path)]
    nnport.convert(model, path := tmp_path / "model.xml")
    stored = [each["outputPrecisions"] for each in executed_layers(path) if each["layerType"] == "Const"]
    assert "u4" in stored


@pytest.mark.parametrize("source", ["MatMulNBits", "GatherBlockQuantized"])
def test_they_can_be_dequantized(source):
    graph = check(SOURCES[source]()[0], dequantize=True, targets=["onnx"], atol=1e-4)
    assert not graph.find("DequantizeLinear", "GatherBlockQuantized", "MatMulNBits")


def test_other_runtimes_get_standard_operators(tmp_path):
    done = nnport.convert(
        model := dequantized(uint4)[0], path := tmp_path / "m.onnx", standard_operators=True, verify=True
    )
    assert [each.domain for each in onnx.load(path).opset_import] == [""]
    assert (done.verification.status, done.size < 1.1 * model.ByteSize() + 2000) == ("passed", True)

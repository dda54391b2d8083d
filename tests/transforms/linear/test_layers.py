import numpy as np

from tests.harness import floats
from tests.transforms.cases import IMAGE, assert_leaves, batch_norm, conv, table, weights

ROWS = [("N", 4)]
CHANNELS = floats(4, 1, 1, low=0.5, high=2)
VECTOR = floats(4, low=0.5, high=2)


def gemm(b, x, units=4, **attrs):
    shape = (x.size(0 if attrs.get("transA") else 1), units)
    return b.Gemm(x, floats(*shape[:: -1 if attrs.get("transB") else 1]), floats(units), alpha=0.5, beta=2.0, **attrs)


def deconv(b, x):
    return b.ConvTranspose(x, floats(4, 3, 2, 2), group=2)


def shared_weights(b, x):
    kernel = b.constant(floats(4, 4, 1, 1))
    return b.Conv(b.Relu(b.Mul(b.Conv(x, kernel), CHANNELS)), kernel)


def quantized_weights(b, x):
    return b.Mul(b.Conv(x, weights(b, 4, 4, 1, 1, axis=0)), CHANNELS)


@table(
    ("bias", IMAGE, lambda b, x: b.Add(CHANNELS, conv(b, x)), "Conv"),
    ("existing bias", IMAGE, lambda b, x: b.Div(b.Sub(1.0, b.Conv(x, floats(4, 4, 1, 1), VECTOR)), CHANNELS), "Conv"),
    ("along the width", [(2, 4, 4, 4)], lambda b, x: b.Add(conv(b, x), VECTOR), "Conv Add"),
    ("that adds channels", IMAGE, lambda b, x: b.Add(conv(b, x, channels=1), CHANNELS), "Conv Add"),
    ("that adds an axis", IMAGE, lambda b, x: b.Add(conv(b, x), floats(1, 1, 1, 1, 1)), "Conv Add"),
    ("result used twice", IMAGE, lambda b, x: [y := conv(b, x), b.Mul(y, CHANNELS)], "Conv Mul"),
    ("shared weights", IMAGE, shared_weights, "Conv Relu Conv"),
    ("grouped", IMAGE, lambda b, x: batch_norm(b, conv(b, x, 3, 6, group=2)), "Conv"),
    ("grouped transposed", IMAGE, lambda b, x: batch_norm(b, deconv(b, x)), "ConvTranspose"),
    ("across a squeeze", [("N", 4, 1, 6)], lambda b, x: batch_norm(b, b.Squeeze(conv(b, x), [2])), "Conv Squeeze"),
    ("mixing reshape", IMAGE, lambda b, x: b.Mul(b.Reshape(conv(b, x), [2, 36, 4]), VECTOR), "Conv Reshape Mul"),
    ("quantized weights", IMAGE, quantized_weights, "DequantizeLinear Conv Mul"),
    ("Gemm", ROWS, lambda b, x: batch_norm(b, gemm(b, x)), "Gemm"),
    ("transposed Gemm", [(3, 2)], lambda b, x: batch_norm(b, gemm(b, x, transA=1, transB=1)), "Gemm"),
    ("scaled rows", [(4, 4)], lambda b, x: b.Mul(gemm(b, x), floats(4, 1)), "Gemm Mul"),
    ("MatMul", ROWS, lambda b, x: batch_norm(b, b.MatMul(x, floats(4, 3))), "Gemm"),
    ("scale before", IMAGE, lambda b, x: conv(b, b.Mul(x, CHANNELS), 3, group=2, pads=[1] * 4), "Conv"),
    ("shift before", IMAGE, lambda b, x: conv(b, batch_norm(b, x), 3, group=2), "Conv"),
    ("shift before padding", IMAGE, lambda b, x: conv(b, b.Add(x, CHANNELS), 3, pads=[1] * 4), "Add Conv"),
    ("shift before Gemm", ROWS, lambda b, x: gemm(b, batch_norm(b, x), 3, transB=1), "Gemm"),
    ("scale before a transposed one", IMAGE, lambda b, x: deconv(b, b.Mul(x, CHANNELS)), "ConvTranspose"),
    ("shift before a transposed one", IMAGE, lambda b, x: deconv(b, b.Add(x, CHANNELS)), "Add ConvTranspose"),
)
def test_scale_and_shift_into_layers(shapes, formula, left):
    assert_leaves(shapes, formula, left)


@table(
    ("scales", ROWS, lambda b, x: b.Div(b.Mul(VECTOR, x), 3.0), "Mul"),
    ("shifts", ROWS, lambda b, x: b.Sub(b.Add(x, VECTOR), 3.0), "Add"),
    ("alternating", ROWS, lambda b, x: b.Add(b.Mul(b.Add(b.Mul(x, 2.0), VECTOR), VECTOR), 1.0), "Mul Add"),
    ("normalization", IMAGE, lambda b, x: b.Add(b.Mul(batch_norm(b, x), CHANNELS), 1.0), "BatchNormalization"),
    ("inner output", ROWS, lambda b, x: [y := b.Mul(x, 2.0), b.Mul(y, 3.0)], "Mul Mul"),
    ("constants that would grow", [(3, 4)], lambda b, x: b.Mul(b.Mul(x, VECTOR), floats(3, 1)), "Mul Mul"),
    ("before a floor", ROWS, lambda b, x: b.Floor(b.Mul(b.Div(x, 3.0), 7.0)), "Div Mul Floor"),
    ("long before a floor", ROWS, lambda b, x: b.Floor(b.Add(b.Mul(b.Div(x, 3.0), 7.0), 0.5)), "Div Mul Add Floor"),
    ("reciprocal before a floor", ROWS * 2, lambda b, x, y: b.Floor(b.Mul(x, b.Reciprocal(y))), "Reciprocal Mul Floor"),
    ("reciprocal", ROWS * 2, lambda b, x, y: b.Mul(b.Reciprocal(y), x), "Div"),
    ("reciprocal that is used", ROWS * 2, lambda b, x, y: [r := b.Reciprocal(y), b.Mul(r, x)], "Reciprocal Mul"),
    ("negative", ROWS * 2, lambda b, x, y: b.Add(b.Neg(y), x), "Sub"),
)
def test_chains(shapes, formula, left):
    assert_leaves(shapes, formula, left)


def test_rounding_by_a_huge_shift_stays():
    shift = np.float32(1.5 * 2**23)
    assert_leaves(ROWS, lambda b, x: b.Sub(b.Add(x, shift), shift), "Add Sub", targets=["onnx"])


@table(
    ("bias", ROWS, lambda b, x: b.Add(VECTOR, b.MatMul(x, floats(4, 4))), "Gemm"),
    ("computed bias", ROWS, lambda b, x: b.Add(b.MatMul(x, floats(4, 4)), b.Tanh(x)), "Gemm Tanh"),
    ("bias that may have more rows", ROWS * 2, lambda b, x, y: b.Add(b.MatMul(x, floats(4, 4)), y), "MatMul Add"),
    ("added to itself", ROWS, lambda b, x: b.Add(y := b.MatMul(x, floats(4, 4)), y), "MatMul Add"),
    ("rank 3", [(2, 3, 4)], lambda b, x: b.Add(b.MatMul(x, floats(4, 4)), VECTOR), "MatMul Add"),
    ("bias with more rows", [(1, 4)], lambda b, x: b.Add(b.MatMul(x, floats(4, 4)), floats(3, 4)), "MatMul Add"),
    ("two layers", ROWS, lambda b, x: gemm(b, gemm(b, x, 8, transB=1), 3), "Gemm"),
    ("two products", [(2, 3, 4)], lambda b, x: b.MatMul(b.MatMul(x, floats(4, 8)), floats(8, 3)), "MatMul"),
    ("bottleneck", ROWS, lambda b, x: gemm(b, gemm(b, x, 1), 8), "Gemm Gemm"),
)
def test_gemm(shapes, formula, left):
    assert_leaves(shapes, formula, left)

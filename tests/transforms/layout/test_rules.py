"""Chains of transposes and reshapes, and the operators that take a transpose in."""

import numpy as np

import nnport
from tests.harness import floats
from tests.transforms.cases import IMAGE, assert_leaves, conv, table, to_first, to_last
from tests.transforms.formulas import build, rewritten

DYNAMIC = [("N", 4, "H", "W")]
SEQUENCE = [("N", "H", 4)]
GATED = "Reshape Reshape Sigmoid Mul Add Reshape"
MIXED = "Reshape MatMul Reshape"
MAPS = [("N", 4, 3, 2)]


def heads(b, x, channels):
    maps = [conv(b, x, size, count) for size, count in zip((1, 3), channels)]
    return b.Concat(*[b.Sigmoid(b.Reshape(to_last(b, each), [0, -1, 2])) for each in maps], axis=1)


def cast_heads(b, x):
    maps = [b.cast(b.Floor(x), dtype) for dtype in (np.int32, np.int8)]
    maps = [b.Tile(each, [1, 1, 2, 1]) for each in maps]
    return b.Concat(*[b.cast(b.Reshape(to_last(b, each), [0, -1, 2]), np.float32) for each in maps], axis=1)


def uneven_steps(b, x):
    first, _, third, _ = b.apply("Split", [x, [1, 0, 1, 2]], {"axis": 1}, 4)
    return [b.Neg(b.Reshape(first, [2, 5])), b.Relu(b.Squeeze(third, [1])), b.Tanh(b.Flatten(third))]


def steps(b, x, shape):
    first, second, third = (b.Reshape(step, shape) for step in b.apply("Split", [x, [1, 1, 1]], {"axis": 1}, 3))
    return b.Sub(b.Mul(first, second), third)


def flat(b, x):
    return b.Relu(b.Flatten(to_last(b, x)))


def two_layers(b, x):
    features = flat(b, x)
    return [b.MatMul(features, floats(24, 5)), b.MatMul(features, floats(24, 3))]


def padded(b, x, pads):
    return b.Flatten(b.Pad(b.Unsqueeze(x, [1]), pads * 2))


def gated(b, x, y, bias, shape=(2, 24, 6)):
    return b.Reshape(b.Add(b.Mul(b.Reshape(x, shape), b.Sigmoid(b.Reshape(y, shape))), bias), x.sizes)


def rows(b, x):
    return b.Reshape(x, [-1, 4])


def tensordot(b, x, bias):
    return b.reshape(b.Relu(b.Gemm(rows(b, x), floats(5, 4), bias, transB=1)), b.Shape(x, end=2), 5)


def cuts(b, x, *bounds):
    return [b.Slice(x, [start], [end], [2]) for start, end in bounds]


@table(
    ("transposes", DYNAMIC, lambda b, x: to_last(b, to_last(b, x)), "Transpose"),
    ("there and back", DYNAMIC, lambda b, x: b.Relu(to_first(b, to_last(b, x))), "Relu"),
    ("inner output", IMAGE, lambda b, x: [y := to_last(b, x), b.Relu(to_first(b, y))], "Transpose Relu"),
    ("shape of a transpose", DYNAMIC, lambda b, x: b.Shape(to_last(b, x)), "Shape Gather"),
    ("reshapes", DYNAMIC, lambda b, x: b.Reshape(b.Unsqueeze(b.Reshape(x, [0, 2, 2, -1]), [1]), [0, -1]), "Reshape"),
    ("0 of the inner shape", IMAGE, lambda b, x: b.Reshape(b.Reshape(x, [8, 36]), [0, 6, -1]), "Reshape"),
    ("unsqueezes", DYNAMIC, lambda b, x: b.Unsqueeze(b.Unsqueeze(x, [0]), [3]), "Unsqueeze"),
    ("around Relu", IMAGE, lambda b, x: b.Squeeze(b.Relu(b.Unsqueeze(x, [1])), [1]), "Relu"),
    ("around a join", IMAGE * 2, lambda b, x, y: gated(b, x, y, floats(6)), "Sigmoid Mul Add"),
    ("around a bias of merged axes", IMAGE * 2, lambda b, x, y: gated(b, x, y, floats(24, 1)), "Sigmoid Mul Add"),
    ("around a bias of some", [(2, 24, 6)] * 2, lambda b, x, y: gated(b, x, y, floats(4, 1, 1), IMAGE[0]), GATED),
    ("slopes", [("N", 4, 1, 6)], lambda b, x: b.Unsqueeze(b.PRelu(b.Squeeze(x, [2]), floats(4, 1)), [2]), "PRelu"),
    ("around a dense layer", SEQUENCE, lambda b, x: tensordot(b, x, floats(5)), "MatMul Add Relu"),
    ("around a bias per row", [(2, 3, 4)], lambda b, x: tensordot(b, x, floats(6, 5)), "MatMul Add Relu"),
    ("around mixed rows", SEQUENCE, lambda b, x: b.Reshape(b.MatMul(rows(b, x), floats(4, 6)), [-1, 2, 3]), MIXED),
    ("around Softmax", IMAGE, lambda b, x: b.Flatten(b.Softmax(b.Reshape(x, [2, 9, 16]))), "Reshape Softmax Flatten"),
    ("around Pad", [(2, 5)], lambda b, x: padded(b, x, [0, 0, 1]), "Pad"),
    ("Pad of the new axis", [(2, 5)], lambda b, x: padded(b, x, [0, 1, 0]), "Unsqueeze Pad Flatten"),
    ("kept axes", IMAGE, lambda b, x: b.Unsqueeze(b.ReduceMax(x, [1], keepdims=0), [1]), "ReduceMax"),
    ("only ones move", [("N", 4, 1, 1)], to_last, "Reshape"),
    ("ones before a reshape", [("N", 1, "H", "W")], lambda b, x: b.Reshape(to_last(b, x), [0, -1, 1]), "Reshape"),
    ("a dynamic size may not be one", [("N", 4, 1, "W")], to_last, "Transpose"),
    ("flatten and dense", MAPS, lambda b, x: b.MatMul(flat(b, x), floats(24, 5)), "Reshape Relu MatMul"),
    ("transposed weights", MAPS, lambda b, x: b.Gemm(flat(b, x), floats(5, 24), transB=1), "Reshape Relu Gemm"),
    ("two dense layers", MAPS, two_layers, "Reshape Relu MatMul MatMul"),
    ("as output", MAPS, lambda b, x: [y := flat(b, x), b.MatMul(y, floats(24, 5))], "Transpose Flatten Relu MatMul"),
    ("rows", MAPS, lambda b, x: b.MatMul(b.Reshape(to_last(b, x), [-1, 8]), floats(8, 5)), "Transpose Reshape MatMul"),
    ("Gemm", [(3, 2), (5, 3)], lambda b, x, y: b.Gemm(b.Transpose(x), b.Transpose(y), floats(5)), "Gemm"),
    ("step of a sequence", [(2, 3, 4)], lambda b, x: b.Gather(b.Transpose(x, perm=[1, 0, 2]), 1), "Gather"),
    ("transposed step", [(2, 3, 4)], lambda b, x: b.Gather(b.Transpose(x), 1), "Gather Transpose"),
    ("heads", DYNAMIC, lambda b, x: heads(b, x, (6, 6)), "Conv Conv Reshape Reshape Concat Transpose Reshape Sigmoid"),
    ("unequal heads", IMAGE, lambda b, x: heads(b, x, (6, 4)), "Conv Transpose Reshape Sigmoid " * 2 + "Concat"),
    ("slices", SEQUENCE, lambda b, x: cuts(b, x, (1, 3), (0, 1), (-1, 9)), "Split"),
    ("slices with a gap", SEQUENCE, lambda b, x: cuts(b, x, (0, 1), (2, 4)), "Slice Slice"),
    ("slices that overlap", SEQUENCE, lambda b, x: cuts(b, x, (0, 3), (2, 4)), "Slice Slice"),
    ("unstacking", [("N", 3, 4)], lambda b, x: steps(b, x, [-1, 4]), "Reshape Split Mul Sub"),
    ("other reshapes", [("N", 3, 4)], lambda b, x: steps(b, x, [-1, 2]), "Split Reshape Reshape Reshape Mul Sub"),
)
def test_rules(shapes, formula, left):
    assert_leaves(shapes, formula, left)


def test_heads_of_different_types_are_not_joined_before_their_casts():
    assert rewritten(cast_heads, *IMAGE, transforms="share_transposes")["Transpose"] == 2


def test_parts_of_other_lengths_than_one_are_not_steps():
    assert rewritten(uneven_steps, (2, 4, 5), transforms="share_reshapes")["Reshape"] == 1


def test_an_activation_moves_next_to_its_layer():
    def formula(b, x):
        return b.Clip(b.Flatten(conv(b, x)), 0.0, 1.0)

    assert_leaves(IMAGE, formula, "Conv Clip Flatten")
    [clip] = nnport.TransformerPipeline().transform(build(formula, *IMAGE)).find("Clip")
    assert clip.input(0).made_by("Conv")


def test_a_transpose_between_reshapes_gets_the_lowest_rank():
    def shuffle(b, x):
        return b.Reshape(b.Transpose(b.Reshape(x, [2, 1, 2, 2, 6, 6]), perm=[1, 0, 3, 2, 4, 5]), [2, 4, 6, 6])

    assert_leaves(IMAGE, shuffle, "Reshape Transpose Reshape")
    [transpose] = nnport.TransformerPipeline().transform(build(shuffle, *IMAGE)).find("Transpose")
    assert transpose.output.shape == (2, 2, 2, 36)

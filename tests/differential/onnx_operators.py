"""Parts of ONNX graphs: arithmetic, shapes, indexing and control flow."""

import re

import numpy as np
import onnx

from tests.differential.drawing import Parts
from tests.differential.programs import require

part = Parts()
SOME = range(1, 7)
END = 2**63 - 1


def number(x, value):
    return x.dtype.type(value)


def to(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def apply(g, names, *inputs, **attrs):
    return g.node(g.word(names), inputs, attrs)[0]


# Arithmetic


@part("f", weight=4)
def activation(g, x):
    if g.chance(0.6):
        return apply(g, "Relu Relu Relu Sigmoid Tanh Softplus Softsign HardSwish Mish Identity Dropout", x)
    alpha = g.maybe(0.3, 1.5, -0.5)
    return g.pick(
        lambda: apply(g, "LeakyRelu LeakyRelu Elu ThresholdedRelu", x, alpha=alpha),
        lambda: g.Celu(x, alpha=g.maybe(0.5, 2.0)),
        lambda: g.Selu(x, alpha=alpha, gamma=g.maybe(0.5)),
        lambda: g.HardSigmoid(x, alpha=alpha, beta=g.maybe(0.2)),
        lambda: g.Shrink(x, bias=alpha, lambd=g.maybe(1.0)),
        lambda: g.Gelu(x, approximate=g.maybe("tanh")),
        lambda: g.PRelu(x, g.broadcast_constant(x)),
    )()


@part("f", weight=2)
def function(g, x):
    if g.chance():
        return apply(g, "Exp Sin Cos Tan Atan Sinh Cosh Asinh Erf", x)
    if g.chance(0.3):
        return apply(g, "Asin Acos Atanh", g.Mul(g.Tanh(x), number(x, 0.9)))
    return apply(g, "Log Sqrt Reciprocal", g.Add(g.Abs(x), number(x, 0.5)))


@part("fi", weight=2)
def rounding(g, x):
    return apply(g, "Floor Ceil Round Sign Abs Neg" if x.kind == "f" else "Sign Abs Neg Relu BitwiseNot", x)


@part("fiu", weight=7)
def arithmetic(g, x):
    if g.chance(0.25):
        return apply(
            g, "Max Max Min Min Sum Mean", *g.shuffled([x, *[g.operand(x) for _ in range(g.pick(0, 1, 1, 2))]])
        )
    return apply(g, "Add Add Sub Mul Mul", *g.shuffled([x, g.operand(x)]))


@part("fiu", weight=2)
def division(g, x):
    divisor = g.broadcast_constant(x, *g.pick((1, 4), (-4, -1) if x.kind != "u" else (2, 7)))
    if x.kind == "f" and g.chance(0.3):
        return g.Div(g.operand(x), g.Add(g.Abs(x), number(x, 0.5)))
    return g.Div(x, divisor) if g.chance() else g.Mod(x, divisor, fmod=1 if x.kind == "f" else g.maybe(1))


@part("fi")
def power(g, x):
    if x.kind == "f" and g.chance():
        return g.Pow(g.Add(g.Abs(x), number(x, 0.5)), g.pick(*map(x.dtype.type, [0.5, -0.5, -1]), g.operand(x)))
    return g.Pow(x, g.pick(x.dtype.type, np.int64, np.float32)(g.pick(1, 2, 3)))


@part("fi", weight=2)
def clip(g, x):
    bounds = {"min": g.maybe(-1, 0, 0, 1), "max": g.maybe(0, 1, 2, 6)}
    return g.moved("Clip", x, 11, {name: v if v is None else number(x, v) for name, v in bounds.items()})[0]


@part("fiu", weight=2)
def comparison(g, x):
    return apply(g, "Less LessOrEqual Greater GreaterOrEqual Equal", x, g.operand(x))


@part("b", weight=6)
def logic(g, x):
    return g.Not(x) if g.chance(0.3) else apply(g, "And Or Xor Equal", x, g.operand(x))


@part("iu")
def bits(g, x):
    if x.kind == "u" and g.chance():
        return g.BitShift(x, g.broadcast_constant(x, 0, 3), direction=g.word("LEFT RIGHT"))
    return apply(g, "BitwiseAnd BitwiseOr BitwiseXor", x, g.operand(x))


@part("fiu", weight=2)
def select(g, x):
    condition = (
        apply(g, "Less Greater", g.like(x), g.operand(x))
        if g.chance(0.8)
        else g.weights(x.dims[-1:] if None not in x.dims else [], bool)
    )
    return g.Where(g.Not(condition) if g.chance(0.2) else condition, *g.shuffled([x, g.operand(x)]))


@part(weight=2)
@part("iub", weight=5)
def cast(g, x):
    dtype = g.word("float32 float32 float32 float32 int32 int64 int64 bool uint8 int8 float64")
    low, high = {"uint8": (0, 255), "int8": (-128, 127)}.get(dtype, (-1e9, 1e9))
    require(x.kind != "f" or all(low <= value.min() and value.max() <= high for value in x.values))
    return g.Cast(x, to=to(dtype)) if g.chance(0.8) else g.CastLike(x, np.zeros(1, dtype))


# Along an axis


@part(ranks=SOME, weight=4)
def reduce(g, x):
    name = "Reduce" + g.word("Sum Sum Mean Mean Mean Max Max Min Prod L1 L2 SumSquare LogSumExp LogSum")
    require(x.kind == "f" or name[6:] not in ("L2", "LogSum", "LogSumExp"))
    since, axes = 13 if name == "ReduceSum" else 18, g.axes(x) if g.chance(0.9) else None
    attrs = {"keepdims": g.maybe(0, 0, 1), "noop_with_empty_axes": g.maybe(0, 1, since=since)}
    return g.moved(name, x, since, {"axes": axes}, **attrs)[0]


@part("fiu", SOME)
def position(g, x):
    attrs = {"axis": g.maybe(g.axis(x), g.axis(x)), "keepdims": g.maybe(0), "select_last_index": g.maybe(1, since=12)}
    return apply(g, "ArgMax ArgMin", x, **attrs)


@part("fi", SOME)
def running(g, x):
    return g.CumSum(x, g.pick(np.int32, np.int64)(g.axis(x)), exclusive=g.maybe(1), reverse=g.maybe(1))


@part("fi", SOME)
def order(g, x):
    axis = g.axis(x)
    k = g.between(1, x.least(axis))
    return g.pick(
        *g.moved("TopK", x, 10, {"k": [k] if g.opset >= 10 else k}, 2, axis=axis, largest=g.maybe(0, since=11))
    )


@part("f", SOME, weight=2)
def softmax(g, x):
    return apply(g, "Softmax Softmax LogSoftmax Hardmax", x, axis=g.maybe(g.axis(x), g.axis(x)))


# Shapes


@part(ranks=range(2, 7), weight=5)
def transpose(g, x):
    return g.Transpose(x, perm=g.maybe(*[g.shuffled(range(x.rank))] * 3, [0, *g.shuffled(range(1, x.rank))]))


@part(ranks=range(2, 7), weight=4, smooth=False)
def transposed_part(g, x):
    return g.between_transposes(x, lambda y, order: g.Transpose(y, perm=order))


def size_of(g, x, axis):
    """One dimension, as a vector."""
    if g.opset >= 15 and g.chance():
        return g.Shape(x, start=axis, end=axis + 1 or None)
    return g.Gather(g.Shape(x), [axis if g.opset >= 11 else axis % x.rank])


@part(weight=4)
def reshape(g, x):
    if g.chance(0.2):
        return g.Flatten(x, axis=g.maybe(g.between(-x.rank * (g.opset >= 11), x.rank)))
    if x.rank < 2 or g.chance(0.4):
        return g.Reshape(x, g.regrouped(x), allowzero=g.maybe(1, since=14))
    at = g.between(0, x.rank - 2)
    if g.chance(0.4):
        return g.Reshape(x, [0] * (at + 1) + g.pick([-1], [1, -1], [-1, 2]))
    sizes = [size_of(g, x, axis) for axis in range(x.rank)]
    sizes[at : at + 2] = g.pick([[-1]], [g.Mul(*sizes[at : at + 2])], [sizes[at + 1], sizes[at]], [[1], [-1]])
    return g.Reshape(x, g.Concat(*sizes, axis=0))


@part(weight=3)
def unit_axes(g, x):
    units = [axis - g.pick(0, x.rank) * (g.opset >= 11) for axis, dim in enumerate(x.dims) if dim == 1]
    if units and g.chance(0.7):
        return g.moved("Squeeze", x, 13, {"axes": g.pick(units, units[-1:], units if None in x.dims else None)})[0]
    count = g.pick(1, 1, 2)
    return g.moved("Unsqueeze", x, 13, {"axes": [g.axis(x, count) for _ in range(count)]})[0]


@part("fi", SOME)
def sizes_as_numbers(g, x):
    size = g.pick(
        lambda: apply(g, "Div Mod", g.Sub(size_of(g, x, g.axis(x)), 7), g.pick(2, 3, -2)),
        lambda: g.Size(x),
        lambda: g.Range(0, g.Gather(g.Shape(x), x.rank - 1), 1),
        lambda: g.ConstantOfShape(g.Shape(x), value=onnx.numpy_helper.from_array(np.array([g.pick(0, 1, 2)]))),
    )()
    return apply(g, "Add Sub Mul", x, g.Cast(size, to=to(x.dtype)))


@part(ranks=SOME, weight=3)
def join(g, x):
    pieces, axis = [x, *[g.like(x) for _ in range(g.pick(0, 1, 1, 1, 2))]], g.axis(x)
    if g.chance(0.3):
        sizes = [(2, 2) if index == axis % x.rank else size for index, size in enumerate(x.sizes)]
        pieces.append(g.input(sizes, x.dtype) if None in x.dims else g.weights([size for size, _ in sizes], x.dtype))
    return g.Concat(*g.shuffled(pieces), axis=axis)


@part(ranks=SOME, weight=2)
def split(g, x):
    axis, count = g.axis(x), g.pick(2, 2, 3)
    if g.chance():
        pieces = g.node("Split", [x], {"axis": axis, "num_outputs": g.since(18, count)}, count)
    else:
        first = g.between(1, x.size(axis) - 1)
        pieces = g.moved("Split", x, 13, {"split": [first, x.size(axis) - first]}, 2, axis=axis)
    *others, chosen = g.shuffled(pieces)
    g.pool += others
    return g.Concat(*others, chosen, axis=g.pick(axis, g.axis(x))) if g.chance(0.3) else chosen


@part(ranks=SOME, weight=2)
def spread(g, x):
    if g.chance(0.4):
        return g.Tile(x, g.several(x.rank, 1, 1, 2, 3))
    if g.chance(0.4):
        return apply(g, "Or" if x.kind == "b" else "Add Mul", g.Expand(g.operand(x), g.Shape(x)), g.operand(x))
    shape = [g.pick(1, 3 if dim == 1 else dim or 1) for dim in x.dims]
    return g.Expand(x, g.pick(shape, shape[-1:], [g.pick(1, 2), *shape]))


@part(ranks=SOME, weight=2)
def pad(g, x):
    axes = g.maybe(g.axes(x), since=18)
    mode = g.maybe("constant", "reflect", "edge", g.since(19, "wrap"))
    amounts = (0, 0, 1, 2, -1) if mode in (None, "constant") else (0, 0, 1, 2)
    operands = {"pads": g.several(2 * len(axes or x.dims), *amounts), "value": g.maybe(number(x, 2)), "axes": axes}
    return g.moved("Pad", x, 11, operands, mode=mode)[0]


# Indexing


@part(ranks=SOME, weight=4)
def window(g, x):
    axes = g.axes(x)
    steps = g.maybe(g.several(len(axes), 1, 2, 3, -1, -2), since=10)
    starts, ends = [], []
    for axis, step in zip(axes, steps or [1] * len(axes)):
        size = x.least(axis)
        starts.append(g.pick(0 if step > 0 else -1, g.between(-size - 1, size + 1)))
        ends.append(g.pick(END if step > 0 else -END, 99 * step, g.between(-size - 1, size + 1)))
    if g.opset >= 10 and len(axes) == 1 and g.chance(0.3):
        starts, ends = g.shuffled([g.Div(size_of(g, x, axes[0]), g.pick(2, -2)), g.pick(starts, ends)])
    return g.moved("Slice", x, 10, {"starts": starts, "ends": ends, "axes": axes, "steps": steps})[0]


@part(ranks=SOME, weight=2)
def gather(g, x):
    axis = g.axis(x)
    shape = g.pick([], [1], [3], [x.least(axis)], [2, 2])
    return g.Gather(x, g.indices(shape, x.least(axis), g.opset >= 11), axis=axis)


@part(ranks=SOME)
def along_axis(g, x):
    axis, shape = g.axis(x), [g.pick(x.least(each), g.between(1, x.least(each))) for each in range(x.rank)]
    if g.chance():
        return g.GatherElements(x, g.indices(shape, x.least(axis), True), axis=axis)
    reduction = g.maybe("add", "mul", "max", "min", since=16)
    shape[axis] = shape[axis] if reduction else 1
    operands = x, g.indices(shape, x.least(axis), g.opset >= 11), g.weights(shape, x.dtype)
    return (
        g.ScatterElements(*operands, axis=axis, reduction=reduction)
        if g.opset >= 11
        else g.Scatter(*operands, axis=axis)
    )


@part(ranks=SOME)
def at_coordinates(g, x):
    depth = g.between(1, x.rank)
    if x.rank > 1 and g.chance(0.25):
        return g.GatherND(x, g.weights([x.size(0), 2, 1], "int64", -x.least(1), x.least(1) - 1), batch_dims=1)
    sign = g.pick(1, -1)
    places = [[g.between(0, x.least(axis) - 1) for axis in range(depth)] for _ in range(4)]
    rows = np.unique(places, axis=0) * sign - (sign < 0)
    if g.chance():
        return g.GatherND(x, rows)
    reduction = g.maybe("add", "mul", "max", "min", since=16)
    return g.ScatterND(x, rows, g.GatherND(g.like(x), rows[::-1].copy()), reduction=reduction)


@part(ranks=range(2, 7))
def reorder(g, x):
    if g.chance():
        return g.Trilu(x, g.maybe(-2, -1, 1, 9), upper=g.maybe(0))
    batch, time = g.shuffled([0, 1])
    return g.ReverseSequence(x, g.weights([x.size(batch)], "int64", 1, x.least(time)), batch_axis=batch, time_axis=time)


@part("i", range(5), weight=2)
def as_indices(g, x):
    if g.chance() and g.opset >= 11:
        return g.OneHot(x, g.pick(1, 3, 5), np.float32(g.pick([0, 1], [-1, 2.5])), axis=g.maybe(g.axis(x, 1)))
    return g.Gather(g.weights([5, 3]), g.Mod(x, number(x, 5), fmod=g.maybe(1, since=11)))


@part("fi", SOME)
def masked(g, x):
    if g.chance(0.3):
        return g.NonZero(g.Greater(x, number(x, 0)))
    axis = g.axis(x)
    return g.Compress(x, g.input([x.sizes[axis]], bool), axis=axis)


# Control flow


def subgraph(g, inputs, lines, outputs):
    """Inputs and outputs map names to a type, or to a tensor of that type and rank."""

    def declared(name, kind):
        dtype, rank = (kind, 0) if isinstance(kind, str) else (kind.dtype, kind.rank)
        return onnx.helper.make_tensor_value_info(str(name), to(dtype), [None] * rank)

    ends = [[declared(*each) for each in side.items()] for side in (inputs, outputs)]
    return onnx.helper.make_graph(list(map(onnx.parser.parse_node, lines)), g.name("body"), *ends)


def carried(g, x):
    """A random body that reads another name in place of `x`: that name, its lines and its result."""
    (lines, result), name = g.body(x), g.name("v")
    return name, [re.sub(rf"\b{x}\b", name, line) for line in lines], result


@part("fi", weight=2)
def branch(g, x):
    total = g.ReduceSum(x, keepdims=0)
    condition = g.pick(g.input([], bool), g.Greater(total, number(x, 0)), g.constant(g.chance()))
    (lines, result), other = g.body(x), g.name("v")
    plain = [f"{other} = {g.word('Identity Neg')}({g.like(x)})"]
    then, otherwise = g.shuffled([subgraph(g, {}, lines, {result: x}), subgraph(g, {}, plain, {other: x})])
    return g.If(condition, then_branch=then, else_branch=otherwise)


@part("fi", range(5), weight=2)
def loop(g, x):
    (first, lines, result), (i, going, second, goes, kept, scanned) = carried(g, x), (g.name("v") for _ in range(6))
    early = g.chance(0.3)
    lines += [f"{goes} = Less({i}, {g.constant(1)})" if early else f"{goes} = Identity({going})"]
    lines += [f"{kept} = {g.pick(f'Identity({first})', f'Identity({second})', f'Sub({second}, {first})')}"]
    lines += [f"{scanned} = Identity({g.pick(first, second, result)})"]
    results = {goes: "bool", **dict.fromkeys(g.shuffled([result, kept]), x), scanned: x}
    body = subgraph(g, {i: "int64", going: "bool", first: x, second: x}, lines, results)
    count = g.pick(1, 2, 3, g.input([], "int64", 1, 3), None if early else 2)
    return g.pick(*g.node("Loop", [count, np.True_ if early else g.maybe(np.True_), x, g.like(x)], {"body": body}, 3))


@part("fi", range(2, 6))
def scan(g, x):
    require(g.opset >= 9)
    axis, (state, item, total, scanned) = g.axis(x), (g.name("v") for _ in range(4))
    first = g.Gather(x, 0, axis=axis)
    lines = [f"{total} = Sub({item}, {state})", f"{scanned} = {g.word('Add Mul')}({total}, {g.pick(item, first)})"]
    attrs = {
        "body": subgraph(g, {state: first, item: first}, lines, {total: first, scanned: first}),
        "num_scan_inputs": 1,
        "scan_input_axes": [axis],
        "scan_output_axes": g.maybe([g.axis(x)]),
        "scan_input_directions": g.maybe([1]),
        "scan_output_directions": g.maybe([1]),
    }
    return g.pick(*g.node("Scan", [first, x], attrs, 2))

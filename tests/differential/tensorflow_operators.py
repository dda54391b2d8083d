"""Parts of TensorFlow graphs: arithmetic, shapes, indexing and control flow."""

from tests.differential.drawing import Parts
from tests.differential.programs import require

part = Parts()
SOME = range(1, 7)


# Arithmetic


@part("f", weight=4)
def activation(g, x):
    name = g.word("relu relu relu6 elu selu softplus softsign sigmoid tanh silu gelu leaky_relu")
    extra = {"leaky_relu": f", {g.pick(0.2, 1.5, -0.3, 0.0)}", "gelu": f", {g.chance()}"}.get(name, "")
    return g(f"tf.nn.{name}({x}{extra})")


@part("f", weight=2, smooth=False)
def function(g, x):
    if g.chance():
        return g(f"tf.math.{g.word('exp expm1 sin cos atan sinh cosh asinh erf erfc tan log_sigmoid')}({x})")
    if g.chance(0.3):
        return g(f"tf.math.{g.word('asin acos atanh')}(tf.tanh({x}) * 0.9)")
    return g(f"tf.math.{g.word('log log1p sqrt rsqrt reciprocal')}(tf.abs({x}) + 0.5)")


@part("fi", weight=2, smooth=False)
def rounding(g, x):
    return g(f"tf.math.{g.word('floor ceil round rint sign abs negative square')}({x})")


@part("fiu", weight=7)
def arithmetic(g, x):
    name = g.word("add add add subtract subtract multiply multiply multiply maximum minimum squared_difference")
    return g("tf.math.{}({}, {})".format(name, *g.shuffled([x, g.operand(x)])))


@part("fiu", weight=2, smooth=False)
def division(g, x):
    name = g.word("truediv floordiv floordiv floormod floormod truncatediv truncatemod divide_no_nan atan2")
    divisor = g.broadcast_constant(x, *g.pick((1, 4), (-4, -1) if x.kind != "u" else (2, 7)))
    other = g.operand(x)
    if g.chance(0.3):
        nonzero = f"tf.where(tf.equal({other}, 0), tf.ones_like({other}), {other})"
        divisor = other if name == "divide_no_nan" else g(nonzero)
    return g(f"tf.{'' if 'truncate' in name else 'math.'}{name}({x}, {divisor})")


@part("fi", smooth=False)
def power(g, x):
    if x.kind == "f" and g.chance():
        return g(f"tf.pow(tf.abs({x}) + 0.5, {g.pick(0.5, -0.5, -1.0, 1.5, g.operand(x))})")
    return g(f"tf.pow({x}, {g.pick(1, 2, 3)})")


@part("fi")
def clip_or_sum(g, x):
    low = g.pick(-2, -1, 0, 0, 1)
    return g(g.pick(f"tf.clip_by_value({x}, {low}, {low + g.pick(1, 2, 6)})", f"tf.add_n({[x, g.like(x), x]})"))


@part("fiu", weight=2, smooth=False)
def comparison(g, x):
    return g(f"tf.{g.word('less less_equal greater greater_equal equal not_equal')}({x}, {g.operand(x)})")


@part("b", weight=6, smooth=False)
def logic(g, x):
    name = g.word("logical_and logical_or logical_xor equal not_equal logical_not")
    return g(f"tf.math.{name}({x})" if name == "logical_not" else f"tf.math.{name}({x}, {g.operand(x)})")


@part("iu", smooth=False)
def bits(g, x):
    if g.chance(0.4):
        return g(f"tf.bitwise.{g.word('left_shift right_shift')}({x}, {g.broadcast_constant(x, 0, 3)})")
    return g(f"tf.bitwise.{g.word('bitwise_and bitwise_or bitwise_xor')}({x}, {g.operand(x)})")


@part("fiu", weight=2, smooth=False)
def select(g, x):
    if x.kind == "f" and g.chance(0.2):
        return g(f"tf.where({x} > 0.1, tf.math.{g.word('sqrt log rsqrt')}({x}), {g.operand(x)})")
    if x.rank > 1 and g.chance(0.3):
        return g(f"v1.where({g.input(x.sizes[:1], bool)}, {x}, {g.like(x)})")
    condition = g(f"tf.{g.word('less greater_equal')}({g.like(x)}, {g.operand(x)})")
    return g("tf.where({}, {}, {})".format(condition, *g.shuffled([x, g.operand(x)])))


@part(weight=2, smooth=False)
@part("iub", weight=5, smooth=False)
def cast(g, x):
    to = g.word("float32 float32 float32 float32 int32 int32 int64 bool uint8 int8 float64")
    low, high = {"uint8": (0, 255), "int8": (-128, 127)}.get(to, (-1e9, 1e9))
    require(x.kind != "f" or all(low <= value.min() and value.max() <= high for value in x.values))
    return g(f"tf.cast({x}, tf.{to})")


@part("f", smooth=False)
def fake_quantization(g, x):
    bounds = f"{g.pick(-2.1, -1.0, 0.0, 0.3)}, {g.pick(1.0, 2.7, 6.0)}, {g.pick(8, 8, 4, 10)}, {g.chance()}"
    return g(f"tf.quantization.fake_quant_with_min_max_args({x}, {bounds})")


# Along an axis


@part(ranks=SOME, weight=4)
def reduce(g, x):
    name = g.word("any all" if x.kind == "b" else "sum sum mean mean mean max max min")
    if x.kind == "f" and not g.smooth and g.chance(0.25):
        name = g.word("prod logsumexp variance std euclidean_norm")
    axes = g.pick(g.axes(x), g.axes(x), g.axis(x), g.axis(x), g.pick(None, [], [1, 2]))
    return g(f"tf.math.reduce_{name}({x}, {axes}, keepdims={g.chance()})")


@part("fiu", SOME, smooth=False)
def position(g, x):
    return g(f"tf.{g.word('argmax argmin')}({x}, {g.axis(x)}, tf.{g.word('int32 int64')})")


@part("fi", SOME, smooth=False)
def running(g, x):
    return g(f"tf.math.{g.word('cumsum cumsum cumprod')}({x}, {g.axis(x)}, {g.chance()}, {g.chance()})")


@part("fi", SOME, smooth=False)
def order(g, x):
    if g.chance(0.3):
        return g(f"tf.sort({x}, {g.axis(x)}, {g.word('ASCENDING DESCENDING')!r})")
    return g.pick(*g(f"tf.math.top_k({x}, {g.between(1, x.least(-1))})", 2))


@part("f", SOME, weight=2)
def softmax(g, x):
    return g(f"tf.{g.word('nn.softmax nn.softmax nn.log_softmax math.l2_normalize')}({x}, {g.pick(-1, g.axis(x))})")


@part("fi", SOME, smooth=False)
def segments(g, x):
    ids, name = g.indices([x.size(0)], 3), g.word("sum sum max min prod mean")
    if g.chance():
        return g(f"tf.math.unsorted_segment_{name}({x}, {ids}, 3)")
    return g(f"tf.math.segment_{name}({x}, {sorted(ids.values[0].tolist())})")


# Shapes


@part(ranks=range(2, 7), weight=4)
def transpose(g, x):
    return g(f"tf.transpose({x}, {g.pick(None, *[g.shuffled(range(x.rank))] * 3, [0, *g.shuffled(range(1, x.rank))])})")


@part(ranks=range(2, 7), weight=4, smooth=False)
def transposed_part(g, x):
    return g.between_transposes(x, lambda y, order: g(f"tf.transpose({y}, {order})"))


@part(weight=3)
def reshape(g, x):
    if x.rank < 2 or g.chance():
        return g(f"tf.reshape({x}, {g.regrouped(x)})")
    sizes = [f"tf.shape({x})[{axis - g.pick(0, x.rank)}]" for axis in range(x.rank)]
    at = g.between(0, x.rank - 2)
    sizes[at : at + 2] = g.pick(["-1"], [" * ".join(sizes[at : at + 2])], [sizes[at + 1], sizes[at]], ["1", "-1"])
    return g(f"tf.reshape({x}, [{', '.join(sizes)}])")


@part(weight=3)
def unit_axes(g, x):
    units = [axis - g.pick(0, x.rank) for axis, dim in enumerate(x.dims) if dim == 1]
    if units and g.chance(0.7):
        return g(f"tf.squeeze({x}, {g.pick(units, units[-1:], units if None in x.dims else None)})")
    return g(f"tf.expand_dims({x}, {g.axis(x, 1)})")


@part("fi", SOME, smooth=False)
def sizes_as_numbers(g, x):
    size = f"tf.shape({x}, tf.{g.word('int32 int64')})[{g.axis(x)}]"
    number = g.pick(f"({size} - 5) // 2", f"({size} - 7) % 3", f"tf.size({x})", f"tf.range(tf.shape({x})[-1])", size)
    return g(f"{x} {g.word('+ - *')} tf.cast({number}, tf.{x.dtype})")


@part(ranks=SOME, weight=3)
def join(g, x):
    pieces = g.shuffled([x, *[g.like(x) for _ in range(g.pick(1, 1, 2))]])
    if g.chance(0.3):
        return g(f"tf.stack({pieces}, {g.axis(x, 1)})")
    axis = g.axis(x)
    if g.chance(0.3):
        sizes = [(2, 2) if index == axis % x.rank else size for index, size in enumerate(x.sizes)]
        pieces[0] = g.input(sizes, x.dtype) if None in x.dims else g.weights([size for size, _ in sizes], x.dtype)
    return g(f"tf.concat({pieces}, {axis})")


@part(ranks=SOME, weight=2)
def split(g, x):
    axis = g.axis(x)
    if g.chance(0.4):
        pieces = g(f"tf.split({x}, {g.shuffled([g.between(1, x.least(axis) - 1), -1])}, {axis})", 2)
    elif g.chance(0.3) and x.size(axis) < 5:
        pieces = g(f"tf.unstack({x}, {x.size(axis)}, {axis})", x.size(axis))
    else:
        count = g.divisor(x.size(axis))
        require(count < 5)
        pieces = g(f"tf.split({x}, {count}, {axis})", count)
    *others, chosen = g.shuffled(pieces)
    g.pool += others
    return g(f"tf.concat({[*others, chosen]}, {g.axis(chosen)})") if others and g.chance(0.3) else chosen


@part(ranks=SOME)
def spread(g, x):
    if g.chance():
        return g(f"tf.tile({x}, {g.several(x.rank, 1, 1, 2, 3)})")
    if g.chance(0.3):
        return g(f"tf.repeat({x}, 2, {g.axis(x)})")
    if g.chance():
        return g(f"tf.broadcast_to({g.operand(x)}, tf.shape({x})) {'|' if x.kind == 'b' else '+'} {x}")
    return g(f"tf.broadcast_to({x}, tf.concat([[{g.pick(1, 2)}], tf.maximum(tf.shape({x}), {g.pick(1, 2)})], 0))")


@part(ranks=SOME, weight=2)
def pad(g, x):
    pads = [g.pick([0, 0], g.several(2, 0, 1, 2)) for _ in range(x.rank)]
    if g.chance(0.4):
        return g(f"tf.pad({x}, {pads}, {g.word('REFLECT SYMMETRIC')!r})")
    return g(f"tf.pad({x}, {pads}, constant_values={g.chance() if x.kind == 'b' else g.pick(0, 0, 2)})")


# Indexing


@part(ranks=SOME, weight=4)
def strided_slice(g, x):
    def item(size):
        start, stop = (g.pick("", "", g.between(-size - 1, size + 1)) for _ in range(2))
        return g.pick(":", ":", f"{start}:{stop}", f"{start}:{stop}:{g.pick(2, 3, -1, -2)}", g.between(-size, size - 1))

    items = [item(x.least(axis)) for axis in range(x.rank)]
    if g.chance(0.4):
        at = g.between(0, x.rank)
        items[at : g.between(at, x.rank)] = ["..."]
    if g.chance(0.25):
        items.insert(g.between(0, len(items)), None)
    return g(f"{x}[{', '.join(map(str, items))}]")


@part(ranks=SOME)
def window(g, x):
    if g.chance(0.3):
        axis = g.between(0, x.rank - 1)
        half = f"tf.shape({x})[{axis}] // 2"
        return g(f"{x}[{':, ' * axis}{g.pick(f':{half}', f'{half}:', f'-({half}):', f'{half}::-1', half)}]")
    starts = [g.between(0, x.least(axis) // 2) for axis in range(x.rank)]
    sizes = [g.pick(-1, g.between(1, x.least(axis) - start)) for axis, start in enumerate(starts)]
    return g(f"tf.slice({x}, {starts}, {sizes})")


@part(ranks=SOME, weight=2)
def gather(g, x):
    axis = g.axis(x)
    batch = g.pick(0, 0, g.between(0, axis % x.rank))
    indices = g.indices([*map(x.size, range(batch)), *g.pick([], [1], [3], [x.least(axis)], [2, 2])], x.least(axis))
    return g(f"tf.gather({x}, {indices}, axis={axis}, batch_dims={batch})")


@part(ranks=SOME, smooth=False)
def at_coordinates(g, x):
    depth = g.between(1, x.rank)
    rows = list(dict.fromkeys(tuple(g.between(0, x.least(axis) - 1) for axis in range(depth)) for _ in range(4)))
    indices = g.constant(rows, g.word("int32 int64"))
    if g.chance():
        return g(f"tf.gather_nd({x}, {indices})")
    updates = g(f"tf.gather_nd({g.like(x)}, {indices})[::-1]")
    if g.chance(0.3):
        return g(f"tf.scatter_nd({indices}, {updates}, tf.shape({x}, tf.{indices.dtype}))")
    return g(f"tf.tensor_scatter_nd_{g.word('update add sub max min')}({x}, {indices}, {updates})")


@part(ranks=SOME, weight=2)
def reorder(g, x):
    if g.smooth or g.chance():
        return g(f"tf.reverse({x}, {g.axes(x)})")
    if x.rank < 2 or g.chance(0.4):
        axes = g.axes(x)
        return g(f"tf.roll({x}, {g.several(len(axes), -7, -1, 1, 2, 9)}, {axes})")
    if g.chance():
        return g(f"tf.linalg.band_part({x}, {g.pick(-1, 0, 1)}, {g.pick(-1, 0, 1)})")
    batch, time = g.shuffled(range(x.rank))[:2]
    return g(f"tf.reverse_sequence({x}, {g.indices([x.size(batch)], x.least(time) + 1)}, {time}, {batch})")


@part("i", range(5), weight=2, smooth=False)
def as_indices(g, x):
    if g.chance():
        return g(
            f"tf.one_hot({x}, {g.pick(1, 3, 5)}, {g.pick(1.0, 2.5)}, {g.pick(0.0, -1.0)}, {g.between(-1, x.rank)})"
        )
    return g(f"tf.gather({g.weights([5, 3])}, {x} % 5)")


@part("fi", SOME, smooth=False)
def masked(g, x):
    if g.chance(0.3):
        return g(f"tf.where({x} > 0)")
    axis = g.between(0, x.rank - 1)
    return g(f"tf.boolean_mask({x}, {g.input(x.sizes[axis : axis + 1], bool)}, axis={axis})")


# Control flow


@part("fi", smooth=False, weight=2)
def branch(g, x):
    (name, definition), condition = g.function(x), g.pick(g.input([], bool), f"tf.reduce_sum({x}) > {g.pick(0, 1)}")
    arms = g.shuffled([f"lambda: {name}({x})", f"lambda: {g.pick(x, g.like(x), f'-{x}')}"])
    return g(f"tf.cond({condition}, {', '.join(arms)})", before=definition)


@part("fi", smooth=False, weight=2)
def loop(g, x):
    (name, definition), start, stride = g.function(x), g.pick(0, 0, 1, -1), g.pick(1, 1, 2)
    limit = g.pick(0, 2, 3, g.input([], "int32", 0, 3), f"tf.minimum(tf.size({x}), 3)")
    test = f"lambda i, v, w: i {g.word('< < <=')} {limit}"
    update = g.pick(f"{name}(v), w", f"{name}(w), v", f"{name}(v), w + tf.cast(i, v.dtype)")
    body = f"lambda i, v, w: (i + {stride}, {update})"
    shapes = f"[tf.TensorShape([]), *[tf.TensorShape({[None] * x.rank})] * 2]"
    call = f"tf.while_loop({test}, {body}, [{start}, {x}, {g.like(x)}], {g.pick(None, shapes)})[1:]"
    return g.pick(*g(call, 2, definition))


@part("fi", range(2, 6), smooth=False)
def over_rows(g, x):
    if g.chance(0.3):
        return g(f"tf.map_fn(lambda row: row * 2 - tf.reduce_max(row), {x})")
    return g(f"tf.scan(lambda total, row: tf.maximum(total - 1, row), {x}, reverse={g.chance()})")

"""What the generators of both languages share: random choices, and the test that every new step must pass.

A step is run as soon as it is drawn, on both feeds and on copies that carry far more than a runtime's rounding errors.
It is drawn again if those errors tip it over a discontinuity, so no comparison has to be skipped later. Ties still
occur, among integers and among floats that are exact.
"""

import contextlib
import itertools
import random

import numpy as np

from tests.differential.programs import FEEDS, Program, Step, Tensor, Unsuitable, require

ROUNDING = 5e-6
MOST_DRIFT = 2e-3
MOST_ELEMENTS = 4000
LARGEST = 1e4


class Parts(list):
    def __call__(self, kinds="fiub", ranks=range(7), weight=1, smooth=True):
        """Register `part(g, x)` for an `x` of these kinds and ranks. Only smooth parts are quantized."""

        def register(function):
            self.extend([(function, kinds, ranks, smooth)] * weight)
            return function

        return register


class Drawing:
    """A subclass has `parts`, and `evaluate(code, operands, names)`, which gives the results for each of the values."""

    def __init__(self, kind, seed):
        self.random = random.Random(f"{kind} {seed}")
        self.numbers = np.random.default_rng(self.random.getrandbits(64))
        self.program, self.counter, self.pool = Program(kind), itertools.count(), []
        self.coarse = self.chance(0.25)  # Floats are multiples of a quarter, so that there are ties.
        self.smooth, self.depth = False, 0

    def draw(self):
        self.pool.append(self.first_input())
        length = self.between(3, 8 if self.smooth else 15)
        for _ in range(60):
            if len(self.program.needed(self.pool[-1:])) >= length:
                break
            self.grow(self.pool[-1] if self.chance(0.85) else self.pick(*self.pool))
        made = [tensor for step in self.program.steps for tensor in step.results]
        outputs = [*self.pool[1:][-1:], *self.random.sample(made, min(len(made), self.pick(0, 0, 1, 2)))]
        self.program.outputs = list(dict.fromkeys(outputs))
        self.program.steps = self.program.needed(outputs)
        require(len(self.program.steps) >= 3 and self.program.inputs)
        return self.program

    def grow(self, x):
        """Try one part on `x`."""
        fit = [
            f for f, kinds, ranks, smooth in self.parts if x.kind in kinds and x.rank in ranks and smooth >= self.smooth
        ]
        count, known = len(self.program.steps), len(self.pool)
        try:
            y = self.pick(*fit)(self, x)
            require(y not in self.pool and any(y in step.results for step in self.program.steps))
            require(len(np.unique(np.concatenate([y.values[feed].ravel() for feed in FEEDS]))) > 1)
            require(y.values[0].size > 3 or self.chance(0.3))
            self.pool.append(y)
        except Unsuitable:
            del self.program.steps[count:], self.pool[known:]

    def between_transposes(self, x, transpose):
        """Any part, with transposes before and after it that cancel if one of them is moved past it."""
        order, known = self.shuffled(range(x.rank)), len(self.pool)
        self.grow(transpose(x, order))
        require(len(self.pool) > known)
        y = self.pool.pop()
        require(y.rank > 1)
        return transpose(y, np.argsort(order).tolist() if y.rank == x.rank else self.shuffled(range(y.rank)))

    def step(self, code, names):
        """Add a step that assigns to these names."""
        operands = self.program.named_in(code)
        results = [self._checked(*each, operands) for each in zip(names, zip(*self.evaluate(code, operands, names)))]
        self.program.tensors.update({tensor.name: tensor for tensor in results})
        self.program.steps.append(Step(code, results))
        return results

    def _checked(self, name, values, operands):
        y = Tensor(name, list(map(np.asarray, values)))
        require(y.kind in "fiub" and y.values[1].ndim == y.rank <= 6)
        require(all(value.shape == y.values[index % len(FEEDS)].shape for index, value in enumerate(y.values)))
        require(all(0 < v.size <= MOST_ELEMENTS and np.abs(v.astype(float)).max() < LARGEST for v in y.values))
        if y.kind == "f":
            y.exact = all(each.exact for each in operands) and all(_is_short(value) for value in y.values)
            y.values = y.values if y.exact else self._shaken(y.values)
        for feed in FEEDS:
            require(y.drift(feed).max() <= (MOST_DRIFT * np.abs(y.values[feed]).max() if y.kind == "f" else 0))
        return y

    def _shaken(self, values):
        plain, errors = values[: len(FEEDS)], []
        for value in plain:
            size = np.abs(value) + max(np.abs(value).mean(), 0.05)
            errors.append(
                ROUNDING * size * self.numbers.uniform(0.5, 1, value.shape) * self.numbers.choice([-1, 1], value.shape)
            )
        errors += [-error for error in errors]
        return plain + [np.asarray(v + error, v.dtype) for v, error in zip(values[len(FEEDS) :], errors)]

    def body(self, x):
        """Steps, which are not left in the program, that make something of the same type from `x`; and that result."""
        require(self.depth < 2)
        count, known = len(self.program.steps), len(self.pool)
        self.depth += 1
        for _ in range(self.between(3, 7)):
            self.grow(self.pool[-1] if len(self.pool) > known and self.chance(0.6) else x)
        self.depth -= 1
        alike = [each for each in self.pool[known:] if (each.dtype, each.sizes) == (x.dtype, x.sizes)]
        steps = [step for step in self.program.needed(alike[-1:]) if step in self.program.steps[count:]]
        for step in self.program.steps[count:]:
            for tensor in step.results:
                del self.program.tensors[tensor.name]
        del self.program.steps[count:], self.pool[known:]
        require(alike)
        return [step.code for step in steps], alike[-1]

    # Choices

    def pick(self, *choices):
        require(choices)
        return self.random.choice(choices)

    def word(self, words):
        return self.pick(*words.split())

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def between(self, low, high):
        require(low <= high)
        return self.random.randint(low, high)

    def several(self, count, *choices):
        """Often all the same."""
        return [self.pick(*choices)] * count if self.chance(0.4) else [self.pick(*choices) for _ in range(count)]

    def shuffled(self, items):
        return self.random.sample(list(items), len(items))

    def axis(self, x, extra=0):
        return self.between(-x.rank - extra, x.rank + extra - 1)

    def axes(self, x, most=3):
        chosen = self.shuffled(range(x.rank))[: self.between(1, min(most, x.rank))]
        return [axis - self.pick(0, 0, x.rank) for axis in (sorted(chosen) if self.chance(0.7) else chosen)]

    def divisor(self, number):
        return self.pick(*[each for each in range(1, number + 1) if number % each == 0])

    def regrouped(self, x):
        """Another shape for `x`, with a -1 for what is open."""
        rest, shape = int(np.gcd(x.values[0].size, x.values[1].size)), []
        for dim in x.dims[: self.pick(0, 0, 1, 2)]:
            shape.append(dim or -1)
            rest //= np.gcd(rest, dim or 1)
        for _ in range(self.between(0, 3)):
            shape.append(self.divisor(rest))
            rest //= shape[-1]
        if -1 not in shape:
            shape.insert(self.between(0, len(shape)), -1 if None in x.dims or self.chance() else int(rest))
        return shape

    # Tensors

    def name(self, prefix="t"):
        return f"{prefix}{next(self.counter)}"

    def _new(self, prefix, values):
        tensor = Tensor(self.name(prefix), values, values[0].dtype.kind != "f" or all(map(_is_short, values)))
        self.program.tensors[tensor.name] = tensor
        return tensor

    def _values(self, shape, dtype, low, high):
        dtype = np.dtype(dtype)
        if dtype.kind == "f":
            values = self.numbers.uniform(low, high, shape)
            return np.asarray(np.ceil(values * 4) / 4 + 0.0 if self.coarse else values, dtype)
        low, high = (0, 1) if dtype.kind == "b" else (max(low, 0) if dtype.kind == "u" else low, high)
        return np.asarray(self.numbers.integers(np.ceil(low), high, shape, endpoint=True), dtype)

    def first_input(self):
        rank, same = self.pick(1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 4, 5), self.pick(2, 3, 4, 4, 6)
        dims = [self.pick(1, 2, 3, 4, 5, 6, 7, 8, same, same, same, same) for _ in range(rank)]
        if rank > 2:
            dims[0] = self.pick(1, 1, 2, dims[0])
        spatial = range(1, rank - 1) if self.chance() else range(2, rank)
        opened = self.pick([], [], [], [], [0], [0], [0, *spatial], spatial, range(rank))
        sizes = [
            (dim, dim + self.pick(1, 2, 3) * (axis in opened))[:: self.pick(1, -1)] for axis, dim in enumerate(dims)
        ]
        require(max(np.prod(sizes, axis=0)) <= MOST_ELEMENTS)
        dtype = (
            "float32"
            if self.smooth or self.chance(0.8)
            else self.word("int32 int32 int64 int64 uint8 int8 bool float64")
        )
        return self.input(sizes, dtype)

    def input(self, sizes, dtype, low=None, high=None):
        bound = 3 if np.dtype(dtype).kind == "f" else 9
        low, high = (-bound, bound) if low is None else (low, high)
        return self._new("x", [self._values([size[feed] for size in sizes], dtype, low, high) for feed in FEEDS] * 3)

    def constant(self, value, dtype=None):
        return self._new("c", [np.asarray(value, dtype)] * 3 * len(FEEDS))

    def weights(self, shape, dtype="float32", low=-1, high=1):
        """A random constant, often one that is already in use, and now and then an input."""
        require(np.prod(shape) <= 5 * MOST_ELEMENTS)
        if not self.smooth and self.chance(0.04):
            return self.input([(dim, dim) for dim in shape], dtype, low, high)
        for each in self.program.tensors.values():
            fits = each.name[0] == "c" and (each.dims, each.dtype) == (list(shape), dtype)
            if fits and low <= each.values[0].min() <= each.values[0].max() <= high and self.chance(0.4):
                return each
        return self.constant(self._values(shape, dtype, low, high))

    def near(self, value):
        """A number that a pattern needs, or one that just misses."""
        return value if self.chance(0.8) else self.pick(value * 1.02, -value, value + 1, value / 2)

    def broadcast_constant(self, x, low=None, high=None):
        varying = self.pick([], [], [x.rank - 1], [x.rank - 1], [1], [self.between(0, 4)], self.shuffled(range(5))[:3])
        shape = [dim if axis in varying and dim else 1 for axis, dim in enumerate(x.dims)]
        if self.chance(0.6):
            shape = list(itertools.dropwhile((1).__eq__, shape))
        elif self.chance(0.25):  # The constant is what widens the result.
            shape = [*[1] * self.pick(0, 1), *[self.pick(2, 3) if dim == 1 else own for own, dim in zip(shape, x.dims)]]
        if low is None and self.chance(0.1):
            return self.constant(np.full(shape, self.pick(0, 1, 1, -1, 2)).astype(x.dtype))
        bound = 2 if x.kind == "f" else 5
        return self.weights(shape, x.dtype, *((-bound, bound) if low is None else (low, high)))

    def like(self, x):
        """Some tensor of the same type and shape."""
        alike = [each for each in self.pool if (each.dtype, each.sizes) == (x.dtype, x.sizes) and each is not x]
        return (
            self.pick(*alike) if alike and self.chance(0.8) else x if self.chance(0.3) else self.input(x.sizes, x.dtype)
        )

    def operand(self, x):
        """Something that broadcasts with `x`."""
        if self.chance():
            return self.broadcast_constant(x)
        if self.chance(0.2):
            return self.input([self.pick(size, (1, 1)) for size in x.sizes[self.between(0, x.rank) :]], x.dtype)
        others = [each for each in self.pool if each.dtype == x.dtype and each is not x and _broadcasts(each, x)]
        return self.pick(*others) if others else self.like(x)

    def indices(self, shape, size, negative=False):
        return self.weights(shape, self.word("int32 int64"), -size * negative, size - 1)


def _is_short(value):
    return not np.any(value * 256 % 1)


def _broadcasts(x, y):
    with contextlib.suppress(ValueError):
        return all(np.broadcast(x.values[feed], y.values[feed]).size for feed in FEEDS)
    return False

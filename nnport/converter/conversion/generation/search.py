"""Trying recipes on a model: first for sizes that it accepts, and then for values that move its outputs."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnport.converter.conversion.generation import demands
from nnport.converter.conversion.generation.values import Maker, Recipe, Style
from nnport.ir import Array, dtypes, shapes
from nnport.runtimes.runtime import Feed
from nnport.runtimes.workers import NoResults, Results

_MOST_ELEMENTS = 2**24  # Of the inputs whose sizes are ours to choose.
_MOST_SETTINGS = 12
_SIZES = [(1, 32), (1, 4), (1, 64), (1, 224), (1, 256), (1, 512), (200, 200), (256, 256)]
_ODD_SIZES = [(8, 32), (5, 5), (1, 9)]  # For a model that was exported for some sizes only.
_WAVEFORM, _LONG = 16_000, 10_000
_USUAL_STYLES = [Style("signed"), Style("patches")]
_FURTHER_STYLES = [
    Style(pattern, gain, share)
    for pattern, gains in {"patches": (255, 0.1, -1, 8), "signed": (0.1, 8, 0.01, 40), "bursts": (255, 8)}.items()
    for gain, share in zip(gains, (1 / 2, 1 / 4, 1 / 8, 1 / 20))
] + [Style("ones")]
_MOST_FURTHER = 5
_STEPS = 48  # Further inputs for a model with state, which only fills over time.
_MOVED = 0.02  # The share of an output's range by which an element must differ between two inputs.
_LIVELY = 0.9  # The share of its elements that are to do so.


class Case(NamedTuple):
    recipe: Recipe
    feed: Feed
    results: dict[str, Array]

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(value).all() for value in self.results.values() if dtypes.is_float(value.dtype))

    @property
    def is_sound(self) -> bool:
        """A signal that is shorter than its window gives nothing. So does a detector, however large the noise."""
        is_long = self.recipe.batch == 1 and any(value.size >= _LONG for value in self.feed.values())
        return self.is_finite and (is_long or all(value.size for value in self.results.values()))


class Search:
    """`run` gives the results for some feeds, and raises NoResults if its runtime gave up.

    A cache of noise makes a decoder far more sensitive than it is in use, so for a quantized one it is left empty.
    """

    def __init__(self, maker: Maker, run: Callable[[list[Feed]], Sequence[Results]], is_quantized: bool) -> None:
        self._maker, self._run, self._is_quantized = maker, run, is_quantized
        self._rejection = ""
        self._first: list[Case] = []
        self._further: list[Case] | None = None

    def feeds(self) -> list[Feed]:
        """Three usual ones, one of other sizes, and one for each other setting. More if outputs saturate."""
        self._first = self._first_accepted()
        usual = self._first[0].recipe
        signed, patches = (usual._replace(style=style, seed=seed) for seed, style in enumerate(_USUAL_STYLES, 1))
        resized = list(self._resized(patches))
        cases = self._first + self._finite([signed, patches, *resized[:1]])
        for recipe in resized[1:]:
            if cases[-1].recipe not in resized:
                cases += self._finite([recipe])
        for _ in range(_MOST_FURTHER):
            if (before := _liveliness(cases)) >= _LIVELY or not self.further():
                break
            best = max(self.further(), key=lambda case: _liveliness([*cases, case]))
            if _liveliness([*cases, best]) <= before:
                break
            cases.append(best)
        styles = [case.recipe.style for case in cases for _ in range(_STEPS // len(cases))] * self._maker.has_state
        stream = [usual._replace(style=style, seed=seed) for seed, style in enumerate(styles, 100)]
        return [case.feed for case in cases + self._finite(stream)]

    def further(self) -> list[Case]:
        """Louder, quieter and negative inputs."""
        if self._further is None:
            usual = self._first[0].recipe
            self._further = self._finite([usual._replace(style=s, seed=n) for n, s in enumerate(_FURTHER_STYLES, 3)])
        return self._further

    def _try(self, recipes: Sequence[Recipe]) -> Iterator[Case]:
        feeds = list(map(self._maker.feed, recipes))
        for recipe, feed, results in zip(recipes, feeds, self._run(feeds) if feeds else ()):
            if not isinstance(results, str):
                yield Case(recipe, feed, results)
            else:
                self._rejection = self._rejection or results

    def _finite(self, recipes: Sequence[Recipe]) -> list[Case]:
        try:
            return [case for case in self._try(recipes) if case.is_finite]
        except NoResults:
            return []

    def _first_accepted(self) -> list[Case]:
        """For each setting, the first recipe that gives sound results, or else any."""
        settings = self._settings()
        found: dict[object, Case] = {}
        for recipe in self._ladder():
            if not (open_ := [each for each in settings if each not in found or not found[each].is_sound]):
                break
            try:
                cases = list(self._try([recipe._replace(settings=each) for each in open_]))
            except NoResults:  # Larger inputs would fare no better.
                if found:
                    break
                raise
            found |= {c.recipe.settings: c for c in cases if c.is_sound or c.recipe.settings not in found}
        if not found:
            raise NoResults(f"it rejects every generated input: {self._rejection or 'its inputs are too large'}")
        return [found[each] for each in settings if each in found]

    def _settings(self) -> list[tuple[tuple[str, float], ...]]:
        """The usual values first, and then those that differ from them in the fewest inputs."""
        choices = [[(name, value) for value in demands.settings(tensor)] for name, tensor in self._maker.inputs.items()]
        choices = [each for each in choices if each]
        usual = tuple(each[0] for each in choices)
        singly = [(*usual[:at], other, *usual[at + 1 :]) for at, each in enumerate(choices) for other in each[1:]]
        jointly = itertools.islice(itertools.product(*choices), _MOST_SETTINGS)
        return list(dict.fromkeys([usual, *singly, *jointly]))[: max(_MOST_SETTINGS, 1 + len(singly))]

    def _ladder(self) -> Iterator[Recipe]:
        """Small sizes first. Then come those of the first weights, for a width left open, and a waveform's."""
        widths = dict.fromkeys(size for tensor in self._maker.inputs.values() for size in demands.widths(tensor))
        rare = [(batch, size) for size in widths for batch in (1, 256)] + [(1, _WAVEFORM), *_ODD_SIZES]
        recipes = [Recipe(*sizes, spanning=each) for sizes in _SIZES + rare for each in self._spannings()]
        recipes.insert(2 * len(self._spannings()), Recipe(1, 1, Style("ones")))
        if self._is_quantized:
            recipes[:0] = [Recipe(*_SIZES[0], spanning=each, is_first_call=True) for each in self._spannings()]
        tried = []
        for recipe in recipes:
            if (key := (self._maker.sizes(recipe), recipe.style)) not in tried and self._is_modest(key[0]):
                tried.append(key)
                yield recipe

    def _spannings(self) -> list[tuple[str, ...] | None]:
        """Beside a cache, which inputs might cover it too: the masks, each input alone, or none."""
        caches, inputs = self._maker.past_axes, self._maker.inputs
        open_ = [n for n, t in inputs.items() if n not in caches and t.shape and not isinstance(t.shape[-1], int)]
        masks = tuple(name for name in open_ if "mask" in inputs[name].name.lower())
        return [*dict.fromkeys([masks, *[(name,) for name in (*masks, *open_)], ()]), None] if caches else [None]

    def _resized(self, recipe: Recipe) -> Iterator[Recipe]:
        """At other sizes, the more different first."""
        tried, longer = [self._maker.sizes(recipe)], min(2 * recipe.size, recipe.size + 32)
        batch = longer if recipe.batch == recipe.size > 1 else recipe.batch + 1
        for sizes in ((batch, longer), (batch, recipe.size), (recipe.batch, longer)):
            other = recipe._replace(batch=sizes[0], size=sizes[1], style=Style(), seed=20)
            if (key := self._maker.sizes(other)) not in tried and self._is_modest(key):
                tried.append(key)
                yield other

    def _is_modest(self, sizes: list[list[int]]) -> bool:
        chosen = (each for port, each in zip(self._maker.ports, sizes) if not shapes.is_static(port.tensor.shape))
        return sum(map(math.prod, chosen)) <= _MOST_ELEMENTS


def _liveliness(cases: Sequence[Case]) -> float:
    """The mean share of each output's elements that differ between the cases. Saturated ones do not."""
    shares = []
    for name, first in cases[0].results.items():
        if first.dtype.kind in "biuf" and first.size:
            values = np.stack([case.results[name] for case in cases if case.results[name].shape == first.shape])
            with np.errstate(invalid="ignore"):
                spread = np.ptp(values := values.astype(np.float64), axis=0)
                shares.append(np.mean(spread > _MOVED * np.ptp(values)))
        elif not first.size:
            shares.append(any(case.results[name].size for case in cases))
    return float(np.mean(shares)) if shares else 1

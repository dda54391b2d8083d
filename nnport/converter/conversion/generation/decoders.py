"""The inputs of a language model with a cache, all of which follow from its tokens."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nnport.converter.conversion.editing.plan import PortEdit
from nnport.converter.conversion.generation import demands
from nnport.errors import NnportError
from nnport.ir import Array, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.caches import find_caches, past_axis
from nnport.runtimes.runtime import Feed

_TEMPERATURE = 0.7


def is_positions(tensor: TensorInfo) -> bool:
    return dtypes.is_integer(tensor.dtype) and "position" in tensor.name.lower() and bool(tensor.shape)


class Decoder(NamedTuple):
    tokens: PortEdit
    vocabulary: int
    masks: list[PortEdit]
    positions: list[PortEdit]
    caches: dict[str, tuple[PortEdit, int]]  # Each with the axis of its positions.

    @staticmethod
    def of(graph: UGraph, ports: Sequence[PortEdit]) -> "Decoder | None":
        """`graph` is the source's, and `ports` are those of its inputs that the converted model has."""
        own = {tensor.name: tensor for tensor in graph.plain_inputs}
        inputs = [(port, own[port.source_name]) for port in ports if port.source_name in own]
        caches = {port.name: (port, axis) for port, x in inputs if (axis := past_axis(x)) is not None}
        rows = [(port, x) for port, x in inputs if len(x.shape or ()) == 2]
        masks = [port for port, x in rows if "mask" in x.name.lower()]
        positions = [port for port, x in rows if is_positions(x)]
        known = {port.name for port in masks + positions}
        tokens = [
            (port, limits[1] + 1) for port, x in rows if port.name not in known and (limits := demands.limits(x, 1))
        ]
        return Decoder(*tokens[0], masks, positions, caches) if caches and len(tokens) == 1 else None

    @property
    def implied(self) -> list[str]:
        return [*[port.name for port in self.masks + self.positions], *self.caches]

    def completed(self, feed: Feed) -> Feed:
        """What the feed lacks: an empty cache, a mask that hides nothing, and positions that count on."""
        batch, length = feed[self.tokens.name].shape
        seen = max((feed[name].shape[axis] for name, (_, axis) in self.caches.items() if name in feed), default=0)
        implied: Feed = {port.name: np.ones((batch, seen + length), port.dtype) for port in self.masks}
        for port in self.positions:
            implied[port.name] = np.tile(np.arange(seen, seen + length, dtype=port.dtype), (batch, 1))
        for name, (port, axis) in self.caches.items():
            sizes = [
                dim if isinstance(dim, int) else batch * (each != axis) for each, dim in enumerate(port.tensor.dims)
            ]
            implied[name] = np.zeros(sizes, port.dtype)
        return implied | feed

    def own_texts(self, feeds: Iterable[Feed], graph: UGraph, run: Callable[[Feed], list[Array]]) -> list[Feed]:
        """First calls of the feeds' sizes, with tokens that the model chooses. After random ones it prefers none.

        There are no such if it does not give logits and its cache, or does not take one token at a time.
        """
        outputs, random = graph.plain_outputs, np.random.default_rng(0)
        presents = {cache.past.name: outputs.index(cache.present) for cache in find_caches(graph)}
        logits = [at for at, y in enumerate(outputs) if (y.shape or ())[2:] == (self.vocabulary,)]

        def text(feed: Feed) -> Feed:
            given = {name: value for name, value in feed.items() if name not in self.implied}
            tokens = random.integers(self.vocabulary, size=feed[self.tokens.name].shape).astype(self.tokens.dtype)
            pasts: Feed = {}
            for at in range(1, tokens.shape[1]):
                results = run(self.completed(given | pasts | {self.tokens.name: tokens[:, at - 1 : at]}))
                scores, pasts = results[logits[0]][:, -1], {name: results[each] for name, each in presents.items()}
                tokens[:, at] = np.argmax(scores / _TEMPERATURE + random.gumbel(size=scores.shape), -1)
            return self.completed(given | {self.tokens.name: tokens})

        try:
            return list(map(text, feeds)) if logits and presents.keys() == self.caches.keys() else []
        except NnportError:
            return []

"""Models that draw random numbers. Both get the source's, where the converted one has a place for them."""

import math
from collections.abc import Sequence

import numpy as np

from nnport.converter.verification.trial import Trial, column, failure_in
from nnport.ir import Array, OperationInfo, UGraph
from nnport.ir.ops import families
from nnport.runtimes.runtime import Feed
from nnport.runtimes.workers import Results

_CHANCE = 6  # Standard errors by which two draws from one distribution never differ.


def draws_in(graph: UGraph) -> list[OperationInfo]:
    return [each for each in graph.walk() if each.kind in families.RANDOM and _is_on(each)]


def _is_on(draw: OperationInfo) -> bool:
    training = draw.optional_input(2)
    return draw.kind != "Dropout" or (
        training is not None and (training.constant is None or bool(training.value.any()))
    )


def share_noise(trial: Trial) -> list[str]:
    """Add what the source draws to the feeds, and return the names. Dropout's result is more than its noise."""
    graph = trial.reference.graph
    drawn = (draw.output.name for draw in draws_in(graph) if draw.graph is graph and draw.kind != "Dropout")
    if not (names := [name for name in drawn if name in trial.model.inner]):
        return []
    results = trial.reference.run(trial.feeds, names)
    noise = {name: values for name in names if len(values := column(results, name)) == len(trial.feeds)}
    trial.use(feed | {name: values[at] for name, values in noise.items()} for at, feed in enumerate(trial.feeds))
    return list(noise)


def drawn_otherwise(trial: Trial, names: Sequence[str], results: Sequence[Results]) -> str | None:
    """The first tensor for which the converted model's own numbers have another shape, mean or spread."""
    for name in names:
        theirs, ours = column(results, name), [feed[name] for feed in trial.feeds]
        if [each.shape for each in theirs] != [each.shape for each in ours] or not _are_alike(theirs, ours):
            return name
    return None


def _are_alike(*draws: Sequence[Array]) -> bool:
    values = np.array([np.concatenate([each.reshape(-1) for each in draw]) for draw in draws], np.float64)
    if not values.size:
        return True
    moments = values, np.square(values - values.mean())
    return all(
        np.ptp(each.mean(1)) <= _CHANCE * each.std() * math.sqrt(2 / values.shape[1]) + 1e-12 for each in moments
    )


def repeatable_feeds(trial: Trial) -> list[Feed]:
    """Those on which the source gives the same twice. Even a seeded model draws other numbers in a second round."""
    results, count = trial.reference.run(trial.feeds * 2), len(trial.feeds)

    def is_the_same(twice: Sequence[Results]) -> bool:
        values = {name: column(twice, name) for name in trial.yardsticks}
        return all(trial.yardsticks[name].agrees([first], [second]) for name, (first, second) in values.items())

    return (
        [] if failure_in(results) else [feed for at, feed in enumerate(trial.feeds) if is_the_same(results[at::count])]
    )

"""Both models laid open: the twins of the source's inner tensors, with their values on the first feeds."""

from collections.abc import Collection, Mapping, Sequence

from nnport.converter.verification import twins
from nnport.converter.verification.trial import Model, Trial, column, failure_in
from nnport.ir import Array, TensorInfo, dtypes
from nnport.ir.analysis.quantization import nearest_qparams
from nnport.runtimes.workers import NoResults, Results

_MOST_BYTES = 200e6  # Of inner values. A large model is compared on fewer inputs.


class Probe:
    """Tensors go by the source's names. There are no twins where either runtime cannot show its inner tensors."""

    def __init__(self, trial: Trial, model: Model, tensors: Mapping[str, TensorInfo]) -> None:
        self._trial, self._model = trial, model
        self.twins: dict[str, twins.Twin] = {}
        self.expected = trial.expected
        self.found: list[Results] = []  # All that the converted model computes by itself.
        if (inner := [name for name in tensors if name not in model.outputs]) and model.inner:
            self._look_inside(inner)
        if self.found:
            self._pair_up(tensors)
        self.feeds = trial.feeds[: len(self.expected)]

    def _look_inside(self, inner: Sequence[str]) -> None:
        trial = self._trial
        found = trial.run(self._model, self._model.inner, is_probe=True, most_results=_MOST_BYTES)
        try:
            expected = trial.reference.run(trial.feeds[: len(found)], inner, is_probe=True, most_results=_MOST_BYTES)
        except NoResults:
            return
        if expected and not failure_in([*found, *expected]):
            self.found, self.expected = found[: len(expected)], expected

    def _pair_up(self, tensors: Mapping[str, TensorInfo]) -> None:
        """The outputs take part, and come first, so that no inner tensor is paired with one for its likeness."""
        outputs = self._model.outputs.keys()
        ours = _columns(self.expected, [*outputs, *tensors])
        floats = {name for name, values in ours.items() if dtypes.is_float(values[0].dtype)}
        stepped = [name for name in ours if name not in floats or tensors[name].made_by("DequantizeLinear")]
        qparams = {name: each for name in stepped if (each := nearest_qparams(tensors[name]))}
        numbers = {name: values for name, values in ours.items() if name in floats or name in qparams}
        pairs = twins.find(numbers, qparams, _columns(self.found, [*outputs, *self._model.inner]))
        self.twins = {twin.source: twin for twin in pairs if twin.source not in outputs and twin.name not in outputs}

    def want(self, name: str) -> list[Array]:
        return column(self.expected, name)

    def got(self, name: str, results: Sequence[Results]) -> list[Array]:
        """The converted model's values for a twin or an output, as the source would hold them."""
        if (twin := self.twins.get(name)) is None:
            return column(results, name)
        return list(map(twin.as_source, column(results, twin.name), self.want(name)))

    def run(self, fed: Mapping[str, Sequence[Array]], asked: Collection[str], is_plain: bool = True) -> list[Results]:
        """The converted model's outputs and some twins, when others are fed. Nothing, if it fails."""
        feeds = [dict(feed) for feed in self.feeds]
        for name, values in fed.items():
            twin = self.twins[name]
            for feed, value, like in zip(feeds, values, column(self.found, twin.name)):
                feed[twin.name] = twin.as_converted(value, like)
        results = self._trial.run(self._model, [self.twins[name].name for name in asked], feeds, is_probe=is_plain)
        return [] if failure_in(results) else results

    def run_source(self, fed: Mapping[str, Sequence[Array]]) -> list[Results]:
        feeds = [feed | {name: values[at] for name, values in fed.items()} for at, feed in enumerate(self.feeds)]
        try:
            results = self._trial.reference.run(feeds)
        except NoResults:
            return []
        return [] if failure_in(results) else results


def _columns(results: Sequence[Results], names: Collection[str]) -> dict[str, list[Array]]:
    return {name: values for name in names if len(values := column(results, name)) == len(results)}

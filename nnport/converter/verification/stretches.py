"""Comparing two models inside, where saturated outputs hide nothing.

Each twin of the converted model is fed the source's value, and gives what it computed itself. So each stretch from one
twin to the next starts from the source's own values, and rounding does not build up.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence

from nnport.converter.conversion.generation.search import NoResults, Results
from nnport.converter.results import TensorCheck
from nnport.converter.verification import comparison, twins
from nnport.converter.verification.comparison import Gap, Yardstick
from nnport.converter.verification.trial import Trial, column, failure_in
from nnport.ir import OperationInfo, TensorInfo, dtypes
from nnport.ir.analysis.quantization import nearest_qparams
from nnport.ir.analysis.traversal import upstream
from nnport.ir.ops import families
from nnport.ir.search import reachable

_MOST_BYTES = 200e6  # Of inner values. A large model is compared on fewer inputs.
_ONE_QUANTIZED_LAYER = 0.01  # Its error beyond a step.
_UNSATURATED = 0.25  # The share of its elements from which a squashed result shows what came before it.
_SQUASHING = {"HardSigmoid", "Sigmoid", "Softmax", "Tanh"}
_DECIDING = {"ArgMax", "ArgMin", "Ceil", "Floor", "Hardmax", "NonMaxSuppression", "NonZero", "Round", "Shape", "Sign"}
_DECIDING |= families.COMPARISONS | families.RANDOM - {"Dropout"} | {"CTCGreedyDecoder", "Size", "TopK"}
_REPEATING = families.CONTROL_FLOW | families.RECURRENT


class Stretches:
    """After `compare`, there is at most one of a wrong tensor and a doubt."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.reference = trial, trial.reference
        self.outputs = {port.name: self.reference.tensors[port.source_name] for port in self.reference.plan.outputs}
        self.tensors = {tensor.name: tensor for tensor in self._worth_comparing()} | self.outputs
        self.layers = set(filter(is_layer, self.reference.graph.operations)) if self.reference.is_legalized else set()
        self.wrong: TensorCheck | None = None
        self.doubt: str | None = None
        self.agreeing: set[str] = set()  # Inner tensors and outputs.
        self.unfused: list[Results] = []  # The converted model's outputs with all of its tensors laid open.
        self._expected = trial.expected
        self._twins: list[twins.Twin] = []
        self._found: list[Results] = []

    def _worth_comparing(self) -> Iterator[TensorInfo]:
        """The source's own tensors that hold newly computed numbers, other than within a quantized layer."""
        graph, ends = self.reference.graph, set(self.outputs.values())
        varying = set(graph.inputs)
        for operation in graph.topological_order() if self.reference.is_legalized else ():
            if not varying.isdisjoint(operation.reads()):
                varying.update(operation.outputs)
                for tensor in operation.outputs:
                    if tensor.name in self.reference.operators and tensor not in ends and _is_worth_comparing(tensor):
                        yield tensor

    def compare(self, results: list[Results]) -> None:
        """`results` are the converted model's outputs, as users get them."""
        self._pair_up()
        gaps = self._gaps(self._found or results, ())
        self._judge(gaps)
        is_settled = self.trial.tolerance <= comparison.FLOAT and self.agreeing >= self.outputs.keys()
        if not self._twins or (is_settled and not self.doubt):
            return
        fed = {twin.source for twin in self._twins}
        if not (gaps := self._gaps(self._run_with(fed), fed)):
            return
        self._judge(gaps)
        if suspects := fed - self.agreeing:
            self._try_without(suspects, gaps)

    def _pair_up(self) -> None:
        model, inner = self.trial.model, [name for name in self.tensors if name not in self.outputs]
        if not (inner and model.inner):
            return
        found = self.trial.run(model, model.inner, is_probe=True, most_results=_MOST_BYTES)
        try:
            expected = self.reference.run(self.trial.feeds[: len(found)], inner, is_probe=True, most_results=_MOST_BYTES)
        except NoResults:
            return
        if failure_in([*found, *expected]):
            return
        # A source with a fixed batch gives no inner values for a larger one.
        count = next((at for at, each in enumerate(expected) if len(each) < len(expected[0])), len(expected))
        self._found, self._expected = found[:count], expected[:count]
        self.unfused = [{name: each[name] for name in self.outputs} for each in found if not isinstance(each, str)]
        sources = {name: values for name in self.tensors if (values := column(self._expected, name))}
        integers = (name for name, values in sources.items() if not dtypes.is_float(values[0].dtype))
        qparams = {name: each for name in integers if (each := nearest_qparams(self.tensors[name]))}
        sources = {name: each for name, each in sources.items() if name in qparams or dtypes.is_float(each[0].dtype)}
        converted = {name: values for name in (*self.outputs, *model.inner) if (values := column(self._found, name))}
        pairs = twins.find(
            {name: sources[name] for name in (*self.outputs, *inner) if name in sources}, qparams, converted
        )
        self._twins = [twin for twin in pairs if twin.source not in self.outputs and twin.name not in self.outputs]

    def _run_with(self, fed: Collection[str]) -> list[Results]:
        feeds = [
            feed | {t.name: t.as_converted(want[t.source], got[t.name]) for t in self._twins if t.source in fed}
            for feed, want, got in zip(self.trial.feeds, self._expected, self._found)
            if not isinstance(want, str) and not isinstance(got, str)
        ]
        return self.trial.run(self.trial.model, [twin.name for twin in self._twins], feeds, is_probe=True)

    def _gaps(self, results: list[Results], fed: Collection[str]) -> dict[str, tuple[Gap, float]]:
        """Of each twin and each output, with what is allowed there."""
        if failure_in(results):
            return {}
        lengths, gaps = self._lengths({self.tensors[name] for name in fed}), {}
        got = {name: column(results, name) for name in self.outputs}
        for twin in self._twins:
            got[twin.source] = list(
                map(twin.as_source, column(results, twin.name), column(self._expected, twin.source))
            )
        for name, values in got.items():
            yardstick, want = self._yardstick(name, lengths[self.tensors[name]] <= 1), column(self._expected, name)
            gaps[name] = yardstick.gap(values, want), yardstick.allowed(want[0])
        return gaps

    def _lengths(self, fed: Collection[TensorInfo]) -> dict[TensorInfo, int]:
        """How many layers lie between each tensor and the source's own values. One that repeats counts twice."""
        lengths = dict.fromkeys(self.tensors.values(), 0)
        for operation in self.reference.graph.topological_order():
            before = max((lengths.get(each, 0) for each in operation.reads() if each not in fed), default=0)
            own = (operation in self.layers) * (2 if operation.kind in _REPEATING else 1)
            lengths |= dict.fromkeys(operation.outputs, before + own)
        return lengths

    def _yardstick(self, name: str, is_short: bool) -> Yardstick:
        yardstick = self.trial.yardsticks.get(name) or Yardstick.of(self.tensors[name], self.trial.tolerance)
        options = self.reference.options
        if options.quantize == "fp16":
            return yardstick._replace(tolerance=comparison.HALF) if is_short else yardstick
        if not is_short or options.quantize:
            return yardstick
        is_on_a_grid = yardstick.qparams and not options.dequantize
        return yardstick._replace(
            tolerance=_ONE_QUANTIZED_LAYER if is_on_a_grid else yardstick.tolerance, by_slice=True
        )

    def _try_without(self, suspects: set[str], before: dict[str, tuple[Gap, float]]) -> None:
        """A twin that differs may be a wrong guess. It is not if what follows is right only with the source's value."""
        fed = {twin.source for twin in self._twins} - suspects
        agreed = self.agreeing
        if not (gaps := self._gaps(self._run_with(fed), fed)):
            return
        self._judge(gaps)
        spoiled = set(upstream(self.tensors[name] for name in agreed - self.agreeing))
        if first := next((name for name in before if name in suspects and self.tensors[name] in spoiled), None):
            self.wrong, self.doubt = self._check(first, before[first][0]), None

    def _judge(self, gaps: dict[str, tuple[Gap, float]]) -> None:
        self.gaps = gaps
        self.agreeing = {name for name, (gap, allowed) in gaps.items() if gap.excess <= allowed}
        self.wrong = self.doubt = None
        clearly = self._shown_by(self.agreeing, ())
        unsaturated = [name for name in self.agreeing if self._is_unsaturated(name)]
        for twin in self._twins:
            if twin.source not in self.agreeing and self.tensors[twin.source] not in clearly:
                check = self._check(twin.source, gaps[twin.source][0])
                self.doubt = f"the tensor {check.name!r} seems to differ by {check.error:.2g}"
                return
        shown = self._shown_by(self.agreeing, unsaturated)
        for layer in self.reference.graph.topological_order():
            if layer in self.layers and shown.isdisjoint(layer.outputs) and layer in self._wanted():
                self.doubt = f"no result shows what {(layer.origin or [layer.label])[0]} computes"

    def _wanted(self) -> set[OperationInfo | None]:
        """The operations whose values, and not only their shapes, the outputs depend on."""
        return {tensor.producer for tensor in upstream(self.outputs.values(), ("Shape", "Size"))}

    def _is_unsaturated(self, name: str) -> bool:
        want = column(self._expected, name)
        return want[0].dtype.kind not in "OSU" and self._yardstick(name, False).unsaturated(want) >= _UNSATURATED

    def _shown_by(self, names: Iterable[str], unsaturated: Sequence[str]) -> set[TensorInfo]:
        """The tensors whose errors would show in these. Only what follows the last layers can hide one."""
        telling = [name for name in names if not comparison.says_nothing(column(self._expected, name))]
        near: set[TensorInfo] = set()
        for starts, stops in ((telling, _DECIDING | _SQUASHING), ([n for n in telling if n in unsaturated], _DECIDING)):

            def before(tensor: TensorInfo, stops: Collection[str] = stops) -> list[TensorInfo]:
                step = tensor.producer
                return step.reads() if step and step.kind not in stops and step not in self.layers else []

            near.update(reachable(map(self.tensors.__getitem__, starts), before))
        return near | set(upstream(tensor for tensor in near if tensor.producer in self.layers))

    def _check(self, name: str, gap: Gap) -> TensorCheck:
        return TensorCheck(name, self.reference.operators[name], gap.error, True)


def is_layer(operation: OperationInfo) -> bool:
    """Whether it multiplies by a matrix, or holds an operation that does."""
    return any(each.kind in families.PRODUCTS | families.RECURRENT for each in operation.with_nested())


def _is_worth_comparing(tensor: TensorInfo) -> bool:
    if tensor.container or tensor.made_by("DequantizeLinear", "Identity", *families.RESHAPES, *families.RANDOM):
        return False
    return not _is_about_to_be_quantized(tensor) if dtypes.is_float(tensor.dtype) else bool(nearest_qparams(tensor))


def _is_about_to_be_quantized(tensor: TensorInfo) -> bool:
    return all(
        user.kind == "QuantizeLinear" or (user.kind in ("Clip", "Relu") and _is_about_to_be_quantized(user.output))
        for user in tensor.consumers
    )

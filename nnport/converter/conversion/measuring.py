"""What the transform `quantize` needs from a conversion to measure its result: samples and runtimes."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from nnport import progress
from nnport.backends.registry import REFERENCE, REFERENCE_RUNTIME
from nnport.backends.target import Destination
from nnport.converter.conversion import reading, writing
from nnport.converter.conversion.data.samples import Samples
from nnport.converter.conversion.editing import cutting
from nnport.converter.conversion.editing.plan import PortEdit
from nnport.converter.conversion.generation.decoders import Decoder
from nnport.converter.conversion.generation.search import Search
from nnport.converter.conversion.generation.values import Maker
from nnport.converter.conversion.options import Options
from nnport.converter.results import counted, first_few
from nnport.errors import NnportError, log
from nnport.ir import Array, UGraph
from nnport.ir.ops import families
from nnport.runtimes.runtime import Feed, Job
from nnport.runtimes.workers import NoResults, Results, Workers, answer, flattened, gist
from nnport.transforms.quantize import Quantize
from nnport.transforms.quantize.bench import Bench

_HELD_OUT_EVERY = 4
_MOST_HELD_OUT = 64
_OWN_TOKENS = 2048
_MOST_TIMED_BYTES = 100e6  # For int4, which otherwise never loads the float model as a whole.


class Measuring:
    """`source` is the core graph before any edit, and `ports` are its inputs as the options change them."""

    def __init__(self, step: Quantize, options: Options, source: UGraph, ports: Sequence[PortEdit]) -> None:
        self._step, self._options, self._source, self._ports = step, options, source, ports
        self._samples: Samples | None = None
        self._float: UGraph | None = None
        self._bench: Bench | None = None

    @contextlib.contextmanager
    def lent(self) -> Iterator[None]:
        """Let the step run graphs."""
        step, options = self._step, self._options
        step.bench_for, step.by_layer = self._bench_for, options.report is not None
        step.max_error, step.all_layers = options.max_error, options.all_layers
        step.with_ports = options.io_type in ("int8", "uint8")
        yield
        if step.outcome and self._samples:
            step.outcome.files = len(self._samples.used_files)
            step.outcome.unused_files = sorted(map(str, self._samples.unused_files))

    def _bench_for(self, graph: UGraph, stand_in: Callable[[], UGraph]) -> Bench:
        is_int4 = self._step.mode == "int4"
        load = functools.partial(_load, is_simulated=not (is_int4 or self._step.scheme.limits_weight_pairs))
        self._float, self._bench = graph.copy(), (bench := Bench(load, graph, in_stretches=is_int4))
        read = {tensor.name for tensor in graph.plain_inputs if tensor.uses}
        ports = [port for port in self._ports if port.name in read]
        if self._options.calibration is None:
            self._generate(bench, graph, stand_in(), ports)
        else:
            self._divide(bench, graph, ports)
        return bench

    def _divide(self, bench: Bench, graph: UGraph, ports: Sequence[PortEdit]) -> None:
        """Hold out evenly spaced samples to measure on, and leave the others for calibration."""
        options, calibrates = self._options, self._step.mode in ("int8", "int4")
        decoder = Decoder.of(self._source, ports)
        samples = Samples(options.calibration, ports, options.black_and_white, needs_range=True, decoder=decoder)
        self._samples = samples
        with progress.step("Reading the samples"):
            bench.given_count = count = sum(1 for _ in samples)
        if unused := sorted(samples.unused_files):
            log.warning("Not used, as hidden or neither arrays nor images: %s.", ", ".join(first_few(unused)))
        every = min(max(_HELD_OUT_EVERY if calibrates else 1, -(-count // _MOST_HELD_OUT)), count)
        held_out = range(every - 1, count, every)
        left_out = held_out if count > 1 else range(0)
        bench.calibration = lambda: (feed for index, feed in enumerate(samples) if index not in left_out)
        bench.calibration_count = count - len(left_out)
        bench.description = counted(len(held_out), "held-out sample" if calibrates else "sample")
        if calibrates and count == 1:
            if options.max_error is not None:
                raise NnportError("--max-error needs samples to hold out from calibration, but there is only one")
            log.warning("There is only one sample to calibrate on. Other inputs may fare much worse.")
            bench.description = "the calibration sample"
        bench.expect(graph.copy(), (feed for index, feed in enumerate(samples) if index in held_out))

    def _generate(self, bench: Bench, graph: UGraph, stand_in: UGraph, ports: Sequence[PortEdit]) -> None:
        """Measure on what --verify would feed. Where sizes are open, another process tries them."""
        maker, outputs = Maker(self._source, ports), [tensor.name for tensor in graph.plain_outputs]
        try:
            with _written(stand_in.copy(), Destination(REFERENCE)) as path, Workers() as workers:
                do = answer if maker.has_fixed_sizes else workers.run

                def run(feeds: list[Feed]) -> list[Results]:
                    return do(REFERENCE_RUNTIME, Job(path, feeds, outputs, most_memory=maker.most_memory)).required()

                feeds = Search(maker, run, is_quantized=True).feeds()
        except (NnportError, NoResults) as problem:
            bench.description = f"the model did not run: {problem}"
            return
        decoder = Decoder.of(self._source, ports)
        texts = self._own_texts(bench, stand_in, decoder, feeds) if decoder else []
        bench.expect(graph.copy(), texts or feeds)
        inputs = (
            counted(bench.count, "text") + " that the model wrote" if texts else counted(bench.count, "generated input")
        )
        bench.description = f"{inputs}; give real ones with --calibration"

    def _own_texts(self, bench: Bench, graph: UGraph, decoder: Decoder, feeds: list[Feed]) -> list[Feed]:
        """int4 is calibrated on further ones."""
        tokens, largest = max(((feed[decoder.tokens.name].size, feed) for feed in feeds), key=lambda each: each[0])
        wanted = feeds + [largest] * (_OWN_TOKENS // tokens if self._step.mode == "int4" else 0)
        with progress.step("Letting the model write text"):
            texts = decoder.own_texts(wanted, graph, bench.load(graph.copy()))
        further = texts[len(feeds) :]
        bench.calibration, bench.calibration_count = lambda: iter(further), len(further)
        return texts[: len(feeds)]

    def time(self, quantized: UGraph, destination: Destination) -> None:
        """Add the time before and after to the outcome, if the target's runtime is there and runs both."""
        outcome, runtime = self._step.outcome, destination.target.runtime
        feed = self._bench.first_feed if self._bench else None
        if not (outcome and self._float and feed is not None and runtime and runtime.is_installed()):
            return
        if outcome.mode == "int4" and outcome.bytes_before > _MOST_TIMED_BYTES:
            return
        seconds = []
        with progress.step(f"Timing the model in {runtime.title}"), Workers() as workers:
            do = answer if runtime is REFERENCE_RUNTIME else workers.run
            for graph in (self._float, quantized.copy()):
                outputs = [tensor.name for tensor in graph.plain_outputs]
                with contextlib.suppress(NnportError), _written(graph, destination) as path:
                    seconds.append(do(runtime, Job(path, [feed], outputs, is_timed=True)).seconds)
        if len(seconds) == 2 and None not in seconds:
            outcome.runtime, (outcome.seconds_before, outcome.seconds_after) = runtime.title, seconds


@contextlib.contextmanager
def _written(graph: UGraph, destination: Destination) -> Iterator[Path]:
    """A graph, which is used up, as a file that takes only the inputs that it needs and draws the same numbers."""
    cutting.freeze_defaults(graph)
    graph.inputs = [tensor for tensor in graph.plain_inputs if tensor.uses] + [state.input for state in graph.states]
    for seed, draw in enumerate(graph.find(*families.RANDOM - {"Dropout"})):
        draw.attrs.setdefault("seed", float(seed))
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with reading.silence():
            path = writing.write_as(Path(folder, "model"), graph, destination)[0]
        yield path


def _load(graph: UGraph, is_simulated: bool) -> Callable[[Feed], list[Array]]:
    """A graph in the reference runtime, in this process. A model's state carries from each feed to the next.

    Weights that are meant for other kernels may overflow its own, so their arithmetic is simulated in float.
    """
    count, runtime = len(graph.plain_outputs), REFERENCE_RUNTIME

    def attempt(work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Exception as failure:  # Its errors have no base class of their own.
            raise NnportError(f"{runtime.title} cannot run the model: {gist(failure, job)}") from failure

    with _written(graph, Destination(REFERENCE)) as path:
        job = Job(path, other_kernels=is_simulated)
        loaded = attempt(lambda: runtime(job))
    return lambda feed: list(map(flattened, attempt(lambda: loaded.run(feed)).values()))[:count]

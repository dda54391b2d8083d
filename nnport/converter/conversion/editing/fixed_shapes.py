"""For a target that needs every size: a dynamic batch becomes 1, and any other open size is refused."""

from nnport.converter.conversion.editing import batch
from nnport.converter.conversion.editing.plan import plan_for
from nnport.converter.conversion.options import Options
from nnport.errors import NnportError, log
from nnport.ir import TensorInfo, UGraph, shapes


def open_batch(graph: UGraph, options: Options) -> dict[TensorInfo, int]:
    """The inputs' batch axes, if they are dynamic. A lone vector has none."""
    if options.batch is not None or not any(len(x.shape or ()) > 1 and x.uses for x in graph.plain_inputs):
        return {}
    axes = batch.axes(plan_for(graph, options))
    return {} if any(isinstance(x.dims[axis], int) for x, axis in axes.items()) else axes


def notify() -> None:
    log.warning("The dynamic batch becomes 1, as this format has fixed sizes. Choose another with --batch.")


def _require_sizes(graph: UGraph) -> None:
    if unsettled := [x for x in graph.inputs if not shapes.is_static(x.shape) and not x.container]:
        found = ", ".join(f"{x.label} is {x.type}" for x in unsettled)
        flags = " ".join(f"--inputs '{x.name}{_pattern(x)}'" for x in graph.plain_inputs)
        raise NnportError(
            f"This format needs every size, and {found}.", f"Give them as: {flags}, with a number for each N."
        )


def _pattern(x: TensorInfo) -> str:
    return "[N,N,...]" if x.shape is None else f"[{','.join(str(d) if isinstance(d, int) else 'N' for d in x.shape)}]"


def settled(graph: UGraph) -> UGraph:
    """A core graph, which is used up, with every input's size."""
    if axes := open_batch(graph, Options()):
        graph = batch.with_batch(graph, 1, axes)
        notify()
    _require_sizes(graph)
    return graph

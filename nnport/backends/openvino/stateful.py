"""A decoder's cache as state, in the form that the kernel for attention and the generation libraries take."""

import json

import numpy as np

from nnport.errors import NnportError
from nnport.formats.openvino_state import BEAM_INPUT, CACHES_KEY
from nnport.ir import Builder, Constant, UGraph, dtypes
from nnport.ir.analysis.caches import Cache, find_caches


def make_stateful(graph: UGraph) -> None:
    """Each call first picks, for each sample, the row of the state that it continues."""
    if not (caches := find_caches(graph)):
        raise NnportError(
            "--stateful needs a cache: inputs of open length, to which the model appends and which it gives back.",
            "Export the decoder with its past keys and values as inputs and outputs.",
        )
    if BEAM_INPUT in graph.tensors():
        raise NnportError(f"--stateful adds the input {BEAM_INPUT}, but the model has a tensor of that name.")
    pasts, presents = [cache.past for cache in caches], [cache.present for cache in caches]
    axes = [_batch_axis(graph, cache) for cache in caches]
    inputs, outputs, states = graph.inputs[: len(graph.inputs) - len(graph.states)], graph.plain_outputs, graph.states

    b = Builder(graph)
    batch = pasts[0].dims[axes[0]]
    beams = b.input(BEAM_INPUT, dtypes.INT32, [batch if isinstance(batch, int) else None])
    for past, axis in zip(pasts, axes):
        (chosen,) = b.opaque("Gather", "", [past, beams], {"axis": axis}, [past.type])
        graph.redirect(past, chosen, spare=b.created[-1:])
        graph.initial_states.append(
            Constant.of(np.empty([d if isinstance(d, int) else 0 for d in past.dims], past.dtype))
        )
    graph.inputs = [*[x for x in inputs if x not in pasts], beams, *[state.input for state in states], *pasts]
    graph.set_outputs([*[x for x in outputs if x not in presents], *[state.output for state in states], *presents])
    graph.metadata[CACHES_KEY] = json.dumps({c.past.name: [c.present.name, axis] for c, axis in zip(caches, axes)})


def _batch_axis(graph: UGraph, cache: Cache) -> int:
    others = {axis: dim for axis, dim in enumerate(cache.past.dims) if axis != cache.axis}
    batches = [x.shape[0] for x in graph.plain_inputs[:1] if x.shape]
    open_ = [axis for axis, dim in others.items() if not isinstance(dim, int)]
    fixed = [axis for axis, dim in others.items() if dim in batches and (dim == 1 or cache.past.rank <= 4)]
    if len(open_) > 1 or not (open_ or fixed):
        raise NnportError(
            f"--stateful cannot tell the batch's axis in the cache {cache.past.label}, which is {cache.past.type}.",
            "Fix its other sizes with --inputs.",
        )
    return (open_ or fixed)[0]

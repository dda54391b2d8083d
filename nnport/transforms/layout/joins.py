"""One transpose after a Concat, one Split, or one reshape before it, in place of an operation for each part."""

import contextlib
from collections import defaultdict

from nnport.errors import NotKnown
from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph, shapes
from nnport.ir.analysis.pieces import piece
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.ir.rewriting import replace
from nnport.transforms.layout.pointwise import replay, way_to
from nnport.transforms.layout.reshapes import inferred_dim, reshape_to
from nnport.transforms.registry import rules, sweep

share_transposes = rules("share_transposes", "Transpose a detector's heads once, after their Concat")


@share_transposes(op.Concat(axis=1))
def detection_heads(b: Builder, root: OperationInfo) -> TensorInfo | None:
    """Feature maps that each go channels-last and are cut into rows of boxes can be joined while channels-first."""
    heads = []
    for part in root.reads():
        way = way_to(part, through_reshapes=True) if len(part.uses) == 1 else []
        transpose = way[0].input(0).made_by("Transpose") if way else None
        if transpose is None or len(transpose.output.uses) > 1:
            return None
        x = transpose.input(0)
        if transpose.attrs.get("perm") != (0, *range(2, x.rank), 1) or x.dims[0] != part.dims[0]:
            return None
        heads.append((x, way))
    pointwise = [[step for step in way if step.kind not in families.RESHAPES] for _, way in heads]
    recipes = [[(step.kind, step.input(0).dtype, step.inputs[1:], step.attrs) for step in each] for each in pointwise]
    channels = {x.size(1) for x, _ in heads}
    if len(heads) < 2 or len(channels) > 1 or any(recipe != recipes[0] for recipe in recipes):
        return None
    row = shapes.product(root.output.dims[2:])
    if not isinstance(row, int) or not row or min(channels) % row:
        return None
    # Only where the model has a -1 may there be one beside a dynamic batch size.
    infers = all(any(inferred_dim(step) is not None for step in way) for _, way in heads)
    flat = []
    for x, _ in heads:
        places = shapes.product(x.dims[2:])
        flat.append(reshape_to(b, x, (*x.dims[:2], places), places if infers else None))
    joined = b.Transpose(b.Concat(*flat, axis=2), perm=[0, 2, 1])
    dims = (joined.dims[0], *root.output.dims[1:])
    return replay(b, pointwise[0], reshape_to(b, joined, dims, dims[1] if infers else None))


@sweep()
def share_slices(graph: UGraph) -> int:
    """Make one Split of the Slices that divide a tensor among them"""
    groups: dict[tuple[UGraph, TensorInfo, int], dict[int, OperationInfo]] = defaultdict(dict)
    for cut in graph.find("Slice"):
        with contextlib.suppress(NotKnown):
            if (found := piece(cut.output)) and found.source.elements is None:  # A Split would lose track of sizes.
                groups[cut.graph, found.source, found.axis][found.start] = cut
    return sum(_split_for_slices(cuts, axis) for (_, _, axis), cuts in groups.items())


def _split_for_slices(by_start: dict[int, OperationInfo], axis: int) -> bool:
    """Slices that follow each other from one end of an axis to the other become one Split."""
    cuts: list[OperationInfo] = []
    end = 0
    while (cut := by_start.get(end)) and isinstance(length := cut.output.dims[axis], int):
        cuts.append(cut)
        end += length
    if len(cuts) < 2 or cuts[0].input(0).dims[axis] != end:
        return False
    b, lengths = Builder(cuts[0].graph, cuts[0].origin), [cut.output.size(axis) for cut in cuts]
    for cut, part in zip(cuts, b.apply("Split", [cuts[0].input(0), lengths], {"axis": axis}, len(cuts))):
        replace(cut, part)
    return True


@sweep()
def share_reshapes(graph: UGraph) -> int:
    """Reshape a tensor once before it is unstacked, not each step after"""
    return sum(_split_without_reshapes(split) for split in graph.find("Split"))


def _split_without_reshapes(split: OperationInfo) -> bool:
    """Steps of length 1 that all lose their axis are cut from a tensor in which it is merged with the next."""
    x, axis = split.input(0), split.attrs["axis"]
    reshapes = [user for part in split.outputs for user in part.consumers]
    if len(reshapes) < 3 or x.shape is None or axis == x.rank - 1:
        return False
    if any(part.shape is None or part.shape[axis] != 1 for part in split.outputs):
        return False
    step = x.dims[:axis] + x.dims[axis + 1 :]
    if any(user.kind not in families.RESHAPES or user.output.shape != step for user in reshapes):
        return False
    b = Builder(split.graph, split.origin)
    try:
        lengths = [x.size(axis + 1)] * len(split.outputs)
        merged = reshape_to(b, x, (*step[:axis], sum(lengths), *step[axis + 1 :]))
    except NotKnown:
        return False
    for old, new in zip(split.outputs, b.apply("Split", [merged, lengths], {"axis": axis}, len(lengths))):
        for reshape in old.consumers:
            replace(reshape, new)
    return True

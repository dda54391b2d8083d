"""Scan, as a Loop."""

from collections.abc import Sequence

from nnport.ir import Builder, TensorInfo, UGraph
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import moved


@expands("Scan")
def scan(
    b: Builder,
    *inputs: TensorInfo,
    body: UGraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[TensorInfo]:
    initial, scanned = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]
    axes, backwards = scan_input_axes or [0] * len(scanned), scan_input_directions or [0] * len(scanned)

    def step(inner: Builder, iteration: TensorInfo, again: TensorInfo, *carried: TensorInfo) -> list[TensorInfo]:
        positions = [inner.Sub(-1, iteration) if backward else iteration for backward in backwards]
        slices = [inner.Gather(x, position, axis=axis) for x, position, axis in zip(scanned, positions, axes)]
        return [again, *inner.inline(body, [*carried, *slices])]

    results = b.loop(b.reshape(b.dim(scanned[0], axes[0])), True, initial, step)
    for index, backward in enumerate(scan_output_directions, len(initial)):
        if backward:
            results[index] = b.Slice(results[index], [-1], [-(2**31)], [0], [-1])
    for index, axis in enumerate(scan_output_axes, len(initial)):
        results[index] = moved(b, results[index], 0, axis) if axis else results[index]
    return results

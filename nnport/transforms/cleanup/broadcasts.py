"""Operands that are spread to a shape which broadcasting gives anyway."""

from nnport.ir import Builder, OperationInfo, TensorInfo, UGraph
from nnport.ir.analysis.operands import same_shape
from nnport.ir.analysis.values import fill_value
from nnport.ir.ops import families
from nnport.ir.patterns import op
from nnport.ir.rewriting import rule
from nnport.transforms.registry import sweep

_BROADCASTING = (families.ARITHMETIC | families.COMPARISONS | {"Pow", "Where"}) - {"PRelu"}
_SPREADING = ("ConstantOfShape", "Expand")


@rule(op[_BROADCASTING]())
def spread_operand(b: Builder, root: OperationInfo) -> list[TensorInfo] | None:
    for index, operand in enumerate(root.reads()):
        if spread := operand.made_by(*_SPREADING):
            small = spread.input(0) if spread.kind == "Expand" else fill_value(spread)
            results = b.repeat(root, [*root.inputs[:index], small, *root.inputs[index + 1 :]])
            if same_shape(results[0], root.output):
                return results
    return None


@sweep()
def remove_broadcasts(graph: UGraph) -> int:
    """Remove an Expand or a fill before an operator that broadcasts by itself"""
    readers = [reader for spread in graph.find(*_SPREADING) for reader in spread.output.consumers]
    return sum(spread_operand.apply(reader) is not None for reader in readers if not reader.is_erased)

"""A TFLite subgraph sees only its own inputs, and each of its outputs is a tensor of its own."""

from nnport.backends.tflite.builtins import BuiltinBuilder, add_builtin, sizes_of
from nnport.backends.tflite.mappings.shapes import constant_target
from nnport.ir import OperationInfo, TensorInfo, UGraph, dtypes
from nnport.ir.analysis.traversal import source_of


def close_subgraphs(graph: UGraph) -> None:
    """What a subgraph captures is passed in. A loop carries it along unchanged."""
    for op in reversed([op for op in graph.walk() if op.subgraphs]):
        captured = list({x: None for subgraph in op.subgraphs for x in subgraph.captures()})
        for subgraph in op.subgraphs:
            own = {x: TensorInfo("", *x.type) for x in captured}
            subgraph.inputs += own.values()
            for reader in (*subgraph.operations, subgraph.sink):
                reader.set_inputs([x and own.get(x, x) for x in reader.inputs])
            if subgraph is op.attrs.get("body_subgraph"):
                _carry(op, list(own.values()))
            elif subgraph is op.attrs.get("cond_subgraph"):
                subgraph.sink.set_inputs([source_of(subgraph.outputs[0], ["Identity"])])
                subgraph.prune()
        op.set_inputs([*op.inputs, *captured])


def _carry(loop: OperationInfo, unchanged: list[TensorInfo]) -> None:
    body = loop.attrs["body_subgraph"]
    outputs = [
        x if (copy := y.made_by("Identity")) and copy.input(0) is x else y for x, y in zip(body.inputs, body.outputs)
    ]
    body.sink.set_inputs([*outputs, *unchanged])
    body.prune()
    loop.outputs += tuple([TensorInfo("", *x.type) for x in unchanged])
    for result in loop.outputs:
        result.producer = loop


def copy_outputs(graph: UGraph) -> None:
    """The Identities that are left become reshapes."""
    for identity in graph.find("Identity"):
        b, x, result = BuiltinBuilder(identity), identity.input(0), identity.output
        options: dict[str, object]
        if (target := constant_target(x.shape)) is None:
            inputs, options = [x, sizes_of(b, x)], {}
        else:
            inputs, options = [x, *[b.constant(target, dtypes.INT32)] * bool(target)], {"new_shape": target}
        (copy,) = add_builtin(b, "RESHAPE", inputs, [result.type], options)
        copy.name = result.name
        for user, index in list(result.uses):
            user.set_input(index, copy)
        identity.graph.erase(identity)

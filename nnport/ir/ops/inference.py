"""The types of an operation's results.

The common operators have rules here, which are quicker than onnx's and keep track of dynamic dimensions. A rule takes
the inputs and the attributes. Where it lacks a rank or a value, and for every other operator, onnx answers.
"""

from collections.abc import Callable, Sequence
from typing import Any

from nnport.errors import InvalidOperation, NotKnown
from nnport.ir import dtypes, shapes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.graph import TensorInfo, TensorType, UGraph
from nnport.ir.ops import families, shape_rules, windows
from nnport.ir.ops.shape_rules import Attrs
from nnport.ir.shapes import Shape
from nnport.registry import registrar

_RULES: dict[str, Callable[[Sequence[Any], Attrs], list[TensorType]]] = {}
_infers = registrar(_RULES)


def infer(op_type: str, inputs: Sequence[TensorInfo | None], attrs: Attrs, count: int) -> list[TensorType]:
    try:
        if shape_rule := shape_rules.RULES.get(op_type):
            assert inputs[0] is not None
            return [TensorType(inputs[0].dtype, shape_rule(inputs, attrs))]
        if (rule := _RULES.get(op_type)) and len(types := rule(inputs, attrs)) >= count:
            return types[:count]
    except NotKnown:
        pass
    types = _by_onnx(op_type, inputs, attrs, count)
    if (rank := _rank_alone(op_type, inputs)) is None:
        return types
    return [each if each.shape is not None else each._replace(shape=(None,) * rank) for each in types]


def _rank_alone(op_type: str, inputs: Sequence[TensorInfo | None]) -> int | None:
    """The results' rank, where it does not depend on the values that onnx would want to see."""
    if op_type in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        return 1
    data, axes, *_ = [None if tensor is None else tensor.shape for tensor in (*inputs, None, None)]
    if data is not None and op_type in ("Squeeze", "Unsqueeze") and shapes.is_static(axes) and 0 not in axes:
        count = axes[0] if axes else 1
        return len(data) + (count if op_type == "Unsqueeze" else -count)
    return len(data) if data is not None and op_type in shape_rules.KEEP_RANK else None


def _by_onnx(op_type: str, inputs: Sequence[TensorInfo | None], attrs: Attrs, count: int) -> list[TensorType]:
    """Some of onnx's rules read a dynamic dimension as 0, and then infer a size of 0 or refuse the operation."""
    from nnport.ir.ops import schemas

    if all(tensor is None or shapes.is_static(tensor.shape) for tensor in inputs):
        return schemas.infer(op_type, inputs, attrs, count)
    try:
        types = schemas.infer(op_type, inputs, attrs, count)
    except InvalidOperation:
        vague = [
            t if t is None or shapes.is_static(t.shape) else TensorInfo("", t.dtype, None, t.container) for t in inputs
        ]
        types = schemas.infer(op_type, vague, attrs, count)
    return [each._replace(shape=each.shape and tuple([dim or None for dim in each.shape])) for each in types]


def _one_dtype(tensors: Sequence[TensorInfo]) -> dtypes.DType:
    dtype = tensors[0].dtype
    for tensor in tensors[1:]:
        if tensor.dtype != dtype and dtypes.UNKNOWN not in (dtype, tensor.dtype):
            raise InvalidOperation(f"the inputs' types {dtype} and {tensor.dtype} differ")
    return dtype


def _broadcast(tensors: Sequence[TensorInfo]) -> Shape | None:
    known = [tensor.shape for tensor in tensors if tensor.shape is not None]
    return shapes.broadcast(*known) if len(known) == len(tensors) else None


@_infers(*families.UNARY, "BatchNormalization", "CumSum", "InstanceNormalization", "LogSoftmax", "LRN", "Softmax")
@_infers("GroupNormalization", "LayerNormalization", "MeanVarianceNormalization", "RotaryEmbedding")
def _like_the_input(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [inputs[0].type]


@_infers("Clip")
def _clip(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(_one_dtype([tensor for tensor in inputs if tensor is not None]), inputs[0].shape)]


@_infers(*families.ARITHMETIC)
def _arithmetic(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(_one_dtype(inputs), _broadcast(inputs))]


@_infers(*families.COMPARISONS)
def _comparison(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    _one_dtype(inputs)
    return [TensorType(dtypes.BOOL, _broadcast(inputs))]


@_infers("Pow")
def _power(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(inputs[0].dtype, _broadcast(inputs))]


@_infers("Where")
def _where(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(_one_dtype(inputs[1:]), _broadcast(inputs))]


@_infers("Cast")
def _cast(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(attrs["to"], inputs[0].shape)]


@_infers("NonMaxSuppression")
def _selected_boxes(inputs: Sequence[TensorInfo | None], attrs: Attrs) -> list[TensorType]:
    _, scores, most, *_ = *inputs, None
    allows_none = most is None or (most.constant is not None and not (most.value > 0).any())
    is_empty = scores is not None and 0 in (scores.shape or ())
    return [TensorType(dtypes.INT64, (0 if allows_none or is_empty else None, 3))]


@_infers("DequantizeLinear")
def _dequantize(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(attrs.get("output_dtype", inputs[1].dtype), inputs[0].shape)]


@_infers("QuantizeLinear")
def _quantize(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    dtype = inputs[2].dtype if len(inputs) > 2 else attrs.get("output_dtype", dtypes.UINT8)
    return [TensorType(dtype, inputs[0].shape)]


@_infers("Shape")
def _shape(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(dtypes.INT64, (len(inputs[0].dims[attrs["start"] : attrs.get("end")]),))]


@_infers("ConstantOfShape")
def _constant_of_shape(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [TensorType(attrs["value"].dtype if "value" in attrs else dtypes.FLOAT32, shape_rules.contents(inputs[0]))]


@_infers("Concat")
def _concat(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    known = [tensor.shape for tensor in inputs if tensor.shape is not None] or [inputs[0].dims]
    if len({len(shape) for shape in known}) > 1:
        raise InvalidOperation("the inputs differ in rank")
    axis = shapes.positive_axis(attrs["axis"], len(known[0]))
    joined = shapes.total([shape[axis] for shape in known]) if len(known) == len(inputs) else None
    dims = [joined if index == axis else shapes.agreed(each) for index, each in enumerate(zip(*known))]
    return [TensorType(_one_dtype(inputs), tuple(dims))]


@_infers("Split")
def _split(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    dims, axis = inputs[0].dims, attrs["axis"]
    if len(inputs) == 1:
        raise NotKnown("onnx divides evenly")
    lengths = inputs[1].ints if inputs[1].constant else shape_rules.contents(inputs[1])
    if any(isinstance(length, int) and length < 0 for length in lengths):
        raise InvalidOperation("a length is negative")
    shapes.agreed([shapes.total(lengths), dims[axis]], "the lengths' sum and the axis's size")
    return [TensorType(inputs[0].dtype, (*dims[:axis], length, *dims[axis + 1 :])) for length in lengths]


@_infers("Attention")
def _attention(inputs: Sequence[Any], attrs: Attrs) -> list[TensorType]:
    def by_head(x: TensorInfo, heads: str) -> Shape:
        if x.rank == 4:
            return x.dims
        if x.rank != 3 or not attrs.get(heads):
            raise InvalidOperation(f"the inputs must have rank 4, or rank 3 and {heads}")
        return x.dims[0], attrs[heads], x.dims[1], shapes.quotient(x.dims[2], attrs[heads])

    query, key, value = map(by_head, inputs, ("q_num_heads", "kv_num_heads", "kv_num_heads"))
    past = inputs[4].dims[2] if len(inputs) > 4 and inputs[4] is not None else 0
    total = shapes.total([past, key[2]])
    y = (*query[:3], value[3]) if inputs[0].rank == 4 else (query[0], query[2], shapes.product([query[1], value[3]]))
    return [
        TensorType(inputs[0].dtype, y),
        TensorType(inputs[1].dtype, (*key[:2], total, key[3])),
        TensorType(inputs[2].dtype, (*value[:2], total, value[3])),
        TensorType(inputs[0].dtype, (*query[:3], total)),
    ]


@_infers("GRU", "LSTM", "RNN")
def _recurrent(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    x, recurrence = inputs[0], inputs[2]
    dims = (None,) * 3 if x.shape is None else x.shape
    if len(dims) != 3:
        raise InvalidOperation(f"the input must have rank 3, not {len(dims)}")
    directions, size = 1 + (attrs["direction"] == "bidirectional"), attrs.get("hidden_size") or recurrence.dims[-1]
    if attrs["layout"]:
        sequence, state = (dims[0], dims[1], directions, size), (dims[0], directions, size)
    else:
        sequence, state = (dims[0], directions, dims[1], size), (directions, dims[1], size)
    return [TensorType(x.dtype, shape) for shape in (sequence, state, state)]


@_infers("TopK")
def _top_k(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    dims, axis = inputs[0].dims, attrs["axis"]
    shape = shapes.named([*dims[:axis], shape_rules.contents(inputs[1])[0], *dims[axis + 1 :]])
    return [TensorType(inputs[0].dtype, shape), TensorType(dtypes.INT64, shape)]


@_infers("MaxPool")
def _max_pool(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    x = inputs[0]
    shape = x.dims[:2] + windows.output_sizes(x.dims[2:], attrs)
    return [TensorType(x.dtype, shape), TensorType(dtypes.INT64, shape)]


@_infers("If")
def _if(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    first, second = attrs["then_branch"].outputs, attrs["else_branch"].outputs
    if len(first) != len(second):
        raise InvalidOperation("the branches differ in their number of outputs")
    return [
        TensorType(_one_dtype([a, b]), shapes.common(a.shape, b.shape), max(a.container, b.container, key=len))
        for a, b in zip(first, second)
    ]


@_infers("Loop")
def _loop(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    initial, results = inputs[2:], attrs["body"].outputs[1:]
    carried = [
        TensorType(_one_dtype([before, after]), shapes.common(before.shape, after.shape), after.container)
        for before, after in zip(initial, results)
    ]
    scanned = results[len(initial) :]
    if not scanned:
        return carried
    length, outer = _iterations(*inputs[:2], body=attrs["body"]), _outer_dims(inputs, attrs["body"])
    return carried + [_stacked(each, 0, length, outer) for each in scanned]


def _iterations(count: TensorInfo | None = None, condition: TensorInfo | None = None, *, body: UGraph) -> shapes.Dim:
    """How often a loop runs, if only its count can end it."""
    going = source_of(body.outputs[0], ["Identity"])
    conditions = [each for each in (condition, going) if each is not None and each is not body.inputs[1]]
    if count is None or count.shape is None or not all(each.constant and each.value.all() for each in conditions):
        return None
    length = shape_rules.contents(count)[0]
    return max(length, 0) if isinstance(length, int) else length


def _outer_dims(inputs: Sequence[TensorInfo | None], body: UGraph) -> set[shapes.Dim]:
    return {dim for tensor in (*inputs, *body.captures()) if tensor is not None for dim in tensor.shape or ()}


@_infers("Scan")
def _scan(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    carried, results = len(inputs) - attrs["num_scan_inputs"], attrs["body"].outputs
    scanned = inputs[carried].shape
    length = scanned[attrs.get("scan_input_axes", [0])[0]] if scanned else None
    axes = attrs.get("scan_output_axes") or [0] * len(results)
    return [tensor.type for tensor in inputs[:carried]] + [
        _stacked(*each, length, _outer_dims(inputs, attrs["body"])) for each in zip(results[carried:], axes)
    ]


def _stacked(result: TensorInfo, axis: int, length: shapes.Dim, outer: set[shapes.Dim]) -> TensorType:
    """A body's result over all iterations. The dimensions that the body generated mean nothing outside it."""
    if result.shape is None:
        return result.type
    dims = [None if shapes.is_generated(dim) and dim not in outer else dim for dim in result.shape]
    dims.insert(shapes.positive_axis(axis, len(dims) + 1), length)
    return TensorType(result.dtype, tuple(dims))


@_infers("SequenceMap")
def _sequence_map(inputs: Sequence[TensorInfo], attrs: Attrs) -> list[TensorType]:
    return [result.type._replace(container=("sequence",)) for result in attrs["body"].outputs]

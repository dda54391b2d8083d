"""What stands before and after a layer, as the runtime's fusions see it."""

import math
from collections.abc import Iterator, Set

from nnport.ir import OperationInfo, TensorInfo, shapes
from nnport.ir.analysis.traversal import uses_through

ARITHMETIC = frozenset(
    {"Add", "Divide", "FloorMod", "Maximum", "Minimum", "Mod", "Multiply", "Power", "SquaredDifference", "Subtract"}
)
ELEMENTWISE = ARITHMETIC | {
    *("Abs", "Clamp", "Convert", "Elu", "Exp", "FakeQuantize", "Gelu", "HSigmoid", "HSwish", "Mish", "Negative"),
    *("PReLU", "ReLU", "Round", "Sigmoid", "SoftPlus", "Sqrt", "Swish", "Tanh"),
    "BatchNormInference",
}
REDUCTIONS = frozenset(
    f"Reduce{name}" for name in ("L1", "L2", "LogicalAnd", "LogicalOr", "Max", "Mean", "Min", "Prod", "Sum")
)
CONVOLUTIONS = ("Convolution", "ConvolutionBackpropData", "GroupConvolution", "GroupConvolutionBackpropData")
WEIGHTED = (*CONVOLUTIONS, "MatMul")
NORMALIZING = ("GroupNormalization", "MVN", "NormalizeL2", "Power", "ReduceMean")  # See `normalizes`.
RESHAPES = frozenset({"Reshape", "Squeeze", "Unsqueeze"})
# Arithmetic with a scalar, and functions of one tensor, move in front of these.
DATA_MOVEMENT = RESHAPES | {
    *("BatchToSpace", "Broadcast", "DepthToSpace", "Gather", "ReverseSequence", "Roll", "ShuffleChannels"),
    *("SpaceToBatch", "Transpose"),
}
_LONGEST_CHAIN = 16
MOST_TERMS = 2048
LANES = 8  # Along the last axis, each lane of a vector has a sum of its own.


def is_constant(x: TensorInfo) -> bool:
    """Whether a layer's input is a constant, quantized or not."""
    for layers in (("Divide", "Multiply"), ("Subtract",), ("Convert",)):
        if x.producer and x.producer.op_type in layers and all(each.constant for each in x.producer.reads()[1:]):
            x = x.producer.input(0)
    return x.constant is not None


def post_ops(x: TensorInfo, moves: bool = False) -> Iterator[OperationInfo]:
    """The elementwise layers after a result that could be computed with it, and if asked, the moves between."""
    layers = ELEMENTWISE | RESHAPES | {"Transpose"} if moves else ELEMENTWISE
    for _ in range(_LONGEST_CHAIN):
        if len(users := x.consumers) != 1 or (user := users[0]).op_type not in layers:
            return
        yield user
        x = user.output


def before_chain(x: TensorInfo, layers: Set[str] = ELEMENTWISE) -> TensorInfo:
    """The result that such layers made a tensor from."""
    for _ in range(_LONGEST_CHAIN):
        if x.producer is not None and x.producer.op_type in layers:
            x = next((each for each in x.producer.reads() if not is_constant(each)), x)
    return x


def reads_a_vector(op: OperationInfo) -> bool:
    return any(is_constant(each) and math.prod(each.sizes) > 1 for each in op.reads())


def is_thin(weights: TensorInfo) -> bool:
    """Whether a convolution reads one element of one channel."""
    return weights.shape is not None and set(weights.shape[1:]) == {1}


def is_wider(op: OperationInfo, x: TensorInfo) -> bool:
    return not shapes.same(op.output.shape, x.shape)


def widens_by_a_constant(op: OperationInfo, x: TensorInfo) -> bool:
    return op.op_type == "Multiply" and any(map(is_constant, op.reads())) and is_wider(op, x)


def varies_in_space(op: OperationInfo) -> bool:
    """Whether this multiplies an image by constants that differ from place to place."""
    if op.op_type not in ("Divide", "Multiply") or len(op.output.shape or ()) < 3 or all(map(is_constant, op.reads())):
        return False
    return any(is_constant(each) and math.prod(each.sizes[2 - op.output.rank :]) > 1 for each in op.reads())


def varies_by_row(op: OperationInfo) -> bool:
    return any(is_constant(each) and math.prod(each.sizes[:-1]) > 1 for each in op.reads())


def normalizes(op: OperationInfo) -> bool:
    """Whether a layer is a normalization, or the start of one that the runtime would put together."""
    if op.op_type == "ReduceMean":
        differences = [user for user in op.output.consumers if user.op_type in ("SquaredDifference", "Subtract")]
        return any(op.input(0) in user.inputs for user in differences)
    if op.op_type == "Power":
        return any(user.op_type == "ReduceSum" for user in op.output.consumers) and len(op.input(0).uses) > 1
    return op.op_type in NORMALIZING


def is_long_sum(x: TensorInfo, axes: TensorInfo) -> bool:
    """Whether MVN's running sums over these axes may grow so large that float32 drops part of each new term."""
    if x.shape is None or axes.constant is None:
        return True
    count = shapes.product([x.dims[axis] for axis in axes.ints])
    lanes = LANES if [axis % x.rank for axis in axes.ints] == [x.rank - 1] else 1
    return not isinstance(count, int) or count > MOST_TERMS * lanes


def is_made_by(x: TensorInfo, *layers: str) -> bool:
    return x.producer is not None and x.producer.op_type in layers


def before_reshapes(x: TensorInfo) -> TensorInfo:
    while x.producer is not None and x.producer.op_type in (*RESHAPES, "Identity"):
        x = x.producer.input(0)
    return x


def consumers_through(x: TensorInfo, layers: Set[str]) -> Iterator[OperationInfo]:
    """The layers that read a tensor, or what such layers make of it."""
    return (user for user, _ in uses_through(x, lambda user, _: user.op_type in layers))

"""The questions that most rewrites ask about an operand."""

from nnport.ir import OperationInfo, TensorInfo, dtypes, shapes


def is_fusable(tensor: TensorInfo) -> bool:
    """Whether runtimes have kernels of this type for the fused operators."""
    return tensor.dtype in (dtypes.FLOAT32, dtypes.FLOAT16)


def sole_consumer(tensor: TensorInfo, *kinds: str) -> OperationInfo | None:
    """The only operation that reads a tensor, if it is in the same graph, and one of the operators, if any is given."""
    consumer = None
    for user, _ in tensor.uses:
        if consumer not in (None, user):
            return None
        consumer = user
    if consumer is None or (kinds and consumer.kind not in kinds):
        return None
    return consumer if tensor.producer is None or consumer.graph is tensor.producer.graph else None


def sole_producer(tensor: TensorInfo, *kinds: str) -> OperationInfo | None:
    """The producer, if it is one of these operators and works for the `sole_consumer` alone."""
    producer = tensor.producer
    return producer if producer is not None and producer.kind in kinds and sole_consumer(tensor) else None


def fits_into(operand: TensorInfo, x: TensorInfo) -> bool:
    """Whether broadcasting with the operand is certain to leave the shape of `x` as it is."""
    small, large = operand.shape, x.shape
    if not small or large is None:
        return small == ()
    return len(small) <= len(large) and all(dim in (1, size) for dim, size in zip(small[::-1], large[::-1]))


def is_single(x: TensorInfo | None) -> bool:
    """Whether a tensor is certain to hold one element."""
    return x is not None and x.shape is not None and set(x.shape) <= {1}


def same_shape(left: TensorInfo, right: TensorInfo) -> bool:
    return shapes.same(left.shape, right.shape)

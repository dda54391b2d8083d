"""A different name for each tensor and node, as near as can be to the one that it has."""

from collections import Counter

from nnport.errors import log
from nnport.ir import OperationInfo, TensorInfo, UGraph


class Namespace:
    def __init__(self) -> None:
        self.reserved: set[str] = set()  # Made-up names keep clear of these, as users look tensors up by them.
        self._taken: set[str] = set()
        self._clashes: Counter[str] = Counter()

    def claim(self, wish: str, otherwise: str) -> str:
        stem = name = (wish or otherwise).encode(errors="replace").decode()
        while name in self._taken or (name != wish and name in self.reserved):
            self._clashes[stem] += 1
            name = f"{stem}_{self._clashes[stem]}"
        self._taken.add(name)
        return name


def is_passed_through(op: OperationInfo) -> bool:
    """Whether it is an Identity that makes one of the model's inputs or outputs an output, name and all."""
    if op.kind != "Identity" or op.graph.parent is not None:
        return False
    x, y = op.input(0), op.output
    return bool(y.name) and x.name == y.name and y.is_output and (x.is_output or x in op.graph.inputs)


class TensorNames(Namespace):
    """The model's inputs and outputs choose first."""

    def __init__(self, graph: UGraph) -> None:
        super().__init__()
        self.given: dict[TensorInfo, str] = {}
        ports = [(tensor, "input") for tensor in graph.inputs] + [(tensor, "output") for tensor in graph.outputs]
        for tensor, role in sorted(ports, key=lambda port: not port[0].name):
            if tensor.producer and is_passed_through(tensor.producer):
                continue
            self.given[tensor] = self.claim(tensor.name, role)
            if tensor.name and self.given[tensor] != tensor.name:
                log.warning(f"The {role} {tensor.name!r} is written as {self.given[tensor]!r}, as its name is taken.")
        self.reserved = {tensor.name for op in graph.walk() for tensor in op.outputs}

    def of(self, tensor: TensorInfo) -> str:
        while tensor.producer and is_passed_through(tensor.producer):
            tensor = tensor.producer.input(0)
        if tensor not in self.given:
            self.given[tensor] = self.fresh(tensor)
        return self.given[tensor]

    def fresh(self, tensor: TensorInfo) -> str:
        stem = tensor.producer.op_type if tensor.producer else "input" if tensor.constant is None else "constant"
        return self.claim(tensor.name, stem)

"""An operation of a lowered graph is a kernel: what it needs of memory, and the code that runs it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from nnport.backends.c import syntax
from nnport.errors import Unsupported
from nnport.ir import Array, Builder, Constant, DType, OperationInfo, TensorInfo, TensorType, dtypes
from nnport.ir.analysis.costs import elements
from nnport.ir.analysis.traversal import source_of

DOMAIN = "c"
ALIAS = f"{DOMAIN}.Alias"  # Its result is its input's memory, under another shape or type.
CONV_POOL = "ConvPool"  # Among the origins of what a ConvPool was expanded to.
QPARAMS = "nnport.qparams"  # In a lowered graph's metadata: the scale and the zero point of each quantized tensor.


class Reach(NamedTuple):
    """An input has `height` rows, and a turn reads `extent` of them, from `turn * stride - before` on."""

    height: int
    stride: int = 1
    before: int = 0
    extent: int = 1

    def first(self, turn: int) -> int:
        return max(turn * self.stride - self.before, 0)

    def end(self, turn: int) -> int:
        return min(turn * self.stride - self.before + self.extent, self.height)


class Turns(NamedTuple):
    """How a kernel's work divides, so that it can take turns with its neighbours."""

    number: int
    reaches: Sequence[Reach | None]  # For each input. None is for one that every turn needs whole.
    gives_rows: bool = True  # Whether a turn writes a row of the result, and does not only add to all of it.
    kept_bytes: int = 0  # From one turn to the next.


class Table(NamedTuple):
    """A constant array."""

    values: Constant
    kind: str = ""  # A structure, of which each row of the values is one.
    in_words: bool = False  # Whether a kernel reads it a word at a time.


class Site(Protocol):
    """Where a kernel's code stands. In a step that takes turns, the variable `row` counts them."""

    op: OperationInfo
    turns: Turns | None

    def pointer(self, x: TensorInfo, role: str = "constant") -> str:
        """To the memory of an input or an output. The role names the array of a constant."""

    def scratch(self, kind: str) -> str:
        """A pointer of this type to the kernel's scratch memory; or, where it keeps some between turns, to that."""

    def held_rows(self, x: TensorInfo) -> int | None:
        """How many of a tensor's rows are in memory at a time, unless all are."""

    def row(self, x: TensorInfo) -> str:
        """The place in its memory of this turn's row of a tensor."""

    def at_row(self, x: TensorInfo, size: int) -> str:
        """A pointer to that row, given its number of elements."""

    def table(self, role: str, values: Array, kind: str = "", in_words: bool = False) -> str:
        """The name of a constant array. The last two arguments are those of a `Table`."""


class Kernel:
    scratch_bytes = 0

    def code(self, site: Site) -> list[str]:
        """Statements, which may set the variable `status` to an error."""
        raise NotImplementedError

    def lead(self, op: OperationInfo, index: int) -> int | None:
        """By how many bytes the result must start before an input, to overwrite only what has been consumed of it."""
        return None

    def turns(self, op: OperationInfo) -> Turns | None:
        return None


class Call(Kernel):
    """One call of a function in `kernels/`. Among the arguments, `{0}` is the first input, and the results follow."""

    def __init__(self, function: str, *arguments: object, setup: Sequence[str] = (), in_place: bool = False) -> None:
        self._function, self._arguments, self._setup, self._in_place = function, arguments, setup, in_place

    def code(self, site: Site) -> list[str]:
        pointers = list(map(site.pointer, (*site.op.reads(), *site.op.outputs)))
        return [*self._setup, *syntax.call(self._function, *[str(each).format(*pointers) for each in self._arguments])]

    def lead(self, op: OperationInfo, index: int) -> int | None:
        return 0 if self._in_place and index == 0 else None


def add_kernel(
    b: Builder, name: str, kernel: Kernel, inputs: Sequence[TensorInfo], dtype: DType, sizes: Sequence[int]
) -> TensorInfo:
    for each in (dtype, *[x.dtype for x in inputs]):
        syntax.suffix(each)
    return b.opaque(name, DOMAIN, inputs, {"kernel": kernel}, [TensorType(dtype, tuple(sizes))])[0]


def kernel_of(op: OperationInfo) -> Kernel:
    """Control flow has the plain one, which neither overwrites its inputs nor takes turns."""
    kernel: Kernel = op.attrs.get("kernel") or Kernel()
    return kernel


def alias(b: Builder, x: TensorInfo, sizes: Sequence[int], dtype: DType | None = None) -> TensorInfo:
    dtype = x.dtype if dtype is None else dtype
    if x.constant is not None and dtype == x.dtype:
        return b.constant(x.constant.reshaped(sizes))
    return b.opaque("Alias", DOMAIN, [x], {}, [TensorType(dtype, tuple(sizes))])[0]


def storage(x: TensorInfo) -> TensorInfo:
    """The tensor whose memory this one is."""
    return source_of(x, [ALIAS])


def bytes_of(x: TensorInfo) -> int:
    return elements(x) * x.dtype.itemsize


def rows_given(x: TensorInfo) -> int | None:
    """In how many turns a tensor can be written."""
    producer = storage(x).producer
    turns = producer and kernel_of(producer).turns(producer)
    return turns.number if turns and turns.gives_rows else None


def check_type(x: TensorInfo) -> None:
    if x.container:
        raise Unsupported(f"generated C has no {x.container[0].partition(':')[0]} values")
    if x.dtype != dtypes.UNKNOWN:
        syntax.suffix(x.dtype)

"""What a source says about a tensor, an operation or a graph. No number depends on it."""

from collections.abc import Sequence
from typing import NamedTuple


class Description(NamedTuple):
    """It is false if it says nothing. An operation and a graph have only the text and the metadata."""

    text: str = ""
    metadata: tuple[tuple[str, str], ...] = ()
    denotations: tuple[str, ...] = ()  # What each container stands for, and then the tensor, such as "IMAGE".
    axes: tuple[str, ...] = ()  # What each stands for, such as "DATA_BATCH".
    of_initializer: "Description | None" = None  # What is said where a constant's or a default's value is stored.
    aliases: tuple[str, ...] = ()  # An input's or an output's other names, as in a signature.

    def __bool__(self) -> bool:
        return any(self)

    def transposed(self, order: Sequence[int] | None) -> "Description":
        """For the tensor with its axes in this order, if one is given."""
        if not order:
            return self
        return self._replace(axes=tuple([self.axes[axis] for axis in order]) if len(order) == len(self.axes) else ())


UNDESCRIBED = Description()

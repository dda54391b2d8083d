"""The bound on what folding constants adds to a model, however many operations it takes."""

from collections.abc import Sequence

from nnport.ir.constants import Constant

MOST_BYTES = 4 << 20
_FREE_BYTES = 4 << 10  # Shapes and indices always fold, as lowerings need their values.


class Growth:
    """Counts the elements of folded results beyond those of the stored constants that they go back to."""

    def __init__(self) -> None:
        self._bytes = 0
        self._counted: set[Constant] = set()  # A model holds equal constants once.

    def admits(self, results: Sequence[Constant], sources: Sequence[Constant]) -> bool:
        """Whether there is room for an operation's results. If so, they are counted."""
        large = [each for each in results if each.nbytes > _FREE_BYTES]
        if not large:
            return True
        origins = {id(each): each for source in sources for each in source.origins or [source]}
        excess = sum(each.size for each in large) - sum(each.size for each in origins.values())
        if excess > 0 and not self._counted.issuperset(large):
            added = excess * large[0].dtype.itemsize
            if self._bytes + added > MOST_BYTES:
                return False
            self._bytes += added
            self._counted.update(large)
        for each in large:
            if not any(each is source for source in sources):
                each.origins = tuple(origins.values())
        return True

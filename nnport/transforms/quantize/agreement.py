"""The figures that users decide by: top-1 agreement for class scores, and cosine similarity for embeddings."""

import re

import numpy as np

from nnport.ir import Array, TensorInfo, dtypes
from nnport.ir.analysis.traversal import source_of
from nnport.ir.ops import families
from nnport.transforms.quantize.outcome import Agreement

_SCORES = re.compile(r"logit|prob|score|class|cls|label|pred", re.IGNORECASE)
_EMBEDDINGS = re.compile(r"embed|hidden|feat|pool|descriptor", re.IGNORECASE)
_NORMALIZING = ("LayerNormalization", "LpNormalization", "RMSNormalization")
_NARROWEST_EMBEDDING = 16


class Tally:
    """For one output. Where neither its operator nor its name says what its rows are, both figures are kept."""

    def __init__(self, output: TensorInfo) -> None:
        dims = output.shape or ()
        origin = source_of(output, {"Cast", "Identity"})
        softmax = source_of(origin, families.RESHAPES).made_by("LogSoftmax", "Softmax")
        wide = [axis for axis, dim in enumerate(dims) if axis and dim != 1] or [len(dims) - 1]
        self._axis = softmax.attrs["axis"] if softmax and softmax.output is origin else wide[-1]
        width = dims[self._axis] if dims and dtypes.is_float(output.dtype) and not output.container else None
        width = width if isinstance(width, int) else 0
        are_scores = bool(softmax or _SCORES.search(output.name))
        are_embeddings = not softmax and bool(origin.made_by(*_NORMALIZING) or _EMBEDDINGS.search(output.name))
        are_rows = len(wide) == 1 or not isinstance(dims[wide[0]], int)  # One vector for each sample, or each token.
        self._name, self._same, self._cosines = output.name, list[Array](), list[Array]()
        self._has_classes = width > 1 and (are_scores or (len(wide) == 1 and not are_embeddings))
        self._has_directions = width >= _NARROWEST_EMBEDDING and (are_embeddings or (are_rows and not are_scores))

    def add(self, got: Array, want: Array) -> None:
        if got.shape != want.shape or not want.size:
            return
        if self._has_classes:
            self._same.append((got.argmax(self._axis) == want.argmax(self._axis)).reshape(-1))
        if self._has_directions:
            got, want = got.astype(np.float64), want.astype(np.float64)
            lengths = np.linalg.norm(got, axis=self._axis) * np.linalg.norm(want, axis=self._axis)
            cosines = (got * want).sum(self._axis) / np.maximum(lengths, 1e-24)
            self._cosines.append(np.where((got == want).all(self._axis), 1, cosines).reshape(-1))

    def result(self) -> Agreement | None:
        top_1, cosine = (float(np.concatenate(rows).mean()) if rows else None for rows in (self._same, self._cosines))
        return None if top_1 is None and cosine is None else Agreement(self._name, top_1, cosine)

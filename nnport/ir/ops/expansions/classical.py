"""The ai.onnx.ml operators on numbers: preprocessing, linear models and tree ensembles."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnport.errors import InvalidOperation, Unsupported
from nnport.ir import Array, Builder, TensorInfo, dtypes
from nnport.ir.ops.registry import expands
from nnport.ir.ops.steps import refuse

# Whether a branch is taken where the feature is below, at and above the threshold, and where it is NaN.
_TAKEN = {
    "BRANCH_LEQ": (1, 1, 0, 0),
    "BRANCH_LT": (1, 0, 0, 0),
    "BRANCH_GTE": (0, 1, 1, 0),
    "BRANCH_GT": (0, 0, 1, 0),
    "BRANCH_EQ": (0, 1, 0, 0),
    "BRANCH_NEQ": (1, 0, 1, 1),
}
_MOST_LEVELS = 256
_TREE_ATTRIBUTES = frozenset({
    "aggregate_function", "base_values", "classlabels_int64s", "classlabels_strings", "n_targets", "post_transform",
    "class_ids", "class_nodeids", "class_treeids", "class_weights",
    "target_ids", "target_nodeids", "target_treeids", "target_weights",
    "nodes_falsenodeids", "nodes_featureids", "nodes_hitrates", "nodes_missing_value_tracks_true", "nodes_modes",
    "nodes_nodeids", "nodes_treeids", "nodes_truenodeids", "nodes_values",
})  # fmt: skip


def _rows(b: Builder, x: TensorInfo) -> TensorInfo:
    return b.Unsqueeze(x, [0]) if x.rank == 1 else x


def _transformed(b: Builder, scores: TensorInfo, post_transform: str) -> TensorInfo:
    if post_transform not in ("NONE", "LOGISTIC", "SOFTMAX"):
        raise Unsupported(f"its post_transform {post_transform} is not supported")
    return scores if post_transform == "NONE" else (b.Sigmoid if post_transform == "LOGISTIC" else b.Softmax)(scores)


def _labels(b: Builder, strings: Sequence[str], numbers: Sequence[int]) -> TensorInfo:
    return b.constant(strings, dtypes.STRING) if strings else b.constant(numbers, dtypes.INT64)


@expands("ai.onnx.ml.Scaler")
def scaler(b: Builder, x: TensorInfo, *, offset: Sequence[float], scale: Sequence[float]) -> TensorInfo:
    wide = x if x.dtype == dtypes.FLOAT64 else b.cast(x, dtypes.FLOAT32)
    return b.cast(b.Mul(b.Sub(wide, offset), scale), dtypes.FLOAT32)


@expands("ai.onnx.ml.Binarizer")
def binarizer(b: Builder, x: TensorInfo, *, threshold: float = 0) -> TensorInfo:
    return b.cast(b.Greater(x if dtypes.is_float(x.dtype) else b.cast(x, dtypes.FLOAT32), threshold), x.dtype)


@expands("ai.onnx.ml.Imputer")
def imputer(
    b: Builder,
    x: TensorInfo,
    *,
    imputed_value_floats: Sequence[float] = (),
    imputed_value_int64s: Sequence[int] = (),
    replaced_value_float: float = 0,
    replaced_value_int64: int = 0,
) -> TensorInfo:
    if not dtypes.is_float(x.dtype):
        return b.Where(b.Equal(x, replaced_value_int64), imputed_value_int64s, x)
    missing = b.IsNaN(x) if math.isnan(replaced_value_float) else b.Equal(x, replaced_value_float)
    return b.Where(missing, imputed_value_floats, x)


@expands("ai.onnx.ml.ArrayFeatureExtractor")
def feature_extractor(b: Builder, x: TensorInfo, indices: TensorInfo) -> TensorInfo:
    return b.Gather(_rows(b, x), b.reshape(indices, -1), axis=-1)


@expands("ai.onnx.ml.Normalizer")
def normalizer(b: Builder, x: TensorInfo, *, norm: str = "MAX") -> TensorInfo:
    x = b.cast(x, dtypes.FLOAT32)
    divisor = {"MAX": b.ReduceMax, "L1": b.ReduceL1, "L2": b.ReduceL2}[norm](x, [-1])
    return b.Div(x, b.Where(b.Equal(divisor, 0), 1, divisor))


@expands("ai.onnx.ml.LinearRegressor")
def linear_regressor(
    b: Builder,
    x: TensorInfo,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float] = (),
    targets: int = 1,
    post_transform: str = "NONE",
) -> TensorInfo:
    refuse(post_transform=post_transform != "NONE")
    weights = np.array(coefficients, np.float32).reshape(targets, -1)
    return b.Gemm(_rows(b, b.cast(x, dtypes.FLOAT32)), weights, intercepts or None, transB=1)


@expands("ai.onnx.ml.LinearClassifier")
def linear_classifier(
    b: Builder,
    x: TensorInfo,
    *,
    coefficients: Sequence[float],
    intercepts: Sequence[float],
    classlabels_ints: Sequence[int] = (),
    classlabels_strings: Sequence[str] = (),
    multi_class: int = 0,  # It records how the model was trained.
    post_transform: str = "NONE",
) -> list[TensorInfo]:
    labels = _labels(b, classlabels_strings, classlabels_ints)
    refuse(single_score_for_two_classes=len(intercepts) != labels.size(0))
    scores = linear_regressor(b, x, coefficients=coefficients, intercepts=intercepts, targets=len(intercepts))
    return [b.Gather(labels, b.ArgMax(scores, axis=1, keepdims=0)), _transformed(b, scores, post_transform)]


def _successors(attrs: Mapping[str, Any], index: Mapping[tuple[int, int], int]) -> Array:
    """For each node, the next one in each of the four cases of `_TAKEN`. A leaf leads to itself."""
    table = np.repeat(np.arange(len(index)), 4).reshape(-1, 4)
    tracks = attrs.get("nodes_missing_value_tracks_true") or [0] * len(index)
    for (tree, _), node in index.items():
        if (mode := attrs["nodes_modes"][node]) != "LEAF":
            children = index[tree, attrs["nodes_falsenodeids"][node]], index[tree, attrs["nodes_truenodeids"][node]]
            table[node] = [children[taken] for taken in (*_TAKEN[mode][:3], _TAKEN[mode][3] | bool(tracks[node]))]
    return table


def _require_every_score(scored: Array, trees: Array) -> None:
    """onnxruntime treats a target that none of a row's leaves names differently from one whose weights add up to 0."""
    certain = np.any([scored[trees == tree].all(0) for tree in np.unique(trees)], 0)
    if not certain.all():
        raise Unsupported("its leaves may leave a target without a score")


def _tree_scores(b: Builder, x: TensorInfo, attrs: Mapping[str, Any], prefix: str, width: int) -> TensorInfo:
    """Walk all the trees at once, a level at a time, and add up the weights of the leaves that each row reaches."""
    refuse(**{name: name not in _TREE_ATTRIBUTES for name in attrs})
    index = {key: node for node, key in enumerate(zip(attrs["nodes_treeids"], attrs["nodes_nodeids"]))}
    successors = _successors(attrs, index)
    level = np.array(sorted({tree: node for (tree, _), node in reversed(index.items())}.values()))
    x = _rows(b, x if x.dtype == dtypes.FLOAT64 else b.cast(x, dtypes.FLOAT32))
    is_leaf = np.array(attrs["nodes_modes"]) == "LEAF"
    features = b.constant(np.where(is_leaf, 0, attrs["nodes_featureids"]))
    thresholds, table = b.constant(attrs["nodes_values"], x.dtype), b.constant(successors.reshape(-1))
    nodes = b.Expand(level, b.vector(b.dim(x, 0), len(level)))
    for _ in range(_MOST_LEVELS):
        if is_leaf[level].all():
            break
        value, threshold = b.GatherElements(x, b.Gather(features, nodes), axis=1), b.Gather(thresholds, nodes)
        order = b.Where(b.Less(value, threshold), 0, b.Where(b.Greater(value, threshold), 2, 1))
        nodes = b.Gather(table, b.Add(b.Mul(nodes, 4), b.Where(b.IsNaN(value), 3, order)))
        level = np.unique(successors[level])
    else:
        raise InvalidOperation(f"a tree has a cycle, or more than {_MOST_LEVELS} levels")
    if width > len(attrs[f"{prefix}_ids"]):
        raise InvalidOperation("it has more targets than weights")
    weights = np.zeros((len(index), width), np.float32)
    leaves = [index[key] for key in zip(attrs[f"{prefix}_treeids"], attrs[f"{prefix}_nodeids"])]
    np.add.at(weights, (leaves, list(attrs[f"{prefix}_ids"])), attrs[f"{prefix}_weights"])
    if attrs.get("base_values") or (prefix == "class" and weights.min() < 0):
        scored = np.zeros(weights.shape, bool)
        scored[leaves, list(attrs[f"{prefix}_ids"])] = True
        _require_every_score(scored[is_leaf], np.array(attrs["nodes_treeids"])[is_leaf])
    return b.ReduceSum(b.Gather(weights, nodes), [1], keepdims=0)


@expands("ai.onnx.ml.TreeEnsembleRegressor")
def tree_regressor(b: Builder, x: TensorInfo, **attrs: Any) -> TensorInfo:
    aggregate = attrs.get("aggregate_function", "SUM")
    refuse(
        aggregate_function=aggregate not in ("SUM", "AVERAGE"),
        post_transform=attrs.get("post_transform", "NONE") != "NONE",
    )
    scores = _tree_scores(b, x, attrs, "target", attrs["n_targets"])
    if aggregate == "AVERAGE":
        scores = b.Div(scores, len(set(attrs["nodes_treeids"])))
    return b.Add(scores, attrs["base_values"]) if attrs.get("base_values") else scores


@expands("ai.onnx.ml.TreeEnsembleClassifier")
def tree_classifier(b: Builder, x: TensorInfo, **attrs: Any) -> list[TensorInfo]:
    labels = _labels(b, attrs.get("classlabels_strings", ()), attrs.get("classlabels_int64s", ()))
    base, transform = attrs.get("base_values", ()), attrs.get("post_transform", "NONE")
    if labels.size(0) > 2:
        scores = b.Add(_tree_scores(b, x, attrs, "class", labels.size(0)), base or 0)
        return [b.Gather(labels, b.ArgMax(scores, axis=1, keepdims=0)), _transformed(b, scores, transform)]
    # Two classes share one score. It is a probability if no weight is negative, and otherwise a margin.
    refuse(spelling_of_two_classes=any(attrs["class_ids"]) or len(base) > 1 or labels.size(0) != 2)
    refuse(post_transform=transform == "SOFTMAX")
    score = b.Add(_tree_scores(b, x, attrs, "class", 1), base or 0)
    is_margin = min(attrs["class_weights"]) < 0
    both = b.Concat(b.Sub(0 if is_margin or transform != "NONE" else 1, score), score, axis=1)
    is_second = b.cast(b.Greater(b.Squeeze(score, [1]), 0 if is_margin else 0.5), dtypes.INT64)
    return [b.Gather(labels, is_second), _transformed(b, both, transform)]

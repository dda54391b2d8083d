"""What a Keras 2 file may ask for. Keras 2 has no safe mode for .h5, and calls whatever a configuration names."""

import re
from collections.abc import Iterator
from typing import Any

from nnport.errors import NnportError
from nnport.frontends.registry import lowerings

# These hold Python code, call any method, or open files.
_UNSAFE_CLASSES = frozenset({
    "__lambda__", "ClassMethod", "DenseFeatures", "FeatureSpace", "InstanceMethod", "InstanceProperty", "Lambda",
    "ModuleWrapper", "SequenceFeatures",
})  # fmt: skip
_SAFE_MODULE = re.compile(
    r"(tf_)?keras(\.src)?(\.(activations|constraints|engine|initializers|layers|mixed_precision|regularizers)[\w.]*)?"
)
# The functions of tensors that a layer may wrap: whole namespaces, and some of the top level's.
_PURE = """
    (bitwise|image|linalg|math|nn|signal|__operators__)[.].+ argsort batch_to_space boolean_mask broadcast_to cast
    clip_by_(norm|value) concat convert_to_tensor depth_to_space einsum ensure_shape expand_dims eye fill gather(_nd)?
    identity norm one_hot (ones|zeros)(_like)? pad range rank realdiv repeat reshape reverse(_sequence)? roll
    scatter_nd shape size slice sort space_to_(batch(_nd)?|depth) split squeeze stack stop_gradient strided_slice
    tensor_scatter_nd_[a-z]+ tensordot tile transpose unstack where floor_div reduce_[a-z]+ arg(max|min)
"""
_PURE_FUNCTION = re.compile(rf"(compat\.v1\.)?({'|'.join(_PURE.split())})")


def refuse_unsafe(config: Any) -> None:
    for entry in _objects(config):
        if danger := _danger(entry):
            raise NnportError(f"it holds {danger}")


def _objects(value: Any) -> Iterator[dict[str, Any]]:
    """What the configuration describes, but for the loss and the optimizer, which are not loaded."""
    if isinstance(value, dict):
        if "class_name" in value:
            yield value
        value = [each for key, each in value.items() if key != "compile_config" or "class_name" not in value]
    for each in value if isinstance(value, list) else ():
        yield from _objects(each)


def _danger(entry: dict[str, Any]) -> str | None:
    kind, module, config = str(entry["class_name"]), entry.get("module"), entry.get("config")
    if kind in _UNSAFE_CLASSES or not kind.isidentifier():
        return f"a {kind!r}"
    if module is not None and not _SAFE_MODULE.fullmatch(str(module)):
        return f"a {kind} from the module {module!r}"
    if kind == "function" and not (str(module).endswith(".activations") and str(config).isidentifier()):
        return f"the function {config!r}"
    if not isinstance(config, dict):
        return None
    if any(isinstance(config.get(key), str) for key in ("vocabulary", "idf_weights")):
        return f"a {kind} that reads another file"
    if kind.endswith("OpLambda") and not _PURE_FUNCTION.fullmatch(str(config.get("function"))):
        return f"a call of tf.{config.get('function')}"
    if kind == "TensorFlowOpLayer" and not _is_pure_operator(op_type := config["node_def"]["op"]):
        return f"the operator {op_type!r}"
    return None


def _is_pure_operator(op_type: str) -> bool:
    from tensorflow.python.framework import op_def_registry

    definition = op_def_registry.get(op_type)
    return op_type in lowerings("tensorflow") and definition is not None and not definition.is_stateful

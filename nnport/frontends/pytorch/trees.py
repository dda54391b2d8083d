"""The tuples, lists and dicts in which a program's inputs and outputs are nested."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

Path = tuple[int | str, ...]  # The positions and keys that lead to a leaf.


def input_paths(module: Mapping[str, Any]) -> list[Path]:
    """Each starts with the name of an argument of `forward`."""
    names: dict[int | str, str] = dict(enumerate(_call(module).get("forward_arg_names") or ()))
    paths = [path[1:] for path in _paths(module, "in_spec")]  # The first step tells positional from keyword.
    return [(names.get(first, first), *rest) for first, *rest in paths]


def output_names(module: Mapping[str, Any]) -> list[str]:
    """The keys of a dict or the fields of a named tuple; otherwise `output`, or `output_0` and so on."""
    paths = _paths(module, "out_spec")
    return ["_".join(map(str, path if path and isinstance(path[0], str) else ("output", *path))) for path in paths]


def _call(module: Mapping[str, Any]) -> Any:
    return module["module_call_graph"][0]["signature"]


def _paths(module: Mapping[str, Any], side: str) -> list[Path]:
    _, tree = json.loads(_call(module)[side])
    return list(_leaves(tree, module.get("treespec_namedtuple_fields", {}), ()))


def _leaves(tree: Mapping[str, Any], named_tuples: Mapping[str, Any], path: Path) -> Iterator[Path]:
    if tree["type"] is None:
        yield path
    for key, child in zip(_keys(tree, named_tuples), tree["children_spec"]):
        yield from _leaves(child, named_tuples, (*path, key))


def _keys(tree: Mapping[str, Any], named_tuples: Mapping[str, Any]) -> list[Any]:
    count, context = len(tree["children_spec"]), tree["context"]
    if tree["type"] == "collections.namedtuple":
        context = named_tuples.get(context, {}).get("field_names")
    elif isinstance(context, str) and context.startswith("["):
        context = json.loads(context)
    if tree["type"] == "collections.defaultdict":
        context = context["dict_context"]
    if isinstance(context, list) and context and isinstance(context[0], list):
        context = context[0]  # A dataclass lists the fields that hold None apart.
    return context if isinstance(context, list) and len(context) == count else list(range(count))

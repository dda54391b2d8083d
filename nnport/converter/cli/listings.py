"""What `nnport list` shows, read from the registries: as data, and as text."""

import inspect
import textwrap
from typing import Any

from nnport.backends.registry import TARGETS
from nnport.converter.cli.terminal import table
from nnport.frontends.registry import FRONTENDS, operators_read
from nnport.ir.ops.registry import EXPANSIONS
from nnport.transforms.catalogue import PIPELINES
from nnport.transforms.registry import TRANSFORMS


def _formats(entries: dict[str, tuple[Any, Any]]) -> tuple[Any, str]:
    """From each name's suffixes, and the class or function whose docstring describes it."""
    rows = [
        {"name": name, "suffixes": suffixes, "summary": inspect.cleandoc(described.__doc__ or "").partition("\n")[0]}
        for name, (suffixes, described) in entries.items()
    ]
    return rows, table([(row["name"], " ".join(row["suffixes"]), row["summary"]) for row in rows])


def _frontends() -> tuple[Any, str]:
    return _formats({name: (parser.suffixes, parser) for name, parser in FRONTENDS.items()})


def _backends() -> tuple[Any, str]:
    return _formats({name: (target.suffixes, target.write) for name, target in TARGETS.items()})


def _transforms() -> tuple[Any, str]:
    def first_pipeline(name: str) -> str | None:
        return next((pipeline for pipeline, names in PIPELINES.items() if name in names), None)

    in_order = dict.fromkeys([*(name for names in PIPELINES.values() for name in names), *TRANSFORMS])
    rows = [{"name": name, "pipeline": first_pipeline(name), "summary": TRANSFORMS[name].summary} for name in in_order]
    return rows, table([(row["name"], row["pipeline"] or "-", row["summary"]) for row in rows])


def _operators() -> tuple[Any, str]:
    written = {name: {*t.operators, *t.plugin_mappings} for name, t in TARGETS.items() if t.operators is not None}
    found = {
        "frontends": {name: sorted(names) for name, names in operators_read().items()},
        "backends": {name: sorted({"Identity", *names, *EXPANSIONS}) for name, names in written.items()},
    }
    blocks = [
        f"{name} {side[:-1]} ({len(names)})\n" + textwrap.indent(textwrap.fill(" ".join(names), 100), "  ")
        for side, parts in found.items()
        for name, names in parts.items()
    ]
    return found, "\n\n".join(blocks)


def _workarounds() -> tuple[Any, str]:
    rows: list[dict[str, Any]] = [
        {"target": name, "name": w.name, "versions": w.versions, "processor": w.processor or None, "fault": w.fault}
        for name, target in TARGETS.items()
        for w in target.workarounds.values()
    ]
    return rows, table([(row["target"], row["name"], " ".join(row["versions"]), row["fault"]) for row in rows])


LISTINGS = {
    "backends": _backends,
    "frontends": _frontends,
    "ops": _operators,
    "transforms": _transforms,
    "workarounds": _workarounds,
}

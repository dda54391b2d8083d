"""What each command does. It returns its exit status and what to print."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

from nnport.converter import driver
from nnport.converter.cli import summaries
from nnport.converter.conversion import reading
from nnport.converter.conversion.options import Options

_VERIFICATION_STATUS = {"passed": 0, "failed": 3, "inconclusive": 4}


def run(given: dict[str, Any]) -> tuple[int, str]:
    command, as_json = given.pop("command"), given.pop("json", False)
    verbose, quiet = given.pop("verbose", False), given.pop("quiet", False)
    given.pop("plugin", None)
    if command == "mo":
        from nnport.converter.cli import model_optimizer

        quiet |= model_optimizer.truth(given.pop("silent", "false"), "--silent")
        given = model_optimizer.translate(given)
    status, result, text = _COMMANDS[command](given, verbose)
    if as_json:
        return status, json.dumps(_plain(result), indent=2)
    return status, "" if quiet and not status and command not in ("inspect", "list") else text


def _plain(value: Any) -> Any:
    """JSON has no infinity, so an error without bound is null."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _convert(given: dict[str, Any], verbose: bool) -> tuple[int, Any, str]:
    source, output = given.pop("source"), Path(given.pop("output"))
    with reading.blaming(source):
        done = driver.convert(source, output, Options.of(given))
    text, verification = summaries.conversion(done, verbose), done.verification
    if verification is None:
        return 0, done, text
    return _VERIFICATION_STATUS[verification.status], done, f"{text}\n{verification}"


def _legalize(given: dict[str, Any], verbose: bool) -> tuple[int, Any, str]:
    return _convert(given | {"pipeline": "none"}, verbose)


def _inspect(given: dict[str, Any], verbose: bool) -> tuple[int, Any, str]:
    from nnport.converter import api

    found = api.inspect(**given)
    return 0, found, summaries.inspection(found)


def _verify(given: dict[str, Any], verbose: bool) -> tuple[int, Any, str]:
    from nnport.converter import api

    verification = api.verify(**given)
    return _VERIFICATION_STATUS[verification.status], verification, str(verification)


def _list(given: dict[str, Any], verbose: bool) -> tuple[int, Any, str]:
    from nnport.converter.cli import listings

    return 0, *listings.LISTINGS[given["what"]]()


_COMMANDS = {
    "convert": _convert,
    "inspect": _inspect,
    "legalize": _legalize,
    "list": _list,
    "mo": _convert,
    "verify": _verify,
}

"""Model Optimizer's command line, translated to the options of `convert`."""

import re
from pathlib import Path
from typing import Any

from nnport.converter import api
from nnport.converter.conversion import reading
from nnport.converter.conversion.naming import Names, split_list
from nnport.errors import NnportError, UsageError
from nnport.ir import UGraph, dtypes

_FRONTENDS = {"onnx": "onnx", "tf": None, "tflite": "tflite"}
_INPUT = re.compile(r"(?P<name>.*?)\s*(?P<shape>\[[^\]]*\])?\s*(?P<type>\{\w+\})?\s*(?:->(?P<value>.*))?", re.DOTALL)


def translate(flags: dict[str, Any]) -> dict[str, Any]:
    if ("input_model" in flags) == ("saved_model_dir" in flags):
        raise UsageError("Give either --input_model or --saved_model_dir.")
    if flags.get("framework", "tf") not in _FRONTENDS:
        raise UsageError(f"nnport has no equivalent of --framework {flags['framework']}.")
    if "scale" in flags and "scale_values" in flags:
        raise UsageError("Give --scale or --scale_values, not both.")
    if "batch" in flags and "input_shape" in flags:
        raise UsageError("Give --batch or --input_shape, not both.")
    source = flags.get("input_model") or flags["saved_model_dir"]
    frontend = "graphdef" if flags.get("input_model_is_text") else _FRONTENDS[flags.get("framework", "tf")]
    name = flags.get("model_name") or ("saved_model" if "saved_model_dir" in flags else Path(source).stem)
    options = {
        "source": source,
        "frontend": frontend,
        "output": Path(flags.get("output_dir", "."), f"{name}.xml"),
        "batch": flags.get("batch"),
        "mean_values": flags.get("mean_values"),
        "scale_values": flags.get("scale_values"),
        "reverse_input_channels": flags.get("reverse_input_channels"),
        "quantize": "fp16" if _wants_fp16(flags) else None,
    }
    with reading.silence():
        graph = api.parse(source, frontend=frontend)
    with reading.blaming(source):
        options |= _ends(graph, flags)
        inputs = [text.split("[")[0].split("{")[0] for text in options["inputs"]] or _unfrozen(graph, options["freeze"])
        options["layout"] = _layouts(flags, inputs)
        if "scale" in flags:
            floats = [
                n for n in inputs if not dtypes.is_integer(Names(graph.tensors(), "tensor").find(n, "--scale").dtype)
            ]
            options["scale_values"] = dict.fromkeys(floats or inputs, flags["scale"])
    return options


def truth(text: str, flag: str) -> bool:
    if text.lower() not in ("true", "false", "t", "f", "yes", "no", "y", "n", "on", "off", "1", "0"):
        raise UsageError(f"{flag} takes True or False, not {text!r}.")
    return text.lower() in ("true", "t", "yes", "y", "on", "1")


def _wants_fp16(flags: dict[str, Any]) -> bool:
    data_type = flags.get("data_type", "FP32").upper()
    if data_type not in ("FP16", "HALF", "FP32", "FLOAT"):
        raise UsageError(f"--data_type takes FP16 or FP32, not {flags['data_type']!r}.")
    return truth(flags.get("compress_to_fp16", "false"), "--compress_to_fp16") or data_type in ("FP16", "HALF")


def _unfrozen(graph: UGraph, frozen: dict[str, str]) -> list[str]:
    return [tensor.name for tensor in graph.plain_inputs if tensor.name not in frozen]


def _ends(graph: UGraph, flags: dict[str, Any]) -> dict[str, Any]:
    ports = _Ports(graph)
    inputs: dict[str, list[str]] = {}  # Each one's shape and type, as text.
    freeze: dict[str, str] = {}
    for flag in ("input", "freeze_placeholder_with_value"):
        for item in split_list(flags.get(flag, "")):
            parts = _INPUT.fullmatch(item)
            assert parts
            if parts["value"] is not None:
                freeze[ports.tensor(parts["name"], f"--{flag}", port=0)] = parts["value"]
            elif flag == "input":
                inputs[ports.tensor(parts["name"], "--input", port=0)] = [_shape(parts["shape"]), parts["type"] or ""]
            else:
                raise UsageError(f"--{flag} takes name->value, not {item!r}.")
    if given := split_list(flags.get("input_shape", "")):
        inputs = inputs or {name: ["", ""] for name in _unfrozen(graph, freeze)}
        if len(given) != len(inputs) or any(shape for shape, _ in inputs.values()):
            raise UsageError(f"--input_shape needs one shape for each of {list(inputs)}, and none in --input.")
        inputs = {name: [_shape(shape), details[1]] for (name, details), shape in zip(inputs.items(), given)}
    return {
        "inputs": [name + "".join(details) for name, details in inputs.items()],
        "outputs": [ports.tensor(item, "--output") for item in split_list(flags.get("output", ""))],
        "freeze": freeze,
    }


def _shape(text: str | None) -> str:
    """A range such as 1..10 becomes a dynamic dimension."""
    return "" if text is None else "[" + re.sub(r"\d*\.\.\d*", "?", text.strip("[]()")) + "]"


class _Ports:
    """Model Optimizer's `node:1` is a node's output, and its `1:node` a node's input."""

    def __init__(self, graph: UGraph) -> None:
        self.names = Names(graph.tensors(), "node or tensor")
        self.nodes = {operation.name: operation for operation in graph.operations if operation.name}
        self.inputs = graph.inputs

    def tensor(self, text: str, flag: str, port: int | None = None) -> str:
        """A bare node stands for its first output, or with `port` for the input there."""
        before, after = re.fullmatch(r"(\d+):(.+)", text), re.fullmatch(r"(.+):(\d+)", text)
        named = self.names.get(text)
        if before and before[2] in self.nodes and not named:
            return self._input(before[2], int(before[1]), flag)
        if text in self.nodes and named not in self.inputs:
            node = self.nodes[text]
            varying = [t for t in node.reads() if t.constant is None and (t.producer is None or t.producer.inputs)]
            if port is None or not varying or "Placeholder" in node.op_type:
                return node.output.name
            if len(varying) > 1:
                raise NnportError(f"{flag}: {text!r} has several inputs. Say which, as in 0:{text}.")
            return self._input(text, node.inputs.index(varying[0]), flag)
        if after and after[1] in self.nodes and not named and int(after[2]) < len(self.nodes[after[1]].outputs):
            return self.nodes[after[1]].outputs[int(after[2])].name
        return self.names.find(text, flag).name

    def _input(self, node: str, index: int, flag: str) -> str:
        tensor = self.nodes[node].optional_input(index)
        if tensor is None:
            raise NnportError(f"{flag}: {node!r} has no input {index}.")
        return tensor.name


def _layouts(flags: dict[str, Any], inputs: list[str]) -> dict[str, str]:
    if "layout" in flags and ("source_layout" in flags or "target_layout" in flags):
        raise UsageError("Give --layout, or --source_layout and --target_layout, not both.")
    sources = _by_name(flags.get("layout") or flags.get("source_layout", ""), inputs)
    for name, target in _by_name(flags.get("target_layout", ""), inputs).items():
        if name not in sources:
            raise UsageError(f"--target_layout needs the --source_layout of {name!r}.")
        sources[name] += f"->{target}"
    return sources


def _by_name(text: str, inputs: list[str]) -> dict[str, str]:
    """Layouts without names go to the inputs in order."""
    items = [re.fullmatch(r"(?:(.*)\()?(.*?)\)?", item) for item in split_list(text)]
    if len(items) > len(inputs) and not all(item and item[1] for item in items):
        raise UsageError(f"There are more layouts in {text!r} than inputs. Write each as name(layout).")
    return {(item[1] or inputs[index]).removesuffix(":0"): item[2] for index, item in enumerate(items) if item}

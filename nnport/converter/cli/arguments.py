"""The commands and their options. This imports nothing heavy, so that `--help` is instant."""

import argparse
from collections.abc import Sequence
from typing import Any

from nnport import plugins
from nnport.backends.registry import TARGETS, target_options
from nnport.version import __version__

_EPILOG = """\
examples:
  nnport convert frozen.pb -o model.xml
  nnport convert model.tflite -o model.onnx --verify
  nnport inspect frozen.pb --ops

exit status: 0 done, 1 cannot be done, 2 wrong usage, 3 verification failed, 4 not proved"""
_SOURCE = "a .pt2, Hugging Face folder, .pb, .pbtxt, SavedModel, .keras, .h5, .tflite, .onnx, .xml, .pkl or .txt"


def parser(argv: Sequence[str] | None) -> argparse.ArgumentParser:
    """The plugins that the arguments name are loaded first, as their targets may have options."""
    early = argparse.ArgumentParser(prog="nnport", add_help=False, allow_abbrev=False)
    early.add_argument("--plugin", action="append", default=[])
    plugins.load_installed()
    for plugin in early.parse_known_args(argv)[0].plugin:
        plugins.load(plugin)
    top = argparse.ArgumentParser(
        prog="nnport",
        description="Convert PyTorch, TensorFlow, TFLite, ONNX and OpenVINO models to ONNX, OpenVINO IR, TFLite and C.",
        epilog=_EPILOG,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    top.add_argument("--version", action="version", version=f"nnport {__version__}")
    commands = top.add_subparsers(dest="command", required=True, title="commands", metavar="COMMAND")

    def command(name: str, operands: str, summary: str) -> argparse.ArgumentParser:
        usage, description = f"nnport {name} {operands} [options]", summary.capitalize() + "."
        return commands.add_parser(name, help=summary, usage=usage, description=description, allow_abbrev=False)

    convert = command("convert", "SOURCE -o FILE", "convert a model")
    legalize = command("legalize", "SOURCE -o FILE", "parse and legalize a model, with no transforms")
    inspect = command("inspect", "SOURCE", "show a model's inputs, outputs, operators, sizes and what is unsupported")
    verify = command("verify", "SOURCE CONVERTED", "compare a model and its conversion, each in its own runtime")
    listing = command("list", "WHAT", "list the frontends, backends, transforms, workarounds or operators")
    mo = command("mo", "--input_model FILE", "convert with Model Optimizer's own flags")

    for each in (convert, legalize, inspect, verify):
        each.add_argument("source", help=_SOURCE)
    verify.add_argument("converted", help="the converted file, from nnport or from another tool")
    inspect.add_argument("--ops", action="store_true", help="list every operation and its tensors")
    listing.add_argument("what", choices=["frontends", "backends", "transforms", "workarounds", "ops"])
    formats = ", ".join(f"{target.suffixes[0]} ({target.name})" for target in TARGETS.values() if target.suffixes)
    for each in (convert, legalize):
        each.add_argument("-o", "--output", required=True, metavar="FILE", help=f"the file to write: {formats}")
    for add, users in (
        (_reading, (convert, legalize, inspect, verify)),
        (_editing, (convert, verify)),
        (_transforming, (convert, inspect)),
        (_quantizing, (convert,)),
        (_writing, (convert, legalize)),
    ):
        for each in users:
            add(each)
    _checking(convert, verify, inspect)
    _model_optimizer(mo)
    for each in commands.choices.values():
        _general(each)
    return top


def _group(command: argparse.ArgumentParser, title: str) -> Any:
    """A function that adds an option: a flag without `metavar`, and one that can be repeated with `many`."""
    group = command.add_argument_group(title)

    def add(flags: str, help: str, metavar: str | None = None, many: bool = False, **more: Any) -> None:
        if metavar is None:
            group.add_argument(*flags.split(), help=help, action="store_true", default=None)
        else:
            group.add_argument(*flags.split(), help=help, action="append" if many else "store", metavar=metavar, **more)

    return add


def _reading(command: argparse.ArgumentParser) -> None:
    add = _group(command, "choosing and cutting")
    add("--inputs", "choose and order inputs, as 'x[1,?,?,3]{u8},len'; an inner tensor cuts there", "LIST", True)
    add("--outputs --output-nodes", "choose and order outputs; inner tensors too", "LIST", True)
    add("--freeze", "replace an input with a constant, as is_training=false or token_type_ids=0", "NAME=VALUE", True)
    add("--freeze-defaults", "replace each optional input with its default")
    add("--signature", "the entry point of a SavedModel or a TFLite file", "NAME")
    add("--from", "the source's format, where its suffix and content do not say", "FRONTEND", dest="frontend")


def _editing(command: argparse.ArgumentParser) -> None:
    add = _group(command, "editing")
    add("--batch", "set the batch size, or with a name such as N make it dynamic", "SIZE")
    add("--layout", "declare or change a layout, as 'x(nhwc)' or 'x(nhwc->nchw)'", "LIST", True)
    add("--inputs-as-nchw", "make these channels-last inputs channels-first", "LIST", True)
    add("--outputs-as-nchw", "make these channels-last outputs channels-first", "LIST", True)
    add("--inputs-as-nhwc", "make these channels-first inputs channels-last", "LIST", True)
    add("--outputs-as-nhwc", "make these channels-first outputs channels-last", "LIST", True)
    add("--reverse-input-channels", "swap RGB and BGR: the model sees (reverse(x) - mean) / scale")
    add("--mean-values", "as 127.5, '[124,116,104]' or 'x[124,116,104]', in the model's channel order", "LIST", True)
    add("--scale-values", "what to divide by, written as the means are", "LIST", True)
    add("--rename-inputs", "a new name for each input in order, or old=new", "LIST", True)
    add("--rename-outputs", "a new name for each output in order, or old=new", "LIST", True)
    add("--dequantize", "turn a quantized model into a float one")


def _transforming(command: argparse.ArgumentParser) -> None:
    add = _group(command, "transforming")
    add("--pipeline", "default, micro (less memory; the default for C), npu (for accelerators) or none", "NAME")
    add("--transforms", "a list of your own, as 'default,name(key=1)'; see `nnport list transforms`", "LIST", True)
    add("--skip", "leave a transform or a workaround out", "NAME", True)


def _quantizing(command: argparse.ArgumentParser) -> None:
    add = _group(command, "quantizing")
    add("--quantize", "int8 (needs --calibration), dynamic-int8, weights-int8, int4 or fp16", "MODE")
    add("--calibration", "samples of real inputs: an .npy or .npz file, or a folder of those or of images", "DATA")
    add("--max-error", "keep layers in float until the outputs' relative error is within this", "E", type=float)
    add("--all-layers", "keep no layer in float, however large the error")
    add("--io-type", "int8, uint8 or float32: the type of a quantized model's inputs and outputs", "TYPE")


def _writing(command: argparse.ArgumentParser) -> None:
    pending = target_options()  # Targets may share one.
    for target in TARGETS.values():
        add = _group(command, f"{target.name} output")
        for name, help, kind in (each for each in target.options if pending.pop(each.name, None)):
            metavar = None if kind is bool else name.upper()
            add(f"--{name.replace('_', '-')}", help.replace("%", "%%"), metavar, type=kind)


def _checking(
    convert: argparse.ArgumentParser, verify: argparse.ArgumentParser, inspect: argparse.ArgumentParser
) -> None:
    for command in (convert, verify, inspect):
        add = _group(command, "checking")
        if command is convert:
            add("--verify", "compare the result with the source, each in its own runtime")
        if command is not inspect:
            add("--data", "verify on these inputs: an .npy or .npz file, or a folder of those or of images", "DATA")
            add("--pixel-range", "what float inputs take for an image's black and white, as 0,1", "BLACK,WHITE")
        add("--report", "write a self-contained HTML page", "FILE.html")


def _general(command: argparse.ArgumentParser) -> None:
    add = _group(command, "general")
    add("--plugin", "load extensions from a Python file or module", "FILE_OR_MODULE", True)
    add("--json", "print the result as JSON")
    add("-v --verbose", "say more: which transforms and workarounds were applied, and how often")
    add("-q --quiet", "say only what went wrong")


def _model_optimizer(command: argparse.ArgumentParser) -> None:
    add = _group(command, "Model Optimizer's flags")
    optional_truth = {"nargs": "?", "const": "True"}
    add("--input_model -w -m", "the model's file", "FILE")
    add("--saved_model_dir", "a SavedModel's folder", "FOLDER")
    add("--input_model_is_text", "the file is a GraphDef in text form")
    add("--input", "inputs, as 'a[1 3]{i32}->[1 2 3],0:node,node:0'", "LIST")
    add("--input_shape", "a shape for each input, as '[1,224,224,3],[2]'", "LIST")
    add("--output", "outputs, as 'node,node:1,0:node'", "LIST")
    add("--batch -b", "the batch size", "SIZE")
    add("--mean_values -ms", "as '[1,2,3]' or 'data[1,2,3],info[4,5,6]'", "LIST")
    add("--scale_values", "written as the means are", "LIST")
    add("--scale -s", "one number to divide every input by", "NUMBER")
    add("--reverse_input_channels", "swap RGB and BGR")
    add("--layout", "as nhwc, nhwc->nchw or 'a(nhwc->nchw),b(nc)'", "LIST")
    add("--source_layout", "the layouts that the model has", "LIST")
    add("--target_layout", "the layouts that it is to have", "LIST")
    add("--freeze_placeholder_with_value", "as 'is_training->False'", "LIST")
    add("--output_dir -o", "where the .xml and .bin go; the default is the current folder", "FOLDER")
    add("--model_name -n", "their name; the default is the source's", "NAME")
    add("--compress_to_fp16", "store the weights as float16; off unless given", "TRUE|FALSE", **optional_truth)
    add("--data_type", "FP16 or FP32", "TYPE")
    add("--framework", "tf, tflite or onnx", "NAME")
    add("--silent", "say only what went wrong", "TRUE|FALSE", **optional_truth)

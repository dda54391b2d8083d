"""The place of the transform `quantize` in a pipeline, and whether the options suit it."""

import os
from pathlib import Path

from nnport.backends.registry import REFERENCE_RUNTIME
from nnport.converter.conversion import naming
from nnport.converter.conversion.options import Options
from nnport.errors import NnportError, UsageError
from nnport.transforms.pipeline import TransformerPipeline
from nnport.transforms.quantize import Quantize


def step_of(pipeline: TransformerPipeline) -> Quantize | None:
    return next((step for step in pipeline.steps if isinstance(step, Quantize)), None)


def place(pipeline: TransformerPipeline, options: Options) -> None:
    """Put --quantize into a pipeline: where that says `quantize`, or else before `fuse_conv_pool`, or else last."""
    if options.quantize is None:
        return
    if "quantize" in naming.split_all(options.skip):
        raise UsageError("Give --quantize or --skip quantize, not both.")
    if (step := step_of(pipeline)) is None:
        names = [each.name for each in pipeline.steps]
        position = [*names, "fuse_conv_pool"].index("fuse_conv_pool")
        pipeline.steps[position:position] = TransformerPipeline([f"quantize(mode={options.quantize!r})"]).steps
    elif step.is_mode_given and step.mode != options.quantize:
        raise UsageError(f"--quantize says {options.quantize}, but --transforms says {step.mode}.")
    else:
        step.mode = options.quantize


def check(pipeline: TransformerPipeline, options: Options) -> None:
    """Refuse options that contradict each other."""
    step, data = step_of(pipeline), options.calibration
    if sum(isinstance(each, Quantize) for each in pipeline.steps) > 1:
        raise UsageError("--transforms names quantize twice, but a model is quantized only once.")
    given = {"calibration": data is not None, "max-error": options.max_error, "all-layers": options.all_layers}
    if step is None and (flag := next(filter(given.get, given), None)):
        raise UsageError(f"--{flag} is for --quantize, which is not set.")
    if options.pixel_range is not None and data is None and options.data is None:
        raise UsageError("--pixel-range is for the images of --calibration or --data, and neither is set.")
    if step and data is None and step.mode == "int8":
        raise UsageError(
            "int8 needs samples of real inputs: give --calibration DATA. "
            "The modes dynamic-int8, weights-int8, int4 and fp16 need none."
        )
    if step and step.mode != "int8" and options.io_type in ("int8", "uint8"):
        raise UsageError(
            f"--io-type {options.io_type} needs --quantize int8: {step.mode} leaves the activations float."
        )
    if data is None and options.max_error is not None:
        raise UsageError("--max-error needs samples of real inputs to measure on: give --calibration DATA.")
    if isinstance(data, str | os.PathLike) and not Path(data).exists():
        raise NnportError(f"The data {data} does not exist.")
    if step:  # It measures the error there.
        REFERENCE_RUNTIME.require("Quantizing")
    if step and step.mode == "int4" and REFERENCE_RUNTIME.release() < [1, 23]:  # For its layers of 8 bits.
        raise NnportError("--quantize int4 needs onnxruntime 1.23 or later. Run: pip install --upgrade onnxruntime")

"""A model of transformers as a module with the usual ports. Only transformers' code runs, and nothing is fetched."""

import contextlib
import inspect
import io
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from nnport.errors import NnportError

_BATCH, _LENGTH, _PAST, TOTAL = "batch_size", "sequence_length", "past_sequence_length", "total_sequence_length"
_EXAMPLE_SIZES = {_BATCH: 2, _LENGTH: 3, _PAST: 5, TOTAL: 8}  # All different, and none that torch would fix.
_USUAL_IMAGE_SIZE = 224
_RECURRENT_LAYERS = frozenset({"conv", "hybrid", "linear_attention", "mamba"})
_EXPORT_IT = "Export it with torch.export, and convert the .pt2 file."

Dims = tuple[int | str, ...]


class Task(torch.nn.Module):  # type: ignore[misc]
    """Takes a dict of tensors, and gives one."""

    def __init__(self, model: Any, shapes: Mapping[str, Dims], fixed: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        self.model, self.shapes, self.fixed = model, shapes, fixed or {}

    def forward(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        results = self.model(**inputs, **self.fixed)
        return {name: value for name, value in results.items() if isinstance(value, torch.Tensor)}

    def examples(self) -> dict[str, Any]:
        def example(name: str, dims: Dims) -> Any:
            dtype = torch.int64 if name.endswith(("_ids", "_mask")) else torch.float32
            return torch.ones([_EXAMPLE_SIZES.get(dim, dim) for dim in dims], dtype=dtype)  # type: ignore[arg-type]

        return {name: example(name, dims) for name, dims in self.shapes.items()}

    def dynamic_shapes(self) -> dict[str, list[Any]]:
        dynamic, static = torch.export.Dim.DYNAMIC, torch.export.Dim.STATIC
        return {
            name: [dynamic if isinstance(dim, str) else static for dim in dims] for name, dims in self.shapes.items()
        }


class _Decoder(Task):
    """The cache keeps every position, also for a layer that looks only at a window of them."""

    def forward(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        cache = transformers.DynamicCache()
        past = [value for name, value in inputs.items() if name.startswith("past_key_values.")]
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2])):
            cache.update(key, value, layer)
        others = {name: value for name, value in inputs.items() if not name.startswith("past_key_values.")}
        results = {"logits": self.model(**others, **{_cache_parameter(self.model): cache}, use_cache=True).logits}
        for layer, entry in enumerate(cache.layers):
            results |= {f"present.{layer}.key": entry.keys, f"present.{layer}.value": entry.values}
        return results


def _cache_parameter(model: Any) -> str:
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"


@contextlib.contextmanager
def offline() -> Iterator[None]:
    """A configuration can name other repositories, such as a backbone's.

    Progress bars and advice are left out too, and so is the graph that a failed export prints.
    """
    was_offline, disabled = huggingface_hub.constants.HF_HUB_OFFLINE, logging.root.manager.disable
    had_bars = transformers.logging.is_progress_bar_enabled()
    huggingface_hub.constants.HF_HUB_OFFLINE = True
    logging.disable(logging.WARNING)
    transformers.logging.disable_progress_bar()
    try:
        with contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        huggingface_hub.constants.HF_HUB_OFFLINE = was_offline
        logging.disable(disabled)
        if had_bars:
            transformers.logging.enable_progress_bar()


def load(folder: Path, settings: Mapping[str, Any]) -> Task:
    """`settings` are those of config.json."""
    if settings["model_type"] not in transformers.CONFIG_MAPPING:
        raise NnportError(
            f"transformers {transformers.__version__} has no model of the type {settings['model_type']!r}, "
            "and nnport never runs a model's own code.",
            f"Upgrade transformers, or if you trust that code: {_EXPORT_IT}",
        )
    try:
        return _task(_model(folder, settings), folder).eval()  # type: ignore[no-any-return]
    except NnportError:
        raise
    except Exception as failure:  # transformers raises every kind.
        reason = " ".join(str(failure).split())[:400]
        raise NnportError(f"transformers cannot load and run this model: {reason}", _EXPORT_IT) from failure


def _model(folder: Path, settings: Mapping[str, Any]) -> Any:
    name = next(iter(settings.get("architectures") or ()), None)
    kind: Any = transformers.AutoModel if name is None else getattr(transformers, name, None)
    if name is not None and not (isinstance(kind, type) and issubclass(kind, transformers.PreTrainedModel)):
        raise NnportError(f"transformers has no class {name!r}, and nnport never runs a model's own code.", _EXPORT_IT)
    # Left to the configuration, these could name a kernel to download.
    attention = "sdpa" if getattr(kind, "_supports_sdpa", False) else "eager"
    model, loading = kind.from_pretrained(
        folder,
        dtype=torch.float32,
        attn_implementation=attention,
        experts_implementation="grouped_mm" if _has_experts(kind) else "eager",
        use_safetensors=True,
        local_files_only=True,
        trust_remote_code=False,
        output_loading_info=True,
    )
    missing = sorted(loading["missing_keys"])
    if missing and all(key.startswith("pooler.") for key in missing):  # Many encoders are saved without theirs.
        model.pooler = None
    elif missing := [key for key in missing if not key.endswith("mask_token")]:
        raise NnportError(
            f"the folder lacks {len(missing)} of the weights of a {type(model).__name__}, such as {missing[0]!r}."
        )
    return model


def _has_experts(kind: Any) -> bool:
    """Their plain form loops over the experts that the data chose, which cannot be exported."""
    return hasattr(kind, "_can_set_experts_implementation") and kind._can_set_experts_implementation()


def _task(model: Any, folder: Path) -> Task:
    takes, config = inspect.signature(model.forward).parameters, model.config
    if config.is_encoder_decoder and "decoder_input_ids" in takes:
        raise NnportError(
            f"a {type(model).__name__} is an encoder and a decoder, which are two models to convert.", _EXPORT_IT
        )
    fixed = {"return_dict": True} | ({"use_cache": False} if "use_cache" in takes else {})
    if model.main_input_name == "pixel_values":
        return Task(
            model, {"pixel_values": (_BATCH, getattr(config, "num_channels", 3), *_image_size(config, folder))}, fixed
        )
    if model.main_input_name != "input_ids" or "pixel_values" in takes:
        raise NnportError(f"a {type(model).__name__} is no text encoder, image model or language model.", _EXPORT_IT)
    tokens: dict[str, Dims] = {"input_ids": (_BATCH, _LENGTH)}
    if model.can_generate():
        return _decoder(model, tokens, "position_ids" in takes)
    has_types = "token_type_ids" in takes and getattr(config, "type_vocab_size", 0) > 1
    names = ["attention_mask"] * ("attention_mask" in takes) + ["token_type_ids"] * has_types
    return Task(model, tokens | dict.fromkeys(names, (_BATCH, _LENGTH)), fixed)


def _decoder(model: Any, tokens: dict[str, Dims], has_positions: bool) -> Task:
    """A first call tells the shape of each layer's cache."""
    first, present = _Decoder(model.eval(), tokens), {}
    has_cache = _cache_parameter(model) in inspect.signature(model.forward).parameters
    if has_cache and not _RECURRENT_LAYERS.intersection(getattr(model.config, "layer_types", None) or ()):
        with torch.no_grad():
            present = {name: value for name, value in first(first.examples()).items() if name != "logits"}
    if not present or any(value is None or value.shape[-2] != _EXAMPLE_SIZES[_LENGTH] for value in present.values()):
        raise NnportError(f"a {type(model).__name__} keeps another state than its keys and values.", _EXPORT_IT)
    shapes = (
        tokens | {"attention_mask": (_BATCH, TOTAL)} | ({"position_ids": (_BATCH, _LENGTH)} if has_positions else {})
    )
    for name, value in present.items():
        shapes[name.replace("present", "past_key_values")] = (_BATCH, value.shape[1], _PAST, value.shape[3])
    return _Decoder(model, shapes)


def _image_size(config: Any, folder: Path) -> tuple[int, int]:
    """What the model's preprocessor gives, or else what the model was made for."""
    path = folder / "preprocessor_config.json"
    settings = json.loads(path.read_bytes()) if path.is_file() else {}
    cropped = settings.get("crop_size") if settings.get("do_center_crop", True) else None
    for size in (cropped, settings.get("size"), getattr(config, "image_size", None)):
        match size:
            case {"height": int(height), "width": int(width)} | [int(height), int(width)]:
                return height, width
            case {"shortest_edge": int(side)} | int(side):
                return side, side
    return _USUAL_IMAGE_SIZE, _USUAL_IMAGE_SIZE

import json
import re

import numpy as np
import pytest
import tokenizers
import torch
import transformers

import nnport
from tests.commands import ROOT, python
from tests.harness import assert_close, floats, ints, load

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 24}
SMALL |= {"initializer_range": 0.3}


def stored(kind, config, folder, **options):
    torch.manual_seed(0)
    model = kind(config, **options).eval().requires_grad_(False)
    model.save_pretrained(folder)
    return model


def tokens(*shape):
    return ints(*shape, low=3, high=49, dtype=np.int64)


def as_tensors(feed):
    return {name: torch.tensor(value) for name, value in feed.items()}


def test_a_text_encoder(tmp_path):
    config = transformers.BertConfig(vocab_size=50, **SMALL)
    model = stored(transformers.BertModel, config, tmp_path / "bert", add_pooling_layer=False)
    done = nnport.convert(tmp_path / "bert", tmp_path / "m.onnx", verify=True)
    assert done.verification and done.verification.source_runtime == "transformers"
    assert [(each.name, each.shape) for each in done.outputs] == [
        ("last_hidden_state", ["batch_size", "sequence_length", 16])
    ]
    feed = {
        "input_ids": tokens(3, 7),
        "attention_mask": np.tril(np.ones((3, 7), np.int64), 3),
        "token_type_ids": tokens(3, 7) % 2,
    }
    assert_close(load(tmp_path / "m.onnx")(feed), [model(**as_tensors(feed))[0].numpy()])


def test_an_image_model_takes_what_its_preprocessor_gives(tmp_path):
    config = transformers.ConvNextConfig(num_stages=1, hidden_sizes=[8], depths=[1], initializer_range=0.3)
    model = stored(transformers.ConvNextForImageClassification, config, tmp_path / "net")
    (tmp_path / "net/preprocessor_config.json").write_text('{"size": {"height": 16, "width": 24}}')
    done = nnport.convert(tmp_path / "net", tmp_path / "m.tflite")
    assert [(each.name, each.shape) for each in done.inputs] == [("pixel_values", ["batch_size", 3, 16, 24])]
    x = floats(3, 3, 16, 24)
    assert_close(load(tmp_path / "m.tflite")({"pixel_values": x}), [model(torch.tensor(x)).logits.numpy()])


def test_a_language_model_continues_from_its_cache(tmp_path, caplog):
    config = transformers.MistralConfig(vocab_size=50, num_key_value_heads=1, sliding_window=4, **SMALL)
    model, ids = stored(transformers.MistralForCausalLM, config, tmp_path / "lm"), tokens(2, 9)
    want = model(torch.tensor(ids)).logits.numpy()
    for suffix in (".onnx", ".xml"):
        done = nnport.convert(tmp_path / "lm", tmp_path / f"m{suffix}")
        assert [each.name for each in done.outputs] == ["logits", "present.0.key", "present.0.value"]
        run, past = load(tmp_path / f"m{suffix}"), [np.zeros((2, 1, 0, 8), np.float32)] * 2
        for start, end in ((0, 1), (1, 7), (7, 8), (8, 9)):
            feed = {"input_ids": ids[:, start:end].copy(), "attention_mask": np.ones((2, end), np.int64)}
            feed |= {"position_ids": np.tile(np.arange(start, end), (2, 1))}
            logits, *past = run(feed | dict(zip(["past_key_values.0.key", "past_key_values.0.value"], past)))
            assert_close(logits, want[:, start:end])
    assert "exported for" not in caplog.text


def test_the_manuals_way_to_generated_text(tmp_path):
    words = ["?", "The", "capital", "of", "France", "is", *map(str, range(44))]
    config = transformers.LlamaConfig(vocab_size=50, **SMALL | {"hidden_size": 32, "initializer_range": 0.05})
    stored(transformers.LlamaForCausalLM, config, tmp_path / "smollm2")
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: at for at, word in enumerate(words)}, "?"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer.save(str(tmp_path / "smollm2/tokenizer.json"))
    (tmp_path / "sample.txt").write_text(" ".join(words[at] for at in tokens(600)))
    page = (ROOT / "docs/language-models.md").read_text(encoding="utf-8")
    program = [
        "import sys; sys.modules['openvino_telemetry'] = None",
        *re.findall(r"^```py\n(.*?)^```", page, re.M | re.S),
    ]
    run = python("-c", "\n".join(program), cwd=tmp_path)
    assert run.status == 0, run.err
    texts = [line.split() for line in run.out.splitlines()]
    assert [(text[:5], len(text)) for text in texts] == [(words[1:6], 35)] * 2
    assert texts[0][5] == texts[1][5]


def test_a_language_model_with_a_recurrent_state_is_refused(tmp_path):
    stored(transformers.MambaForCausalLM, transformers.MambaConfig(vocab_size=50, **SMALL), tmp_path / "lm")
    with pytest.raises(nnport.NnportError, match="another state than its keys and values"):
        nnport.convert(tmp_path / "lm", tmp_path / "m.onnx")


def with_settings(**settings):
    def change(folder):
        path = folder / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | settings))

    return change


def with_an_index_of_pickles(folder):
    (folder / "model.safetensors").rename(folder / "shard.bin")
    (folder / "model.safetensors.index.json").write_text('{"weight_map": {"a": "shard.bin"}}')


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "is a pickle"),
        (with_an_index_of_pickles, "'shard.bin', which is no safetensors file"),
        (with_settings(transformers_weights="../other.safetensors"), "no safetensors file of this folder"),
        (with_settings(model_type="own", auto_map={"AutoConfig": "own.Config"}), "never runs a model's own code"),
        (with_settings(architectures=["Own"], auto_map={"AutoModel": "own.Own"}), "never runs a model's own code"),
        (with_settings(architectures=["BertForSequenceClassification"]), "lacks 2 of the weights"),
        (with_settings(quantization_config={"quant_method": "gptq"}), "packed"),
        (lambda folder: (folder / "adapter_config.json").write_text("{}"), "adapter"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"1234"), "cannot load"),
    ],
)
def test_a_folder_that_is_not_safe_or_not_whole_is_refused(change, reason, tmp_path):
    stored(transformers.BertModel, transformers.BertConfig(vocab_size=50, **SMALL), folder := tmp_path / "bert")
    (folder / "own.py").write_text(f"open({str(tmp_path / 'made')!r}, 'w')")
    change(folder)
    with pytest.raises(nnport.NnportError, match=reason):
        nnport.convert(folder, tmp_path / "m.onnx")
    assert not (tmp_path / "made").exists()

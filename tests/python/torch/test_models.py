"""Whole models under torch.compile, with random weights."""

import pytest
import torch
import transformers
from torch import nn
from torch.testing import assert_close

pytestmark = pytest.mark.usefixtures("no_grad")
CLOSE = {"rtol": 1e-4, "atol": 1e-4}


def compiled(model, **options):
    return torch.compile(model, backend="pliant", dynamic=True, options=options)


def bert():
    config = transformers.BertConfig(
        vocab_size=100,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=64,
    )
    return transformers.BertModel(config).eval()


def tokens(batch, length):
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length // 2 :] = 0
    return {"input_ids": torch.randint(100, (batch, length)), "attention_mask": mask}


@pytest.mark.parametrize("freezing", [False, True])
def test_bert_runs_at_50_lengths_on_one_compile(watch, capfd, freezing):
    model = bert()
    fast = compiled(model, freezing=freezing)
    for length in range(5, 55):
        inputs = tokens(2 + length % 4, length)
        assert_close(dict(fast(**inputs)), dict(model(**inputs)), **CLOSE)
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 50, [])
    assert capfd.readouterr() == ("", "")


def test_bert_without_no_grad_runs_in_pliant_and_has_gradients(watch):
    model = bert()
    fast = compiled(model)
    with torch.enable_grad():
        for length in (7, 12):
            ids = torch.randint(100, (1, length))
            actual, expected = fast(ids).pooler_output, model(ids).pooler_output
            assert_close(actual, expected, **CLOSE)
        assert_close(
            torch.autograd.grad(actual.sum(), list(model.parameters())),
            torch.autograd.grad(expected.sum(), list(model.parameters())),
            **CLOSE,
        )
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


def test_gpt2_generates_the_same_tokens(watch):
    config = transformers.GPT2Config(
        vocab_size=100, n_embd=32, n_layer=2, n_head=2, bos_token_id=1, eos_token_id=None
    )
    model = transformers.GPT2LMHeadModel(config).eval()
    inputs = tokens(3, 6)
    inputs["attention_mask"] = inputs["attention_mask"].flip(1)  # A query there sees no key.
    settings = {"max_new_tokens": 8, "output_logits": True, "return_dict_in_generate": True}
    expected = model.generate(**inputs, **settings, pad_token_id=0)
    model.forward = compiled(model.forward)
    actual = model.generate(**inputs, **settings, pad_token_id=0)
    assert_close(actual.sequences, expected.sequences)
    assert_close(actual.logits, expected.logits, **CLOSE)
    assert (watch.warnings, watch.compilations, watch.runs) == ([], 2, 8)


def test_llama_with_grouped_queries(watch):
    config = transformers.LlamaConfig(
        vocab_size=100,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=1,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    model = transformers.LlamaForCausalLM(config).eval()
    fast = compiled(model)
    for length in (5, 9):
        ids = torch.randint(100, (2, length))
        assert_close(fast(ids).logits, model(ids).logits, **CLOSE)
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_resnet(watch, layout):
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1])
    model = transformers.ResNetForImageClassification(config).eval().to(memory_format=layout)
    fast = compiled(model)
    for shape in [(2, 3, 40, 52), (4, 3, 64, 33)]:
        pixels = torch.randn(shape).to(memory_format=layout)
        assert_close(fast(pixels).logits, model(pixels).logits, **CLOSE)
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


@pytest.mark.parametrize(
    "settings",
    [{}, {"batch_first": True}, {"batch_first": True, "norm_first": True, "activation": "gelu"}],
)
def test_transformer_encoder(watch, settings):
    layer = nn.TransformerEncoderLayer(16, 2, 32, **settings)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval()
    fast = compiled(model)
    for batch, length in [(3, 5), (4, 9)]:
        x = torch.randn((batch, length, 16) if settings else (length, batch, 16))
        padding = torch.arange(length) >= torch.randint(2, length, (batch, 1))
        assert_close(
            fast(x, src_key_padding_mask=padding), model(x, src_key_padding_mask=padding), **CLOSE
        )
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


def test_a_block_that_works_in_place_as_torchvisions_do(watch):
    class Block(nn.Sequential):
        def forward(self, x):
            out = super().forward(x)
            out += x
            return torch.flatten(nn.functional.adaptive_avg_pool2d(out.relu_(), (1, 1)), 1)

    layers = nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(True), nn.MaxPool2d(3, 1, 1)
    model = Block(*layers).eval()
    fast = compiled(model)
    for x in (torch.randn(2, 4, 9, 7), torch.randn(3, 4, 5, 8)):
        assert_close(fast(x), model(x), **CLOSE)
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])


def test_weight_norm(watch):
    model = nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 6, 3), dim=2)
    x = torch.randn(2, 4, 9)
    assert_close(compiled(model)(x), model(x), **CLOSE)
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 1, [])


def test_multi_head_attention(watch):
    model = nn.MultiheadAttention(16, 2, batch_first=True).eval()
    fast = compiled(model)
    for length in (5, 9):
        x, mask = torch.randn(3, length, 16), torch.ones(length, length, dtype=torch.bool).triu(1)
        assert_close(fast(x, x, x, attn_mask=mask), model(x, x, x, attn_mask=mask), **CLOSE)
    assert (watch.compilations, watch.runs, watch.warnings) == (1, 2, [])

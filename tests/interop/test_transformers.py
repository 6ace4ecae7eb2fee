"""The back end for transformers, against its eager attention on one text at a time."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
from transformers import masking_utils  # noqa: E402

import serrate.transformers  # noqa: E402

from .test_torch import where  # noqa: E402, F401

# ruff: noqa: F811

SIZES = {
    "vocab_size": 50,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": None,
    "initializer_range": 0.2,
}
GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
ENCODERS = {
    "bert": {},
    "distilbert": {"hidden_dim": 48},
    "modernbert": {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
}
DECODERS = {
    "llama": GROUPED,
    "mistral": {**GROUPED, "sliding_window": 4},
    "gemma2": {**GROUPED, "sliding_window": 4, "attn_logit_softcapping": 0.5},
    "gpt_oss": {**GROUPED, "sliding_window": 4, "num_local_experts": 2, "num_experts_per_tok": 1},
}
MODELS = ENCODERS | DECODERS
TEXTS = [[5, 9, 3, 7, 4, 11, 2, 30, 8], [8], [6], [21, 13, 40, 17, 6]]


@pytest.fixture(autouse=True)
def _registered():
    serrate.transformers.register()


def close(got, want):
    torch.testing.assert_close(got, want, atol=1e-4, rtol=1e-4)


def twins(name, where, **options):
    """One model with eager attention and one with serrate's, with the same weights."""
    config = transformers.AutoConfig.for_model(name, **SIZES | MODELS[name] | options)
    auto = transformers.AutoModelForCausalLM if name in DECODERS else transformers.AutoModel
    models = []
    for each in ("eager", "serrate"):
        torch.manual_seed(0)
        model = auto.from_config(copy.deepcopy(config), attn_implementation=each)
        models.append(model.to(where).eval())
    return models


def one_by_one(model, where):
    return torch.cat([model(torch.tensor([text], device=where))[0][0] for text in TEXTS])


def padded(side, where):
    rows = [torch.tensor(text, device=where) for text in TEXTS]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side=side)
    mask = (ids > 0).long()
    return {"input_ids": ids, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1) * mask}


def flattened(where, **options):
    batch = transformers.DataCollatorWithFlattening(**options)([{"input_ids": t} for t in TEXTS])
    del batch["labels"]
    return {name: x.to(where) if torch.is_tensor(x) else x for name, x in batch.items()}


def tokens(model, batch):
    return model(**batch)[0][batch["input_ids"] > 0]


def gradients(model, out):
    model.zero_grad()
    out.sin().mean().backward()
    return {name: x.grad for name, x in model.named_parameters() if x.grad is not None}


@pytest.mark.parametrize("name", MODELS)
def test_a_batch_equals_its_texts_one_by_one(name, where):
    eager, model = twins(name, where)
    want = one_by_one(eager, where)
    want_gradients = gradients(eager, want)
    batches = [padded("left", where), padded("right", where), flattened(where)]
    batches += [flattened(where, return_flash_attn_kwargs=True)]
    batches += [flattened(where) | {"use_cache": False}]
    for batch in batches:
        got = tokens(model, batch)
        close(got, want)
        close(gradients(model, got), want_gradients)
    close(one_by_one(model, where), want)


@pytest.mark.parametrize("name", ["bert", "modernbert", "gemma2", "gpt_oss"])
def test_a_mask_may_have_holes_and_empty_rows(name, where):
    eager, model = twins(name, where)
    ids = torch.tensor([[5, 0, 3, 7, 0, 0, 2, 9], [0, 0, 4, 0, 6, 1, 0, 0], [0] * 8], device=where)
    batch = {"input_ids": ids, "attention_mask": ids > 0}
    got, want = tokens(model, batch), tokens(eager, batch)
    close(got, want)
    close(gradients(model, got), gradients(eager, want))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize(("name", "chunk"), [("llama", None), ("mistral", 3), ("gpt_oss", 2)])
def test_generation_gives_the_same_logits(name, chunk, cache, where):
    batch = padded("left", where)
    del batch["position_ids"]
    options = {"max_new_tokens": 4, "output_logits": True, "return_dict_in_generate": True}
    options |= {"cache_implementation": cache, "prefill_chunk_size": chunk, "disable_compile": True}
    want, got = (each.generate(**batch, **options).logits for each in twins(name, where))
    close(got, want)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_padded_batch_may_come_in_parts(side, where):
    eager, model = twins("mistral", where)
    ids, mask, positions = padded(side, where).values()
    cache = transformers.DynamicCache(config=model.config)
    parts = [
        model(ids[:, i : i + 3], mask[:, : i + 3], positions[:, i : i + 3], cache).logits
        for i in (0, 3, 6)
    ]
    close(torch.cat(parts, 1)[ids > 0], one_by_one(eager, where))


def test_a_flattened_batch_may_fill_a_static_cache(where):
    eager, model = twins("llama", where)
    cache = transformers.StaticCache(model.config, max_cache_len=20)
    batch = flattened(where)
    with torch.no_grad():
        got = model(batch["input_ids"], None, batch["position_ids"], cache).logits[0]
        close(got, one_by_one(eager, where))


@pytest.mark.parametrize("keys", [9, 4])
def test_cross_attention_takes_its_mask_for_the_keys_alone(keys, where):
    eager, model = twins("bert", where, is_decoder=True, add_cross_attention=True)
    batch = padded("right", where)
    batch["encoder_hidden_states"] = torch.randn(4, keys, 32, device=where)
    close(tokens(model, batch), tokens(eager, batch))
    lengths = torch.tensor([[2], [4], [1], [3]], device=where)
    batch["encoder_attention_mask"] = torch.arange(keys, device=where) < lengths
    close(tokens(model, batch), tokens(eager, batch))


def test_dropout_follows_the_generator_and_survives_checkpointing(where):
    model = twins("llama", where, attention_dropout=0.5, use_cache=False)[1].train()

    def step(seed):
        torch.manual_seed(seed)
        out = tokens(model, padded("right", where))
        return out, gradients(model, out)

    first = step(1)
    assert not torch.allclose(step(2)[0], first[0], atol=1e-2)
    model.gradient_checkpointing_enable()
    close(step(1), first)


def test_autocast_gives_attention_one_dtype(where):
    eager, model = twins("llama", where)
    batch = padded("left", where)
    with torch.autocast(torch.device(where).type, torch.bfloat16):
        got, rounded = tokens(model, batch), tokens(eager, batch)
    want = tokens(eager, batch)
    assert (got - want).norm() < 2 * (rounded - want).norm()


@pytest.mark.parametrize(("name", "is_flat"), [("llama", False), ("modernbert", True)])
def test_a_model_compiles(name, is_flat, where):
    eager, model = twins(name, where, use_cache=False, num_hidden_layers=1)
    compiled = torch.compile(model, fullgraph=not is_flat, backend="eager")
    batch = flattened(where) if is_flat else padded("left", where)
    close(tokens(compiled, batch), one_by_one(eager, where))


def test_layers_share_one_layout(monkeypatch):
    layout, calls = serrate.transformers._layout._layout, []
    monkeypatch.setattr(
        serrate.transformers._layout, "_layout", lambda *args: calls.append(1) or layout(*args)
    )
    tokens(twins("llama", "cpu")[1], padded("left", "cpu"))
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ({"attention_mask": torch.ones(1, 1, 3, 3, dtype=torch.bool)}, "custom attention mask"),
        ({"attention_mask": torch.ones(1, 3, 3)}, "mask of shape"),
        ({"output_attentions": True}, "output_attentions"),
        ({"head_mask": torch.ones(4)}, "head_mask"),
        ({"position_bias": torch.ones(1, 4, 3, 3)}, "position_bias"),
        ({"cu_seq_lens_q": torch.tensor([0, 3])}, "without the other"),
    ],
)
def test_an_option_that_it_cannot_honour_raises(option, text):
    with pytest.raises(ValueError, match=text):
        twins("bert", "cpu")[1](torch.tensor([[1, 2, 3]]), **option)


@pytest.mark.parametrize(("name", "in_config"), [("gpt2", False), ("llama", True)])
def test_weights_are_refused_even_if_the_layers_are_not_told(name, in_config):
    asked = {"output_attentions": True}
    config = transformers.AutoConfig.for_model(name, **SIZES | (asked if in_config else {}))
    model = transformers.AutoModel.from_config(config, attn_implementation="serrate")
    ids = torch.tensor([[1, 2, 3]])
    with pytest.raises(ValueError, match="output_attentions"):
        model(ids, **{} if in_config else asked)
    assert model(ids, output_attentions=False, output_hidden_states=True).attentions is None


@pytest.mark.parametrize("name", ["bloom", "mpt", "xglm", "mpnet"])
def test_a_model_that_computes_with_its_mask_is_refused(name):
    config = transformers.AutoConfig.for_model(name, **SIZES, ffn_dim=48)
    model = transformers.AutoModel.from_config(config, attn_implementation="serrate")
    with pytest.raises(ValueError, match=r'not supported.*"eager" or "sdpa"'):
        model(torch.tensor([[1, 2, 0]]), attention_mask=torch.tensor([[1, 1, 0]]))


@pytest.mark.parametrize("use_cache", [True, False])
@pytest.mark.parametrize("name", ["llama", "distilbert"])
def test_positions_of_no_flattened_batch_mean_what_they_do_to_eager(name, use_cache):
    eager, model = twins(name, "cpu", use_cache=use_cache)
    positions = torch.tensor([[0, 1, 1, 2], [3, 2, 1, 0], [0, 1, 0, 5], [5, 5, 6, 7], [0, 2, 4, 6]])
    batch = {"input_ids": torch.arange(1, 21).reshape(5, 4), "position_ids": positions}
    close(tokens(model, batch), tokens(eager, batch))


@pytest.mark.parametrize("positions", [[7, 8, 0, 1], [2, 3, 2, 3]])
def test_a_text_may_be_cut_short_or_count_from_two(positions):
    eager, model = twins("llama", "cpu")
    ids, positions = torch.tensor([[5, 6, 7, 8]]), torch.tensor([positions])
    want = eager(ids.reshape(2, 2), position_ids=positions.reshape(2, 2)).logits
    close(model(ids, position_ids=positions).logits[0], want.flatten(0, 1))


@pytest.mark.parametrize("join", [masking_utils.or_masks, masking_utils.and_masks])
def test_a_mask_function_that_it_does_not_know_raises(join):
    rule = join(masking_utils.causal_mask_function, lambda b, h, i, j: j == 0)
    make_mask = transformers.AttentionMaskInterface()["serrate"]
    with pytest.raises(ValueError, match="mask function"):
        make_mask(batch_size=1, q_length=3, kv_length=3, mask_function=rule)

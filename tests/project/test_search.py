"""The search example, against transformers. SERRATE_TEST_DOWNLOADS=1 adds the real model."""

import json
import os
import socket

import numpy as np
import pytest
from support import run_python

import serrate as sr
from examples import minilm

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
import safetensors.torch  # noqa: E402
import tokenizers  # noqa: E402

from examples import search  # noqa: E402

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "cats", "dogs", "chase", "sleep", "all", "day"]
MAX_TOKENS = 12
TEXTS = ["cats sleep all day", "Dogs chase cats", "dogs", "zebras sleep", "cats chase dogs " * 9]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A tiny model, whose tokenizer pads and cuts as the real one's file says to."""
    path = tmp_path_factory.mktemp("model")
    sizes = {"hidden_size": 24, "intermediate_size": 40, "num_attention_heads": 3}
    config = transformers.BertConfig(vocab_size=len(WORDS), num_hidden_layers=2, **sizes)
    torch.manual_seed(0)
    state = transformers.BertModel(config).state_dict()
    state = {name: x + torch.randn_like(x) / 4 for name, x in state.items()}
    config.save_pretrained(path)
    safetensors.torch.save_file(state, path / "model.safetensors")
    (path / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": MAX_TOKENS}))
    tokenizer = tokenizers.BertWordPieceTokenizer({word: i for i, word in enumerate(WORDS)})
    tokenizer.enable_padding(length=5)
    tokenizer.enable_truncation(5)
    tokenizer.save(str(path / "tokenizer.json"))
    return path


@pytest.fixture
def notes(tmp_path):
    path = tmp_path / "my notes.txt"
    path.write_text("\n\n".join(TEXTS), "utf-16")
    return path


def with_transformers(folder, texts, max_tokens):
    model = transformers.BertModel.from_pretrained(folder).double()
    file = str(folder / "tokenizer.json")
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_file=file, pad_token="[PAD]")
    rows = tokenizer(texts, truncation=True, max_length=max_tokens)["input_ids"]
    with torch.no_grad():
        means = [model(torch.tensor([ids])).last_hidden_state.mean(1) for ids in rows]
    return torch.nn.functional.normalize(torch.cat(means)).numpy()


def test_embeddings_agree_with_transformers_and_build_one_recipe(device, folder, monkeypatch):
    monkeypatch.setattr(search, "BATCH", 2)
    monkeypatch.setattr(minilm, "embed", sr.fuse(minilm.embed.__wrapped__))
    texts = [*TEXTS, ""]
    vectors, cut = search.Embedder(device, folder)(texts)
    expected = with_transformers(folder, texts, MAX_TOKENS)
    np.testing.assert_allclose(vectors.numpy(), expected, rtol=0, atol=1e-5)
    assert (cut, vectors.device) == (1, device)
    assert (minilm.embed.cache_info().misses, minilm.embed.cache_info().hits) == (1, 2)


@pytest.mark.skipif(not os.environ.get("SERRATE_TEST_DOWNLOADS"), reason="downloads 91 MB")
def test_the_real_model_agrees_with_transformers():
    texts = ["Where do cats nap?", "Crème brûlée, 5 €", "The kitten sleeps on a sofa.", "so " * 300]
    vectors, cut = search.Embedder(sr.cpu())(texts)
    expected = with_transformers(search.download("config.json").parent, texts, 256)
    np.testing.assert_allclose(vectors.numpy(), expected, rtol=0, atol=1e-4)
    assert (cut, sr.argmax(vectors[1:] @ vectors[0]).item()) == (1, 1)


def test_the_best_match_comes_first(folder, notes):
    done = run_python("-m", "examples.search", notes, "dogs chase", "cats", "--folder", folder)
    assert done.returncode == 0, done.stderr
    assert done.stdout.split("\n\n")[1] == "Paragraph 2: similarity 1.000\n  Dogs chase cats"
    assert f"cut to {MAX_TOKENS} tokens" in done.stdout
    assert "6/6" in done.stderr


def only_line(done):
    assert (done.returncode, done.stdout) == (1, "")
    (line,) = done.stderr.splitlines()
    return line


def test_no_network_gets_one_line(notes, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        settings = {"HF_ENDPOINT": endpoint, "HF_HUB_CACHE": tmp_path, "no_proxy": "*"}
        done = run_python("-m", "examples.search", notes, "cats", **settings)
    assert "needs the network" in only_line(done)


def test_a_missing_package_gets_one_line():
    done = run_python("-c", "import sys; sys.modules['tokenizers'] = None; import examples.search")
    assert only_line(done) == "search: tokenizers is missing; run pip install '.[search]'"


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["absent.txt", "cats"], "absent.txt: cannot read it"),
        (["my notes.txt", " "], "the query is empty"),
        (["my notes.txt", "cats", "--folder", "."], "sentence_bert_config.json"),
    ],
)
def test_bad_arguments_are_named(notes, monkeypatch, arguments, reason):
    monkeypatch.chdir(notes.parent)
    monkeypatch.setattr("sys.argv", ["search", *arguments])
    with pytest.raises(SystemExit, match=reason):
        search.main()

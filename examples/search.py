"""Finds the paragraphs of a text that are closest in meaning to a query.

The model is sentence-transformers/all-MiniLM-L6-v2, whose 91 MB the first run downloads. serrate
computes it, on a GPU if there is one.
"""

import argparse
import io
import json
import signal
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path

import serrate as sr
from examples import minilm

try:
    import huggingface_hub as hub
    import safetensors.numpy
    from tokenizers import Tokenizer
    from tqdm import tqdm

    from examples.paragraphs import TextError, join_words, read_text, split_text
except ModuleNotFoundError as missing:
    sys.exit(f"search: {missing.name} is missing; run pip install '.[search]'")

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
FILES = ("config.json", "sentence_bert_config.json", "tokenizer.json", "model.safetensors")
BATCH = 128  # Texts at a time, which bounds the memory.
SHOWN = 5


def download(name: str) -> Path:
    """One of the model's files. Once it is in Hugging Face's cache, it needs no network."""
    if isinstance(cached := hub.try_to_load_from_cache(MODEL, name), str):
        return Path(cached)
    # With no network this fails at once, where the download would go on trying for a while.
    hub.get_hf_file_metadata(hub.hf_hub_url(MODEL, name), timeout=10)
    return Path(hub.hf_hub_download(MODEL, name))


class Embedder:
    def __init__(self, device: sr.Device, folder: Path | None = None) -> None:
        """Reads the model's files from the folder, or else from the Hugging Face Hub."""
        config, limits, tokenizer, weights = (folder / x if folder else download(x) for x in FILES)
        self.device, self.max_tokens = device, json.loads(limits.read_bytes())["max_seq_length"]
        self.model = minilm.from_bert(
            json.loads(config.read_bytes()), safetensors.numpy.load_file(weights), device
        )
        self.tokenizer = Tokenizer.from_file(str(tokenizer))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(self.max_tokens)

    def __call__(self, texts: Sequence[str]) -> tuple[sr.Tensor, int]:
        """A unit vector for each text, and the number of texts that were cut short."""
        vectors, cut = [], 0
        with tqdm(total=len(texts), desc=f"Embedding on {self.device}", unit=" texts") as progress:
            for start in range(0, len(texts), BATCH):
                batch = self.tokenizer.encode_batch(texts[start : start + BATCH])
                tokens = sr.ragged([text.ids for text in batch], device=self.device)
                vectors.append(minilm.embed(self.model, tokens))
                cut += sum(bool(text.overflowing) for text in batch)
                sr.synchronize(self.device)
                progress.update(len(batch))
        return sr.concat(vectors), cut


def show_best(unit: str, texts: Sequence[str], scores: sr.Tensor) -> None:
    similarities = scores.numpy()
    for i in (-similarities).argsort(kind="stable")[:SHOWN]:
        print(f"\n{unit.title()} {i + 1}: similarity {similarities[i]:.3f}")
        excerpt = texts[i][:500]
        print(textwrap.fill(excerpt, 96, initial_indent="  ", subsequent_indent="  ", max_lines=3))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.search", description=__doc__)
    parser.add_argument("file", type=Path, help="a text file")
    parser.add_argument("query", nargs="+", help="what to look for, in English")
    parser.add_argument("--folder", type=Path, help="a copy of the model, instead of a download")
    options = parser.parse_args()
    query = " ".join(options.query).encode(errors="replace").decode()
    if not query.strip():
        sys.exit("search: the query is empty")
    try:
        text, warning = read_text(options.file.expanduser())
        unit, pieces = split_text(text)
    except TextError as error:
        sys.exit(f"search: {options.file}: {error}")
    if warning:
        print(f"search: {options.file}: {warning}", file=sys.stderr)

    try:
        embedder = Embedder(sr.best_device(), options.folder)
    except Exception as error:  # Each library has its own, and the Hub's change between releases.
        source = options.folder or "the Hugging Face Hub (the first run needs the network)"
        sys.exit(f"search: cannot load {MODEL} from {source}: {' '.join(str(error).split())}")
    texts = [join_words(words) for words in pieces]
    vectors, cut = embedder([query, *texts])

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # End quietly under `| head`.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # The terminal may lack the text's alphabet.
    print(f"The best matches in {options.file}, by cosine similarity:")
    show_best(unit, texts, vectors[1:] @ vectors[0])
    if cut:
        print(f"\nTexts cut to {embedder.max_tokens} tokens, as in sentence-transformers: {cut:,}.")


if __name__ == "__main__":
    main()

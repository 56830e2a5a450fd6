"""What the real torchtext does, for oracle.py."""

import functools
import tempfile
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from torchtext import transforms, vocab


def transform_of(kind, settings):
    merges = hf_hub_download("openai-community/gpt2", "merges.txt")
    if kind == "gpt2":
        tokens = hf_hub_download("openai-community/gpt2", "vocab.json")
        return transforms.GPT2BPETokenizer(tokens, merges)
    if kind == "clip":
        # GPT-2's first merges, each also at the end of a word.
        lines = Path(merges).read_text(encoding="utf-8").split("\n")[1:20_000]
        with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
            print("#", *(line + end for line in lines for end in ("</w>", "")), sep="\n", file=file)
            file.flush()
            return transforms.CLIPTokenizer(file.name, num_merges=2 * len(lines))
    if kind == "vocab":
        made = vocab.build_vocab_from_iterator([settings["tokens"]], specials=["<unk>"])
        made.set_default_index(0)
        return made
    return transforms.BERTTokenizer(hf_hub_download(f"google-bert/{kind}", "vocab.txt"), **settings)


def save(kind, settings, path):
    torch.jit.save(torch.jit.script(transform_of(kind, settings)), path)


@functools.cache
def encoder_in(path):
    model = torch.jit.load(path)
    return model, next(
        getattr(model, x) for x in ("bert_model", "bpe", "vocab") if hasattr(model, x)
    )


def run_each(path, method, arguments):
    """A method of the module, or with a dot before it, of its class."""
    model, encoder = encoder_in(path)
    return list(map(getattr(encoder if method[0] == "." else model, method.lstrip(".")), arguments))


def state_in(path):
    return repr(encoder_in(path)[1].__getstate__())


def from_states(name, state, texts):
    made = torch.ScriptObject.__new__(torch.ScriptObject)
    made.__setstate__((state, f"__torch__.torch.classes.torchtext.{name}"))
    return list(map(made.tokenize, texts))

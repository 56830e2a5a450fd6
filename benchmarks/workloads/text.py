"""Files that torchtext wrote, on our classes and on its own. Each side has a process."""

from __future__ import annotations

import json
import random
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from torch.jit._script import script
from torch.jit._serialization import load, save

import opwheel

from .workload import Workload, in_a_process

_UNCASED, _MULTILINGUAL, _GPT2 = "bert-base-uncased", "bert-base-multilingual-cased", "gpt2"


def _file_of(name: str, file: str = "vocab.txt") -> str:
    return hf_hub_download(f"{'openai-community' if name == _GPT2 else 'google-bert'}/{name}", file)


def _take_ours() -> None:
    sys.modules["torchtext"] = None  # type: ignore[assignment]
    opwheel.load()


def _save_all(folder: Path) -> None:
    warnings.simplefilter("ignore")
    from torchtext import transforms

    for name, transform in {
        _UNCASED: transforms.BERTTokenizer(_file_of(_UNCASED)),
        _MULTILINGUAL: transforms.BERTTokenizer(_file_of(_MULTILINGUAL), do_lower_case=False),
        _GPT2: transforms.GPT2BPETokenizer(
            *(_file_of(_GPT2, x) for x in ("vocab.json", "merges.txt"))
        ),
    }.items():
        save(script(transform), folder / name)


@cache
def _texts(name: str, count: int, words: int) -> list[str]:
    """By Zipf's law from the vocabulary's whole words. One in ten is two of them joined."""
    if name == _MULTILINGUAL:
        known = Path(_file_of(name)).read_text(encoding="utf-8").split()[10_000:]
    else:
        tokens = json.loads(Path(_file_of(_GPT2, "vocab.json")).read_text(encoding="utf-8"))
        known = [each[1:] for each in tokens if each[0] == "\u0120"]
    known = [each for each in known if each.isalpha()]
    draw, weights = random.Random(0), list(accumulate(1 / (i + 1) for i in range(len(known))))
    gaps = [*[" "] * 8, ", ", ""] if count > 1 else [""]

    def text() -> str:
        chosen = draw.choices(known, cum_weights=weights, k=words)
        return "".join(word + draw.choice(gaps) for word in chosen)

    return [text() for _ in range(count)]


_model_in = cache(load)


def _encode(path: Path, count: int, words: int, is_whole: bool) -> list[int]:
    """Gives a few numbers, since they go through a pipe."""
    model: Any = _model_in(path)
    encode = model if is_whole else (model.bpe if path.name == _GPT2 else model.bert_model).encode
    total = 0
    # Kept, the lists would time Python's garbage collector.
    for ids in map(encode, _texts(path.name, count, words)):
        total += len(ids)
    return [total, *map(int, ids[:50])]


def _open(path: Path) -> int:
    return len(load(path).code)


def tokenizers() -> Iterator[Workload]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        with in_a_process(_take_ours) as ours, in_a_process() as theirs:

            def row(name: str, job: Any, goal: float | None = None) -> Workload:
                peers = {"torchtext": partial(theirs, job)}
                return Workload(name, partial(ours, job), peers, tolerance=0, goal=goal)

            theirs(partial(_save_all, folder))
            for name in _UNCASED, _MULTILINGUAL, _GPT2:
                job = partial(_encode, folder / name)
                yield row(f"{name}, 500 texts of 200 words", partial(job, 500, 200, False), 3)
                yield row(f"{name}, 5,000 texts of 12 words", partial(job, 5000, 12, False), 3)
                yield row(f"{name}, the first by the scripted module", partial(job, 500, 200, True))
                yield row(f"{name}, opening the file", partial(_open, folder / name))
            yield row(f"{_GPT2}, 3,000 words as one", partial(job, 1, 3000, False))

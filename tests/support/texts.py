"""torchtext's classes from their states, small vocabularies, and random text."""

import random
import re
from collections import Counter
from typing import List

import torch

from support import torchscript

SEPARATOR = "\x01"
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_OTHERS = [byte for byte in range(256) if byte not in _PRINTABLE]
# As GPT-2 has them.
SYMBOLS = {x: chr(x if x in _PRINTABLE else 256 + _OTHERS.index(x)) for x in range(256)}


def _span(first, last):
    return "".join(map(chr, range(first, last + 1)))


ALPHABETS = [
    *["etaoinshrdlu"] * 4,
    _span(0x21, 0x7E),
    "0123456789\u0663\u00bd\u2167",
    _span(0xA1, 0x24F),  # Latin
    _span(0x1E00, 0x1EF9),
    _span(0x370, 0x3FF) + _span(0x1F00, 0x1F15),  # Greek
    _span(0x400, 0x45F),  # Cyrillic
    _span(0x5B0, 0x5EA),  # Hebrew
    _span(0x620, 0x655),  # Arabic
    _span(0x901, 0x96F) + "\u0d04\u0d4a",  # India
    _span(0xE01, 0xE4E),  # Thai
    _span(0x3041, 0x3096) + _span(0x30A1, 0x30FC),  # kana
    _span(0x4E00, 0x4EFF) + "\uf900\U00020000\U0002f800\u3002",
    _span(0xAC00, 0xADFF),  # Hangul
    _span(0x1F600, 0x1F64F) + "\u200d\ufe0f\U0001f3fd",
    "ae" + _span(0x300, 0x345) + "\u034f\u1b44\u302e\U0001d165\U0001d16d",  # marks
    "a \t\n\r\v\f\x85\xa0\u1680\u2003\u2028\u202f\u3000",
    "a\0\x01\x1c\x7f\xad\u200b\ufeff\ufffd\ue000\U000e0001",
]
PHRASES = [
    *["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'LL", "'\u017f", "''s", "'l"],
    *["<|endoftext|>", "<|startoftext|>", "<|EndOfText|>", "<|\u017ftartoftext|>", "<|end"],
    *["[CLS]", "[UNK]", "Caf\xe9!", "##ing", "unaffable", "the", "\u0130stanbul", "a" * 99],
]
GAPS = [*[" "] * 6, "", "", "  ", "\n", " \n", "\n ", "\t\t", "   "]


def random_texts(count, seed=0):
    draw = random.Random(seed)

    def word():
        if draw.random() < 0.2:
            return draw.choice(PHRASES)
        length = draw.choice([1, 2, 3, 5, 8, 13] * 5 + [34, 51, 150])
        return "".join(draw.choices(draw.choice(ALPHABETS), k=length))

    def text():
        return "".join(draw.choice(GAPS) + word() for _ in range(draw.randrange(12)))

    return [text() + draw.choice(GAPS) for _ in range(count)]


def from_state(name, state):
    """As a stored file makes it."""
    made = torch.ScriptObject.__new__(torch.ScriptObject)
    made.__setstate__((state, f"__torch__.torch.classes.torchtext.{name}"))
    return made


def state_of(made):
    return made.__getstate__()[0]


def word_pieces():
    """Half of all characters, and some longer pieces."""
    characters = sorted(set("".join(ALPHABETS).lower() + _span(0x1100, 0x11C2)))
    pieces = [*characters[::2], *"etaoinshrdlu", "the", "un", "aff", "able", "aaa", "ing", "[CLS]"]
    return list(dict.fromkeys(["[PAD]", "[UNK]", *pieces, *(f"##{each}" for each in pieces)]))


def byte_pairs(ending="", rounds=6, seed=0):
    """The ids and ranks of a small vocabulary. Each round merges the commonest pairs."""
    texts = re.findall(r" ?\S+|\s+", "".join(random_texts(60, seed)))
    words = [[SYMBOLS[byte] for byte in each.encode()] for each in texts]
    words, merges = [[*each[:-1], each[-1] + ending] for each in words], {}
    for _ in range(rounds):
        counts = Counter(pair for word in words for pair in zip(word, word[1:]))
        merges.update({pair: None for pair, _ in counts.most_common(60)})
        for word in words:
            for i in reversed(range(len(word))):
                if tuple(word[i : i + 2]) in merges:
                    word[i : i + 2] = [word[i] + word[i + 1]]
    single = [symbol + end for end in ("", ending) for symbol in SYMBOLS.values()]
    tokens = dict.fromkeys([*single, *map("".join, merges), "<|startoftext|>", "<|endoftext|>"])
    return numbered(tokens), numbered(map(SEPARATOR.join, merges))


def numbered(items):
    return {item: i for i, item in enumerate(items)}


def small_states():
    return {
        "Vocab": ("0.0.2", [1], word_pieces(), []),
        "BERTEncoder": (True, None, ["[CLS]"], word_pieces()),
        "GPT2BPEEncoder": (*byte_pairs(), SEPARATOR, SYMBOLS, True),
        "CLIPEncoder": (*byte_pairs("</w>"), SEPARATOR, SYMBOLS, False),
    }


class AllFour(torch.nn.Module):
    def __init__(self):
        super().__init__()
        made = [from_state(*each) for each in small_states().items()]
        self.vocab, self.bert, self.gpt2, self.clip = made

    def forward(self, text: str) -> List[torch.Tensor]:
        by_vocab = self.vocab.lookup_indices(self.bert.tokenize(text))
        again = self.gpt2.decode(self.gpt2.encode(text))
        lists = [by_vocab, self.bert.encode(text), self.gpt2.encode(again), self.clip.encode(text)]
        return [torch.tensor(each, dtype=torch.int64) for each in lists]


SENTENCE = "The unaffable caf\xe9's \u4e2d\u6587 \U0001f600  isn't\0 here"


def save_all_four(path):
    """Gives what it makes of SENTENCE."""
    model = torchscript.script(AllFour())
    torchscript.save(model, str(path))
    return model(SENTENCE)

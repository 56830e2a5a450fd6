"""Files that torchtext wrote, with real vocabularies, give its ids. Needs --oracle."""

import sys
import unicodedata

import pytest

import opwheel
from opwheel._torch.loader import load_classes
from support import torchscript
from support.texts import SEPARATOR, SYMBOLS, from_state, random_texts

TEXTS = random_texts(4000)
CHARACTERS = [chr(x) for x in range(sys.maxunicode + 1) if not 0xD800 <= x <= 0xDFFF]


@pytest.fixture
def torchtext(ask_oracle):
    def ask(*calls):
        answers = ask_oracle([(f"torchtext_oracle.{name}", x) for name, *x in calls], [])
        return [result for result, _ in answers]

    return ask


def assert_same(ours, theirs, arguments):
    assert len(ours) == len(theirs) == len(arguments)
    assert [each for each in zip(arguments, ours, theirs) if each[1] != each[2]][:3] == []


@pytest.mark.parametrize(
    "kind, settings",
    [
        ("bert-base-uncased", {}),
        ("bert-base-uncased", dict(strip_accents=False, never_split=["[CLS]", "Caf\xe9!"])),
        ("bert-base-multilingual-cased", dict(do_lower_case=False)),
        ("bert-base-multilingual-cased", dict(do_lower_case=False, strip_accents=False)),
        ("gpt2", {}),
        ("clip", {}),
    ],
)
def test_ids_and_tokens(torchtext, tmp_path, kind, settings):
    path, again = str(tmp_path / "theirs.pt"), str(tmp_path / "ours.pt")
    methods = "forward", ".encode", ".tokenize"
    _, state, *expected = torchtext(
        ("save", kind, settings, path),
        ("state_in", path),
        *(("run_each", path, method, TEXTS) for method in methods),
    )
    model = opwheel.load_model(path)
    encoder = model.bpe if hasattr(model, "bpe") else model.bert_model
    for function, theirs in zip((model, encoder.encode, encoder.tokenize), expected):
        assert_same(list(map(function, TEXTS)), theirs, TEXTS)
    if kind == "gpt2":
        assert_same(list(map(model.decode, expected[0])), TEXTS, TEXTS)
    torchscript.save(model, again)
    assert torchtext(("state_in", again)) == [state]


def test_vocab(torchtext, tmp_path):
    path, again = str(tmp_path / "theirs.pt"), str(tmp_path / "ours.pt")
    words = [text.split(" ") for text in TEXTS]
    known = dict(tokens=[word for each in words[::2] for word in each])
    _, state, expected = torchtext(
        ("save", "vocab", known, path), ("state_in", path), ("run_each", path, "forward", words)
    )
    model = opwheel.load_model(path)
    assert_same(list(map(model, words)), expected, words)
    torchscript.save(model, again)
    assert torchtext(("state_in", again)) == [state]


def tokens_of_both(torchtext, name, state, texts):
    load_classes()
    (theirs,) = torchtext(("from_states", name, state, texts))
    return list(map(from_state(name, state).tokenize, texts)), theirs


@pytest.mark.parametrize("lower_case", [True, False])
def test_every_character_in_bert(torchtext, lower_case):
    """Each is a token, and stands between marks that it may have to pass."""
    tokens = [prefix + each for prefix in ("", "##") for each in CHARACTERS[:0x33000]]
    texts = [f"a\U0001d16d{each}\u1b44" for each in CHARACTERS]
    state = lower_case, None, [], tokens
    assert_same(*tokens_of_both(torchtext, "BERTEncoder", state, texts), texts)


@pytest.mark.parametrize("name", ["GPT2BPEEncoder", "CLIPEncoder"])
def test_every_character_in_byte_pairs(torchtext, name):
    """A byte merges with the one before it only within a word."""
    ends = [symbol + end for symbol in SYMBOLS.values() for end in ("", "</w>")]
    ranks = {f"{first}{SEPARATOR}{end}": 0 for first in "'1a!\u0109" for end in ends}
    ranks = {pair: i for i, pair in enumerate(ranks)}
    # Its regular expressions know an older Unicode than ours, though none older than this Python's.
    known = [each for each in CHARACTERS if unicodedata.category(each) not in ("Cn", "Co")]
    texts = [f"a{each}\n1{each}\n!{each}\n'{each}" for each in known]
    assert_same(
        *tokens_of_both(torchtext, name, ({}, ranks, SEPARATOR, SYMBOLS, False), texts), texts
    )

"""BERTEncoder, GPT2BPEEncoder and CLIPEncoder."""

import random
import unicodedata

import pytest
import torch

from support.texts import (
    SEPARATOR,
    SYMBOLS,
    from_state,
    numbered,
    random_texts,
    small_states,
    state_of,
    word_pieces,
)

from . import references

STATES = small_states()
TOKENIZERS = "BERTEncoder", "GPT2BPEEncoder", "CLIPEncoder"
# Less what this Python's Unicode does not know.
TEXTS = ["".join(c for c in x if unicodedata.category(c) != "Cn") for x in random_texts(300)]


@pytest.mark.parametrize("lower_case", [True, False])
@pytest.mark.parametrize("strip_accents", [None, True, False])
def test_bert(lower_case, strip_accents):
    settings = lower_case, strip_accents, ["[CLS]", "Caf\xe9!"]
    ids = numbered(word_pieces())
    bert = from_state("BERTEncoder", (*settings, word_pieces()))
    expected = [references.bert(text, *settings, ids) for text in TEXTS]
    assert list(map(bert.tokenize, TEXTS)) == bert.batch_tokenize(TEXTS) == expected
    expected = [[ids[token] for token in tokens] for tokens in expected]
    assert list(map(bert.encode, TEXTS)) == bert.batch_encode(TEXTS) == expected


@pytest.mark.parametrize(
    "text, tokens",
    [
        ("UnAff\xe1ble, [CLS]", "un ##aff ##able [UNK] [CLS]"),
        ("a" * 100, "aaa " + "##aaa " * 32 + "##a"),
        ("a" * 101, "[UNK]"),
        ("t\u200bhe\u3000a\0the the", "the a the"),
    ],
)
def test_bert_by_hand(text, tokens):
    pieces = ["[UNK]", "[CLS]", "un", "##aff", "##able", "the", "a", "##a", "aaa", "##aaa"]
    assert (
        from_state("BERTEncoder", (True, None, ["[CLS]"], pieces)).tokenize(text) == tokens.split()
    )


@pytest.mark.parametrize("name", TOKENIZERS[1:])
@pytest.mark.parametrize("shuffled", [False, True])
def test_byte_pairs(name, shuffled):
    """Shuffled, a merge makes pairs that rank before it."""
    ids, ranks, *rest = STATES[name]
    if shuffled:
        ranks = numbered(random.Random(0).sample(list(ranks), len(ranks)))
    encoder = from_state(name, (ids, ranks, *rest))
    for text in [*TEXTS, "a" * 999, "the" * 99]:
        expected = references.byte_pairs(text, ranks, name == "CLIPEncoder")
        assert encoder.tokenize(text) == expected
        assert encoder.encode(text) == [ids[token] for token in expected]


def test_gpt2_decodes_what_it_encodes():
    gpt2 = from_state("GPT2BPEEncoder", STATES["GPT2BPEEncoder"])
    assert [gpt2.decode(gpt2.encode(text)) for text in TEXTS] == TEXTS


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize("unit", ["a", "etaoinshrdlu", " ", "\U0001d16d\u1b44", "\u0301", "'"])
def test_one_huge_word(name, unit):
    """In quadratic time this would take hours."""
    encoder, text = from_state(name, STATES[name]), unit * (10**6 // len(unit.encode()))
    ids = encoder.encode(text)
    if name == "BERTEncoder":
        assert len(ids) == {" ": 0, "\u0301": 0, "'": 10**6}.get(unit, 1)
    else:
        tokens = list(STATES[name][0])
        spelled = "".join(tokens[i] for i in ids).replace("</w>", "")
        kept = text.strip() if name == "CLIPEncoder" else text
        assert spelled == "".join(SYMBOLS[byte] for byte in kept.encode())


@pytest.mark.parametrize("name", TOKENIZERS)
@pytest.mark.parametrize(
    "spoiled",
    [b"\x80", b"\xc3", b"\xc0\x80", b"\xe2\x82a", b"\xed\xa0\xbd", b"\xf4\x90\x80\x80", b"\xff"],
)
def test_invalid_utf8(name, spoiled):
    encoder = from_state(name, STATES[name])
    for method in "encode", "tokenize":
        pattern = (
            f"{name}.{method}: text must be UTF-8, but has the byte {spoiled[0]:#x} at offset 3"
        )
        with pytest.raises(RuntimeError, match=f"torchtext::{pattern}"):
            getattr(encoder, method)("\xe9 ".encode() + spoiled)


def test_what_a_vocabulary_lacks():
    bert = from_state("BERTEncoder", (False, None, [], ["a"]))
    assert bert.tokenize("a b") == ["a", "[UNK]"]
    gpt2 = from_state(
        "GPT2BPEEncoder", ({"a": 5, "\u4e2d": 6}, {"": 0}, " ", {97: "a", 98: "b"}, True)
    )
    for call, argument, pattern in [
        (bert.encode, "a b", r"unknown word, but the vocabulary has no '\[UNK\]'"),
        (bert.batch_encode, ["a", b"\xff"], r"batch_encode: text\[1\] must be UTF-8"),
        (gpt2.encode, "ab", "the token 'b', which bpe_encoder lacks"),
        (gpt2.encode, "ac", "the byte 99 in 'ac', which byte_encoder lacks"),
        (gpt2.decode, [5, 7], r"decode: tokens\[1\] is 7, which bpe_encoder lacks"),
        (gpt2.decode, [6], "is '\u4e2d', and not made of byte_encoder's characters"),
    ]:
        with pytest.raises(RuntimeError, match=pattern):
            call(argument)


def test_byte_pairs_from_their_constructor():
    ids, ranks = {"a": 0, "aa": 1}, {f"a{SEPARATOR}a": 0}
    gpt2 = torch.classes.torchtext.GPT2BPEEncoder(ids, ranks, SEPARATOR, SYMBOLS, False)
    assert gpt2.encode("aaa") == [1, 0]


@pytest.mark.parametrize(
    "content",
    [
        b"a\n\n\xc3\xa9\n",
        b"a\n\n\xc3\xa9",
        b"a\r\n\r\n\xc3\xa9\r\n\r\n\r\n",
        b"a\r\r\xc3\xa9\r",
        b"a \t\n\n\xc3\xa9  \n",
        b"a\n\na\n\n\xc3\xa9\n",
        b"\xef\xbb\xbfa\n\r\n\xc3\xa9\n",
    ],
)
def test_a_vocabulary_file_as_editors_save_it(tmp_path, content):
    (tmp_path / "vocab.txt").write_bytes(content)
    bert = torch.classes.torchtext.BERTEncoder(str(tmp_path / "vocab.txt"), False, None, [])
    assert state_of(bert) == (False, None, [], ["a", "\n", "\xe9"])


@pytest.mark.parametrize(
    "content, pattern",
    [
        (None, r"vocab\.txt cannot be read \(No such file"),
        (b"\n", "the file holds no token"),
        ("a\n".encode("utf-16"), "the file is UTF-16"),
        (b"a\n\xe9\n", "the file must be UTF-8, but has the byte 0xe9 at offset 2"),
    ],
)
def test_a_bad_vocabulary_file(tmp_path, content, pattern):
    if content:
        (tmp_path / "vocab.txt").write_bytes(content)
    with pytest.raises(RuntimeError, match=rf"torchtext::BERTEncoder.__init__: .*{pattern}"):
        torch.classes.torchtext.BERTEncoder(str(tmp_path / "vocab.txt"), False, None, [])

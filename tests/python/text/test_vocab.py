"""torchtext::Vocab."""

from concurrent.futures import ThreadPoolExecutor
from typing import List

import pytest
import torch

from support import torchscript
from support.texts import numbered, state_of


@pytest.fixture
def vocab():
    return torch.classes.torchtext.Vocab(["a", "\xe9", ""], None)


def test_lookups(vocab):
    assert (len(vocab), "a" in vocab, "b" in vocab, vocab["\xe9"]) == (3, True, False, 1)
    assert vocab.lookup_indices(["", "a"]) == [2, 0]
    assert (vocab.lookup_token(1), vocab.lookup_tokens([2, 0])) == ("\xe9", ["", "a"])
    assert vocab.get_stoi() == numbered(vocab.get_itos()) == {"a": 0, "\xe9": 1, "": 2}


def test_changes(vocab):
    vocab.append_token("z")
    vocab.insert_token("first", 0)
    vocab.set_default_index(-1)
    assert vocab.lookup_indices(["first", "a", "z", "other"]) == [0, 1, 4, -1]
    assert state_of(vocab) == ("0.0.2", [-1], ["first", "a", "\xe9", "", "z"], [])
    vocab.set_default_index(None)
    assert vocab.get_default_index() is None


@pytest.mark.parametrize(
    "method, arguments, pattern",
    [
        (
            "__getitem__",
            ["b\0"],
            r"token is 'b\\0', which is not in the vocabulary, and no default",
        ),
        ("lookup_indices", [["a", "\xe9" * 99]], "tokens.1. is '\xe9{30}...', which is not in"),
        ("lookup_indices", [["a", b"\xc3"]], r"tokens\[1\] must be UTF-8"),
        ("lookup_token", [3], "index is 3, but the vocabulary has 3 tokens"),
        ("lookup_tokens", [[0, -1]], r"indices\[1\] is -1, but the vocabulary has 3 tokens"),
        ("append_token", ["a"], "token is 'a', which has the index 0 already"),
        ("append_token", [b"\xff"], "token must be UTF-8"),
        ("insert_token", ["b", 4], "index is 4, but must be from 0 to 3"),
    ],
)
def test_a_bad_call_changes_nothing(vocab, method, arguments, pattern):
    with pytest.raises(RuntimeError, match=f"torchtext::Vocab.{method}: {pattern}"):
        getattr(vocab, method)(*arguments)
    assert vocab.get_itos() == ["a", "\xe9", ""]


class Learning(torch.nn.Module):
    def __init__(self, vocab):
        super().__init__()
        self.vocab = vocab

    def forward(self, tokens: List[str]) -> List[str]:
        for token in tokens:
            self.vocab.append_token(token)
        return self.vocab.lookup_tokens(self.vocab.lookup_indices(tokens))


def test_threads_add_tokens_at_once(vocab):
    model = torchscript.script(Learning(vocab))
    batches = [[f"{thread} {i}" for i in range(20_000)] for thread in range(4)]
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(model, batches)) == batches
    assert len(vocab) == 80_003

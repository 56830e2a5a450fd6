"""Slow and obvious tokenizers. tests/python/upstream compares ours with torchtext's own."""

import re
import unicodedata

from support.texts import SEPARATOR, SYMBOLS


def is_in(character, categories):
    return unicodedata.category(character).startswith(categories)


def bert_words(text, lower_case, strip_accents, never_split):
    strips = lower_case or strip_accents is not None
    for stretch in text.split(" "):
        is_kept, spaced = stretch in never_split, ""
        for c in unicodedata.normalize("NFD", stretch.split("\0")[0]) if strips else stretch:
            is_sign = is_in(c, "P") or (c.isascii() and is_in(c, "S"))
            if c in "\t\n\r" or is_in(c, "Zs"):
                spaced += " "
            elif (
                is_in(c, "C") or c in "\ufffd\u0d04" or (strips and not is_kept and is_in(c, "Mn"))
            ):
                pass
            elif unicodedata.name(c, "").startswith("CJK") or (is_sign and not is_kept):
                spaced += f" {c} "
            else:
                spaced += c.lower() if lower_case and not is_kept else c
        yield from filter(None, spaced.split(" "))


def pieces_of(word, tokens):
    pieces, rest = [], word
    while rest:
        prefix = "##" * bool(pieces)
        ends = [n for n in range(1, len(rest) + 1) if prefix + rest[:n] in tokens]
        if not ends or len(word.encode()) > 100:
            return ["[UNK]"]
        pieces.append(prefix + rest[: ends[-1]])
        rest = rest[ends[-1] :]
    return pieces


def bert(text, lower_case, strip_accents, never_split, tokens):
    words = bert_words(text, lower_case, strip_accents, never_split)
    return [piece for word in words for piece in pieces_of(word, tokens)]


def matches(pattern, text, letters="", flags=0):
    """The pattern sees x for a letter outside ASCII, and 0 for a digit."""

    def plain(c):
        if c.isascii():
            return c
        if c == "\u017f" and flags:
            return "s"
        return "x" if is_in(c, "L") or c in letters else "0" if is_in(c, "N") else "!"

    found = re.finditer(pattern, "".join(map(plain, text)), flags | re.ASCII)
    return [text[slice(*each.span())] for each in found]


ENDING = "'(?:s|t|re|ve|m|ll|d)"


def gpt2_words(text):
    after_blanks = rf"(?<=\s) {ENDING}"
    runs = r" ?[a-zA-Z]+| ?\d+| ?[^\sa-zA-Z\d]+"
    return matches(rf"{ENDING}|{after_blanks}|{runs}|\s+(?!\S)|\s", text)


def clip_words(text):
    pattern = rf"<\|(?:start|end)oftext\|>|{ENDING}|[a-z]+|\d|[^ \t\n\f\ra-z\d]+"
    return matches(pattern, text, "\u0345", re.IGNORECASE)


def merged(word, ranks):
    while pairs := [each for each in zip(word, word[1:]) if SEPARATOR.join(each) in ranks]:
        best, done = min(pairs, key=lambda each: ranks[SEPARATOR.join(each)]), []
        while word:
            count = 2 if tuple(word[:2]) == best else 1
            done.append("".join(word[:count]))
            word = word[count:]
        word = done
    return word


def byte_pairs(text, ranks, is_clip):
    tokens = []
    for word in clip_words(text) if is_clip else gpt2_words(text):
        symbols = [SYMBOLS[byte] for byte in word.encode()]
        symbols[-1] += "</w>" * is_clip
        is_marker = word in ("<|startoftext|>", "<|endoftext|>")
        tokens += [word] if is_marker else merged(symbols, ranks)
    return tokens

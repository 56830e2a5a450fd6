"""Writes the tokenizers' Unicode tables, from the data in Python's own unicodedata."""

from __future__ import annotations

import argparse
import sys
import textwrap
import unicodedata
from collections.abc import Iterable, Iterator

from tools import ROOT

VERSION = "16.0.0"
TABLES = ROOT / "csrc/kernels/text/unicode_tables.inc"
CHARACTERS = [chr(code) for code in range(sys.maxunicode + 1)]
# The starts of general categories, in the order of CharacterKind. The first fits any.
KINDS = "", "C", "Zs", "Mn", "P", "L", "N"


def _runs() -> Iterator[int]:
    last = None
    for code, character in enumerate(CHARACTERS):
        category = unicodedata.category(character)
        kind = max(i for i, start in enumerate(KINDS) if category.startswith(start))
        traits = unicodedata.combining(character) << 3 | kind
        if traits != last:
            yield code << 11 | traits
        last = traits


def _canonical_parts(character: str) -> list[int]:
    """Hangul's syllables follow a formula."""
    parts = unicodedata.decomposition(character)
    if parts.startswith("<") or "\uac00" <= character <= "\ud7a3":
        return []
    return [int(each, 16) for each in parts.split()]


def _packed(code: int, first: int, second: int = 0) -> int:
    return code << 42 | first << 21 | second


def _array(comment: str, declaration: str, items: Iterable[int]) -> str:
    lines = textwrap.fill(", ".join(map(hex, items)), 100)
    return f"// {comment}\nconstexpr {declaration}[] = {{\n{lines}}};\n"


def tables() -> str:
    parts = {each: _canonical_parts(each) for each in CHARACTERS}
    capitals = [each for each in CHARACTERS if not parts[each] and each.lower() != each]
    return "\n".join(
        [
            f"// Written by `make unicode`, from version {VERSION} of the Unicode Character "
            "Database.\n// Its data is (c) Unicode, Inc.: see unicode_license.txt.\n",
            _array(
                "Where a run starts << 11 | its combining class << 3 | its CharacterKind",
                "uint32_t kRuns",
                _runs(),
            ),
            _array(
                "A character << 42 | its first part << 21 | its second part, or 0",
                "uint64_t kDecompositions",
                (_packed(ord(each), *own) for each, own in parts.items() if own),
            ),
            _array(
                "A character without parts << 42 | its lower case << 21",
                "uint64_t kLowerCases",
                (_packed(ord(each), ord(each.lower())) for each in capitals),
            ),
        ]
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="only say whether they are current")
    check = parser.parse_args().check
    if unicodedata.unidata_version != VERSION:
        sys.exit(f"This Python has Unicode {unicodedata.unidata_version}, and not {VERSION}.")
    if not check:
        TABLES.write_text(tables())
    elif TABLES.read_text() != tables():
        sys.exit(f"{TABLES.relative_to(ROOT)} is out of date. Run `make unicode`.")
    return 0


if __name__ == "__main__":
    sys.exit(main())

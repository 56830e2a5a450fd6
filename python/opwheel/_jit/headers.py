"""Reads off a source's text what no tool lists: the files that it looks for and may not find."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

_INCLUDES = rb"(?:#\s*(?:include(?:_next)?|import|embed)|__has_(?:include(?:_next)?|embed)\s*\()\s*"
_NAME = rb'["<]([^">\n\0]+)[">]'
_BY_NAME = re.compile(_INCLUDES + _NAME)
_BY_MACRO = re.compile(_INCLUDES + rb"\b([A-Za-z_]\w*)")
_ASKED_ABOUT = re.compile(rb"__has_include(?:_next)?\s*\(\s*" + _NAME)
_DEFINITION = re.compile(rb"(?:#\s*define\s+|^-D\s*)(\w+)[\s=]+" + _NAME, re.MULTILINE)
_ASSEMBLY = re.compile(rb"\b(__)?asm|incbin|\.include\b", re.IGNORECASE)
_ASSEMBLER_FILE = re.compile(
    rb'\.(?:incbin|include)(?:\s|\\t)*\\?"([^"\n\0]+?)\\?"', flags=re.IGNORECASE
)


def included_by(text: bytes) -> set[str]:
    return set(map(os.fsdecode, _BY_NAME.findall(text)))


def asked_about_by(text: bytes) -> set[str]:
    return set(map(os.fsdecode, _ASKED_ABOUT.findall(text)))


def macros_included_by(text: bytes) -> set[bytes]:
    return set(_BY_MACRO.findall(text))


def values_of(macros: set[bytes], texts: Iterable[bytes]) -> set[str]:
    """`texts` may also be flags, one a line."""
    defined = (each for text in texts for each in _DEFINITION.findall(text))
    return {os.fsdecode(name) for macro, name in defined if macro in macros}


def may_have_assembly(texts: Iterable[bytes]) -> bool:
    return any(map(_ASSEMBLY.search, texts))


def assembler_files_in(preprocessed: bytes) -> set[str]:
    """Clang's assembler lists nothing, and under -flto GCC's has not run yet."""
    joined = re.sub(rb'(?<!\\)"(?:\s|(?<=\n)# \d.*)*"', b"", preprocessed)
    return set(map(os.fsdecode, _ASSEMBLER_FILE.findall(joined)))


def scan(texts: Iterable[bytes], folders: Sequence[Path]) -> dict[Path, bytes]:
    """The headers in `folders` that these sources seem to include, before a compiler has said."""
    names: set[str] = set()
    found: dict[Path, bytes] = {}
    queue = [(Path(), text) for text in texts]
    for inside, text in queue:
        included = included_by(text)
        for name in {*included, *(str(inside / name) for name in included)} - names:
            names.add(name)
            for file in (folder / name for folder in folders or [Path("/")]):
                with suppress(OSError):
                    if file.is_file() and file.resolve() not in found:
                        found[file.resolve()] = content = file.read_bytes()
                        queue.append((Path(name).parent, content))
    return found

"""Reads the headers of ELF, Mach-O and PE files."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

_MACHO_SEGMENT = 0x19
_PE_BY_ORDINAL = 1 << 63


def _end_of_elf(content: bytes) -> int:
    # The table of sections comes last in the file.
    offset, entry_size, entries = struct.unpack_from("<40xQ10xHH2x", content)
    return offset + entry_size * entries


def _end_of_macho(content: bytes) -> int:
    commands, size_of_commands = struct.unpack_from("<16xII8x", content)
    at, end = 32, 32 + size_of_commands
    for _ in range(min(commands, size_of_commands // 8)):
        kind, size = struct.unpack_from("<II", content, at)
        if kind == _MACHO_SEGMENT:
            end = max(end, sum(struct.unpack_from("<40xQQ", content, at)))
        at += size
    return end


class _Section(NamedTuple):
    address: int
    size: int
    offset: int


def _pe_header(content: bytes) -> int:
    return struct.unpack_from("<60xI", content)[0]


def _pe_sections(content: bytes) -> list[_Section]:
    header = _pe_header(content)
    count, skipped = struct.unpack_from("<6xH12xH", content, header)
    places = (header + 24 + skipped + 40 * index for index in range(count))
    return [_Section(*struct.unpack_from("<12xIII16x", content, at)) for at in places]


def _end_of_pe(content: bytes) -> int:
    return max((each.offset + each.size for each in _pe_sections(content)), default=0)


_FORMATS = {b"\x7fELF\x02\x01": _end_of_elf, b"\xcf\xfa\xed\xfe": _end_of_macho, b"MZ": _end_of_pe}


def is_cut_short(content: bytes) -> bool:
    """Whether its headers promise more than it has. False for a file of another format."""
    ends = (end_of(content) for magic, end_of in _FORMATS.items() if content.startswith(magic))
    try:
        return next(ends, 0) > len(content)
    except struct.error:
        return True


def pe_imports(content: bytes) -> dict[str, list[str]]:
    """The DLLs that a 64-bit DLL needs, each with the names that it takes from there.

    Raises ValueError if the file is damaged.
    """

    def offset_of(address: int) -> int:
        (at,) = (
            s.offset + address - s.address for s in sections if 0 <= address - s.address < s.size
        )
        return at

    def text(address: int) -> str:
        start = offset_of(address)
        return content[start : content.index(0, start)].decode(errors="replace")

    def table(layout: str, address: int) -> Iterator[tuple[int, ...]]:
        places = itertools.count(offset_of(address), struct.calcsize(layout))
        return itertools.takewhile(any, (struct.unpack_from(layout, content, at) for at in places))

    def names(lookups: int) -> list[str]:
        return [text(entry + 2) for (entry,) in table("<Q", lookups) if not entry & _PE_BY_ORDINAL]

    try:
        sections = _pe_sections(content)
        (address,) = struct.unpack_from("<144xI", content, _pe_header(content))
        dlls = table("<I8xII", address) if address else ()
        return {text(name): names(lookups or slots) for lookups, name, slots in dlls}
    except struct.error as error:
        raise ValueError(error) from None

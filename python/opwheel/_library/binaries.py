"""Reads the headers of ELF, Mach-O and PE files."""

from __future__ import annotations

import struct

_MACHO_SEGMENT = 0x19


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


def _end_of_pe(content: bytes) -> int:
    (header,) = struct.unpack_from("<60xI", content)
    count, skipped = struct.unpack_from("<6xH12xH", content, header)
    sections = (header + 24 + skipped + 40 * index for index in range(count))
    return max((sum(struct.unpack_from("<16xII16x", content, at)) for at in sections), default=0)


_FORMATS = {b"\x7fELF\x02\x01": _end_of_elf, b"\xcf\xfa\xed\xfe": _end_of_macho, b"MZ": _end_of_pe}


def is_cut_short(content: bytes) -> bool:
    """Whether its headers promise more than it has. False for a file of another format."""
    ends = (end_of(content) for magic, end_of in _FORMATS.items() if content.startswith(magic))
    try:
        return next(ends, 0) > len(content)
    except struct.error:
        return True


def pe_imports(content: bytes) -> dict[str, list[str]]:
    """The DLLs that a DLL needs, each with the names that it takes from there.

    Raises ValueError if the file is damaged.
    """
    import pefile  # a dependency on Windows alone

    if is_cut_short(content):
        raise ValueError(f"it ends after {len(content)} bytes")
    try:
        needed = getattr(pefile.PE(data=content), "DIRECTORY_ENTRY_IMPORT", [])
    except pefile.PEFormatError as error:
        raise ValueError(error) from None
    return {
        each.dll.decode(): [x.name.decode() for x in each.imports if not x.import_by_ordinal]
        for each in needed
    }

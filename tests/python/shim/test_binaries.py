"""Reading the headers of each system's files, on every system."""

import struct

import pytest

import opwheel
from opwheel._library.binaries import is_cut_short, pe_imports
from support.small_dll import small_dll

IMPORTS = {"torch_cpu.dll": ["aoti_torch_check", "?globalContext@at@@YAAEAVContext@1@XZ"]}
IMPORTS["KERNEL32.dll"] = ["GetLastError"]


def small_dylib():
    uuid = struct.pack("<II16x", 0x1B, 24)
    segments = [(b"__TEXT", 0, 256), (b"__LINKEDIT", 256, 44)]
    commands = uuid + b"".join(struct.pack("<II16s16xQQ16x", 0x19, 72, *each) for each in segments)
    header = struct.pack("<IIIIII8x", 0xFEEDFACF, 0x0100000C, 0, 6, 3, len(commands))
    return (header + commands).ljust(300, b"\0")


@pytest.mark.parametrize("content", [small_dll(IMPORTS), small_dylib()], ids=["PE", "Mach-O"])
def test_every_truncation_is_found(content):
    assert not is_cut_short(content)
    assert not is_cut_short(content + b"a signature")
    assert [size for size in range(4, len(content)) if not is_cut_short(content[:size])] == []


def test_this_systems_library():
    content = opwheel.library_path().read_bytes()
    assert not is_cut_short(content)
    assert all(is_cut_short(content[:size]) for size in (8, 200, 5000, len(content) - 1))


def test_imports_of_a_dll():
    assert pe_imports(small_dll(IMPORTS)) == IMPORTS
    assert pe_imports(small_dll()) == {}


@pytest.mark.parametrize("size", [0, 70, 400, 540, 620])
def test_imports_of_a_damaged_dll(size):
    with pytest.raises(ValueError):
        pe_imports(small_dll(IMPORTS)[:size])

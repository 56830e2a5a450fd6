"""Writes a small but real Windows DLL, so that no test needs a compiler for one."""

import struct

_ADDRESS, _FILE_ALIGNMENT, _CODE_BYTES = 0x1000, 0x200, 16


def _import_tables(imports, address):
    """The list of DLLs, and after it the names and slots that it points to."""
    start, dlls, rest = address + 20 * (len(imports) + 1), b"", bytearray()

    def place(data):
        rest.extend(bytes(-(start + len(rest)) % 8) + data)
        return start + len(rest) - len(data)

    for dll, functions in imports.items():
        names = [place(b"\0\0" + function.encode() + b"\0") for function in functions]
        slots = struct.pack(f"<{len(names) + 1}Q", *names, 0)
        dlls += struct.pack("<I8xII", place(slots), place(dll.encode() + b"\0"), place(slots))
    return dlls + bytes(20) + rest


def small_dll(imports=None, starts=True, raises=None, machine=0x8664, text=b""):
    """`imports` maps DLLs to their functions. DllMain returns `starts`, or raises a status."""
    imports = {**({"kernel32.dll": ["RaiseException"]} if raises else {}), **(imports or {})}
    tables = _import_tables(imports, _ADDRESS + _CODE_BYTES)
    code = struct.pack("<BIB", 0xB8, starts, 0xC3)  # mov eax, starts; ret
    if raises:
        # mov ecx, raises; xor edx, edx; xor r8d, r8d; jmp [the first slot]
        code = struct.pack("<BI", 0xB9, raises) + bytes.fromhex("31d2 4531c0 ff25")
        (slot,) = struct.unpack_from("<16xI", tables)
        code += struct.pack("<i", slot - (_ADDRESS + len(code) + 4))
    dll_main = code.ljust(_CODE_BYTES, b"\0")
    section = dll_main + tables + text
    section += bytes(-len(section) % _FILE_ALIGNMENT)
    assert len(section) <= _ADDRESS

    directories = struct.pack("<8xII112x", _ADDRESS + len(dll_main), len(tables))
    optional = struct.pack("<H14xI4xQII", 0x20B, _ADDRESS, 0x190000000, _ADDRESS, _FILE_ALIGNMENT)
    # Windows 6, the sizes of the image and its headers, a console program, and 16 directories.
    optional += struct.pack("<H6xH6xII4xH38xI", 6, 6, 2 * _ADDRESS, _FILE_ALIGNMENT, 3, 16)
    optional += directories
    is_large_dll, is_any_access = 0x2022, 0xE0000060
    headers = struct.pack("<2s58xI", b"MZ", 64)
    headers += struct.pack("<4sHH12xHH", b"PE", machine, 1, len(optional), is_large_dll) + optional
    layout = (len(section), _ADDRESS, len(section), _FILE_ALIGNMENT)
    headers += struct.pack("<8s4I12xI", b".all", *layout, is_any_access)
    return headers.ljust(_FILE_ALIGNMENT, b"\0") + section

"""Reads ELF, PE and Mach-O files with LIEF. Nothing else here knows a format's structures."""

from __future__ import annotations

import io

import lief
from lief import ELF, PE, MachO

from .binary import Binary, Import

_ELF = b"\x7fELF"
_PE = b"MZ"
_MACH_O = (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_DYNAMIC_LOOKUP_ORDINAL = 0xFE

# Its remarks would mix with the faults.
lief.logging.disable()


class Unreadable(Exception):
    pass


def is_native(content: bytes) -> bool:
    return content.startswith((_ELF, _PE, *_MACH_O))


def describe(content: bytes) -> Binary:
    stream = io.BytesIO(content)
    if content.startswith(_ELF) and (elf := ELF.parse(stream)):
        return _describe_elf(elf, len(content))
    if content.startswith(_PE) and (pe := PE.parse(stream)):
        return _describe_pe(pe, len(content))
    if content.startswith(_MACH_O) and (slices := MachO.parse(stream)):
        if len(slices) != 1:
            raise Unreadable(f"it holds {len(slices)} architectures, and torch has one")
        return _describe_mach_o(next(iter(slices)), len(content))
    raise Unreadable("it is no ELF, PE or Mach-O file")


def _text(name: str | bytes) -> str:
    return name if isinstance(name, str) else name.decode(errors="backslashreplace")


def _require_whole(size: int, ends: list[int]) -> None:
    # LIEF describes what there is of such a file, and that may break no rule.
    if not ends or max(ends) > size:
        raise Unreadable(f"it is cut short, after {size} bytes")


def _machine(code: object) -> str:
    """Of one of LIEF's enumerations, which gives a number for a machine that it does not know."""
    return str(code).rpartition(".")[2].lower().replace("amd64", "x86_64")


def _describe_elf(file: ELF.Binary, size: int) -> Binary:
    header = file.header
    table_end = header.section_header_offset + header.section_header_size * header.numberof_sections
    _require_whole(size, [table_end])
    _require_whole(size, [x.file_offset + x.physical_size for x in file.segments])
    providers = {
        _text(version.name): need.name
        for need in file.symbols_version_requirement
        for version in need.get_auxiliary_symbols()
    }

    def imported(symbol: ELF.Symbol) -> Import:
        version = symbol.symbol_version and symbol.symbol_version.symbol_version_auxiliary
        provider = providers.get(_text(version.name), "") if version else ""
        return Import(_text(symbol.name), provider, symbol.binding == ELF.Symbol.BINDING.WEAK)

    symbols = [x for x in file.dynamic_symbols if x.binding != ELF.Symbol.BINDING.LOCAL]
    entries = list(file.dynamic_entries)
    flags = {flag for x in entries if isinstance(x, ELF.DynamicEntryFlags) for flag in x.flags}
    binds_now = file.has(ELF.DynamicEntry.TAG.BIND_NOW) or any(
        flag in flags
        for flag in (ELF.DynamicEntryFlags.FLAG.BIND_NOW, ELF.DynamicEntryFlags.FLAG.NOW)
    )
    stacks = [x for x in file.segments if x.type == ELF.Segment.TYPE.GNU_STACK]
    if not stacks:
        executable_stack = "no GNU_STACK"
    else:
        executable_stack = "GNU_STACK is RWE" if stacks[0].has(ELF.Segment.FLAGS.X) else ""
    return Binary(
        system="linux",
        machine=_machine(header.machine_type),
        own_name="".join(_text(x.name) for x in entries if isinstance(x, ELF.DynamicSharedObject)),
        dependencies=[_text(name) for name in file.libraries],
        imports=[imported(symbol) for symbol in symbols if symbol.shndx == 0],
        exports=[_text(symbol.name) for symbol in symbols if symbol.shndx != 0],
        sections=[_text(section.name) for section in file.sections],
        search_paths=[_text(x.rpath) for x in entries if isinstance(x, ELF.DynamicEntryRpath)]
        + [_text(x.runpath) for x in entries if isinstance(x, ELF.DynamicEntryRunPath)],
        debug_paths=[],
        loose_bindings=[] if binds_now else ["no BIND_NOW"],
        executable_stack=executable_stack,
        versions=list(providers),
    )


def _describe_pe(file: PE.Binary, size: int) -> Binary:
    _require_whole(size, [x.pointerto_raw_data + x.sizeof_raw_data for x in file.sections])
    libraries: list[PE.Import | PE.DelayImport] = [*file.imports, *file.delay_imports]
    imports = []
    for library in libraries:
        for entry in library.entries:
            name = f"#{entry.ordinal}" if entry.is_ordinal else _text(entry.name)
            imports.append(Import(name, _text(library.name).lower()))
    table = file.get_export()
    no_execute = file.optional_header.has(PE.OptionalHeader.DLL_CHARACTERISTICS.NX_COMPAT)
    return Binary(
        system="windows",
        machine=_machine(file.header.machine),
        own_name="",
        dependencies=[_text(library.name).lower() for library in libraries],
        imports=imports,
        exports=[_text(x.name) or f"#{x.ordinal}" for x in table.entries] if table else [],
        sections=[_text(section.name) for section in file.sections],
        search_paths=[],
        debug_paths=[_text(x.filename) for x in file.debug if isinstance(x, PE.CodeViewPDB)],
        loose_bindings=[f"delayed load of {_text(x.name)}" for x in file.delay_imports],
        executable_stack="" if no_execute else "no NX_COMPAT",
        versions=[],
    )


def _describe_mach_o(file: MachO.Binary, size: int) -> Binary:
    _require_whole(size, [x.file_offset + x.file_size for x in file.segments])
    own = [x.name for x in file.libraries if x.command == MachO.LoadCommand.TYPE.ID_DYLIB]
    needed = [x.name for x in file.libraries if x.command != MachO.LoadCommand.TYPE.ID_DYLIB]
    # A symbol names its provider by its place among the dependencies, counted from 1.
    providers = dict(enumerate(needed, 1))
    ordinals = {
        _text(symbol.name).removeprefix("_"): symbol.library_ordinal
        for symbol in file.symbols
        if symbol.category == MachO.Symbol.CATEGORY.UNDEFINED
    }
    loose = [f"dynamic lookup of {x}" for x in ordinals if ordinals[x] == _DYNAMIC_LOOKUP_ORDINAL]
    if not file.header.has(MachO.Header.FLAGS.TWOLEVEL):
        loose = ["flat namespace"]
    # A file with chained fixups has no such table.
    for binding in file.dyld_info.bindings if file.dyld_info else []:
        if binding.binding_class == MachO.DyldBindingInfo.CLASS.LAZY and binding.symbol:
            loose.append(f"lazy binding of {_text(binding.symbol.name).removeprefix('_')}")
    if file.build_version:
        oldest = file.build_version.minos
    elif file.version_min:
        oldest = file.version_min.version
    else:
        raise Unreadable("it names no oldest macOS")
    executable_stack = file.header.has(MachO.Header.FLAGS.ALLOW_STACK_EXECUTION)
    return Binary(
        system="macos",
        machine=_machine(file.header.cpu_type),
        own_name="".join(own),
        dependencies=needed,
        imports=[Import(name, providers.get(ordinal, "")) for name, ordinal in ordinals.items()],
        exports=[_text(x.name).removeprefix("_") for x in file.symbols if x.has_export_info],
        sections=[_text(section.name) for section in file.sections],
        search_paths=[rpath.path for rpath in file.rpaths],
        debug_paths=[],
        loose_bindings=loose,
        executable_stack="ALLOW_STACK_EXECUTION" if executable_stack else "",
        versions=["macOS_" + ".".join(map(str, oldest)).removesuffix(".0")],
    )

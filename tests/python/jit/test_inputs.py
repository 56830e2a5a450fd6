"""Whatever the compiler, the assembler or the linker reads counts."""

import os
import shutil
from pathlib import Path

import pytest

from opwheel import OpwheelError
from opwheel._base.libtorch import installed_libtorch
from opwheel._jit.flags import parse_flags
from opwheel._jit.plan import Target
from opwheel._jit.recipe import Recipe, Source
from opwheel._jit.user_library import build_user_library
from support.processes import output_of, run

from .workshop import ANSWER, answer_of

BY_MACRO = '#define NAME "value.h"\n#include NAME\n' + ANSWER % "VALUE"
LINKED = "int value();\n" + ANSWER % "value()"
EMBEDDED = r"""
#define EMBED(how, file) asm(".section .rodata\nblob: ." #how " \"" file "\"\n.text");
%s
extern "C" __attribute__((visibility("hidden"))) const char blob[];
extern "C" int answer() { return blob[0]; }
"""


@pytest.fixture(autouse=True)
def plain_folder(shop, tmp_path, monkeypatch):
    """A search path cannot hold the workshop's name, which has a colon."""
    (tmp_path / "a b").mkdir()
    monkeypatch.chdir(tmp_path / "a b")
    monkeypatch.setenv("CCACHE_DIR", str(tmp_path / "ccache"))


def write(name, text):
    """File times stay as they were, and so must not be relied on."""
    file = Path(name)
    file.parent.mkdir(parents=True, exist_ok=True)
    before = file.exists() and file.stat()
    file.write_text(text)
    if before:
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    return file.absolute()


def build(text, cflags="", ldflags=""):
    sources = (Source(write("src/a.cpp", text)),)
    recipe = Recipe("a", sources, parse_flags("", [cflags]), ldflags=parse_flags("", [ldflags]))
    return build_user_library(recipe, Target(installed_libtorch(), with_cuda=False)).path


def answer(text, **flags):
    library = build(text, **flags)
    stamp = library.stat().st_ino, library.stat().st_mtime_ns
    assert build(text, **flags) == library
    assert (library.stat().st_ino, library.stat().st_mtime_ns) == stamp
    return answer_of(library)


def make_library(value, command):
    write("value.cpp", f"int value() {{ return {value}; }}")
    output_of(run("sh", "-ec", f"mkdir -p early late; c++ -fPIC -c value.cpp; {command}"))


@pytest.mark.parametrize(
    "compiler, cflags",
    [
        ("g++ -isystem early -isystem late", ""),
        ("clang++ -idirafter early -idirafter late", ""),
        ("ccache g++ -Iearly -Ilate", ""),
        ("g++ @outer.rsp", "-MMD -MP"),
        ("./wrapper", ""),
    ],
)
def test_a_header_is_edited_and_then_shadowed(monkeypatch, compiler, cflags):
    write("outer.rsp", "@inner.rsp")
    write("inner.rsp", "-isystem early -isystem late")
    script = f'#!/bin/sh\nexec g++ -isystem "{Path.cwd()}/early" -isystem "{Path.cwd()}/late" "$@"'
    write("wrapper", script).chmod(0o755)
    monkeypatch.setenv("CXX", compiler)
    # ccache does not trust a header that is newer than the compiler's start.
    monkeypatch.setenv("CCACHE_SLOPPINESS", "include_file_mtime,include_file_ctime")
    for value, folder in enumerate(["late", "late", "early"]):
        write(f"{folder}/value.h", f"#define VALUE {value}")
        assert answer(BY_MACRO, cflags=cflags) == value


def test_a_new_header_shadows_one_that_only_the_system_s_include():
    text = "#include <cstddef>\n#ifndef VALUE\n#define VALUE 1\n#endif\n" + ANSWER % "VALUE"
    assert answer(text, cflags="-Iinc") == 1
    write("inc/stddef.h", "#include_next <stddef.h>\n#define VALUE 2")
    assert answer(text, cflags="-Iinc") == 2


def test_a_new_header_lies_beside_the_one_that_includes_it_by_a_macro():
    write("inc/value.h", "#define VALUE 1")
    write("inc/inner/first.h", BY_MACRO)
    assert answer("#include <inner/first.h>", cflags="-Iinc") == 1
    write("inc/inner/value.h", "#define VALUE 2")
    assert answer("#include <inner/first.h>", cflags="-Iinc") == 2


def test_a_header_that_was_asked_about_by_a_macro():
    text = f"#if __has_include(NAME)\n{ANSWER % 2}#else\n{ANSWER % 1}#endif"
    assert answer(text, cflags="'-DNAME=<config.h>' -isystem inc") == 1
    write("inc/config.h", "")
    assert answer(text, cflags="'-DNAME=<config.h>' -isystem inc") == 2


def test_a_link_to_a_header_is_turned_to_another(monkeypatch):
    monkeypatch.setenv("CXX", "g++ -isystem a-long-name")
    link = write("a-long-name/value.h", "")
    for value in 1, 2:
        link.unlink()
        link.symlink_to(write(f"{value}.h", f"#define VALUE {value}"))
        assert answer(BY_MACRO) == value


def test_a_response_file_in_cxx(monkeypatch):
    monkeypatch.setenv("CXX", f"g++ '@{Path.cwd()}/flags.rsp'")
    for value in 1, 2:
        write("flags.rsp", f"-DVALUE={value}")
        assert answer(ANSWER % "VALUE") == value


def test_a_variable_that_steers_the_compiler(monkeypatch):
    monkeypatch.setenv("CXX", "clang++")
    for value in 1, 2:
        monkeypatch.setenv("CCC_OVERRIDE_OPTIONS", f"#+-DVALUE={value}")
        assert answer(ANSWER % "VALUE") == value


@pytest.mark.parametrize(
    "compiler, cflags, use",
    [
        ("g++", "", 'EMBED(incbin, "{}/data/blob")'),
        ("g++", "-flto", 'EMBED(incbin, "{}/data/blob")'),
        ("clang++", "-Idata", 'EMBED(incbin, "blob")'),
        ("ccache g++", "-Idata", 'EMBED(include, "bytes.s")'),
        # Only the assembler knows this name.
        (
            "g++",
            "-Idata",
            r'asm(".section .rodata\nblob:\n.irp f,blob\n.incbin \"\\f\"\n.endr\n.text");',
        ),
    ],
)
def test_a_file_that_the_assembler_reads(monkeypatch, compiler, cflags, use):
    monkeypatch.setenv("CXX", compiler)
    for value in 65, 66:
        write("data/blob", chr(value))
        write("data/bytes.s", f".byte {value}\n")
        assert answer(EMBEDDED % use.format(Path.cwd()), cflags=cflags) == value


@pytest.mark.parametrize("linker", ["bfd", "lld", "with no list"])
def test_a_thin_archive_s_member(shop, linker):
    if linker == "with no list":
        refusal = 'case "$*" in *--help*|*--dependency-file*) exit 1; esac\nfolder='
        shop.compiler.write_text(shop.compiler.read_text().replace("folder=", refusal))
    ldflags = "-Llate -lvalue" + f" -fuse-ld={linker}" * (linker != "with no list")
    make_library(1, "ar rcsT late/libvalue.a value.o")
    assert answer(LINKED, ldflags=ldflags) == 1
    make_library(2, "")
    assert answer(LINKED, ldflags=ldflags) == 2


@pytest.mark.parametrize(
    "compiler, ldflags",
    [
        ("g++ -Learly -Llate", "-lvalue"),
        ("g++", "-Wl,@link.rsp"),
        ("clang++", "-Learly -Llate -lscript"),
    ],
)
def test_a_library_is_edited_and_then_shadowed(monkeypatch, compiler, ldflags):
    monkeypatch.setenv("CXX", compiler)
    write("link.rsp", "-Learly -Llate -lvalue")
    write("late/libscript.so", "INPUT(-lvalue)")
    for value, folder in enumerate(["late", "late", "early"]):
        make_library(value, f"ar rcs {folder}/libvalue.a value.o")
        assert answer(LINKED, ldflags=ldflags) == value


def test_a_linker_script_that_poses_as_a_library():
    for value in 1, 2:
        make_library(value, f"mv value.o late/{value}.o")
    for value in 1, 2:
        write("late/libscript.so", f'INPUT("{Path.cwd()}/late/{value}.o")')
        assert answer(LINKED, ldflags="-Llate -lscript") == value


def test_what_a_build_writes_or_only_mentions_does_not_count(shop):
    data = write("data.bin", "one")
    flags = dict(cflags=f"'-DDATA={data}'", ldflags=f"'-Wl,-Map={write('a.map', '')}'")
    library = build(ANSWER % 1, **flags)
    write("data.bin", "two")
    assert (build(ANSWER % 1, **flags), shop.compiles()) == (library, 1)


def test_a_machine_with_no_compiler_needs_the_user_s_headers_and_not_the_system_s(monkeypatch):
    write("system/value.h", "#define VALUE 1")
    write("src/own.h", "")
    wrapper = write("wrapper", f'#!/bin/sh\nexec g++ -isystem "{Path.cwd()}/system" "$@"')
    wrapper.chmod(0o755)
    monkeypatch.setenv("CXX", str(wrapper))
    library = build('#include "own.h"\n' + BY_MACRO)
    shutil.rmtree("system")
    assert build('#include "own.h"\n' + BY_MACRO) == library

    monkeypatch.delenv("CXX")
    monkeypatch.setenv("PATH", "/nowhere")
    write("system/value.h", "another release's")
    assert build('#include "own.h"\n' + BY_MACRO) == library
    write("src/own.h", "edited")
    with pytest.raises(OpwheelError, match=r"no C\+\+ compiler"):
        build('#include "own.h"\n' + BY_MACRO)

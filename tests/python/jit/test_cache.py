"""What is built again, and what is not."""

import os
import shutil
from pathlib import Path

import pytest
import torch

from opwheel._base.libtorch import Libtorch, TorchBuild
from opwheel._jit.plan import Plan, Target
from opwheel._jit.recipe import Recipe, Source
from support.processes import output_of, run, run_python

from .workshop import ANSWER, answer_of


@pytest.fixture
def project(shop):
    shop.write(
        "src/a.cpp", '#include "inner/first.h"\n#include NAMED\n' + ANSWER % "FIRST + BY_MACRO"
    )
    shop.write(
        "src/inner/first.h",
        '#include "../second.h"\n#include <third.h>\n#define FIRST SECOND + THIRD',
    )
    shop.write("src/second.h", "#define SECOND 1")
    shop.write("late/third.h", "#define THIRD 10")
    shop.write("late/by macro.h", "#define BY_MACRO 100")
    return "src/a.cpp", "-I", "early", "-I", "late", "--cflags='-DNAMED=\"by macro.h\"'"


@pytest.mark.parametrize(
    "name, text, answer",
    [
        ("src/a.cpp", ANSWER % 5, 5),
        ("src/second.h", "#define SECOND 2", 112),
        ("late/third.h", "#define THIRD 20", 121),
        ("late/by macro.h", "#define BY_MACRO 200", 211),
        ("early/third.h", "#define THIRD 30", 131),
    ],
)
def test_an_edit_is_seen_and_undoing_it_builds_nothing(shop, project, name, text, answer):
    first, file = shop.build(*project), shop.root / name
    assert answer_of(first) == 111
    before = file.exists() and (file.read_text(), file.stat())
    shop.write(name, text)
    if before:
        os.utime(file, ns=(before[1].st_atime_ns, before[1].st_mtime_ns))
    assert answer_of(shop.build(*project)) == answer

    file.write_text(before[0]) if before else file.unlink()
    assert shop.build(*project) == first
    assert shop.compiles() == 2


def test_times_folders_and_unrelated_files_do_not_count(shop, project, tmp_path):
    first, calls = shop.build(*project), shop.calls()
    for name in "src", "late":
        shutil.copytree(name, tmp_path / "copy" / name, copy_function=shutil.copy)
    (tmp_path / "copy/src/unused.h").write_text("#error")
    assert shop.build(*project, cwd=tmp_path / "copy") == first
    assert shop.calls() == calls

    (tmp_path / "copy/src/second.h").write_text("#define SECOND 3")
    assert answer_of(shop.build(*project, cwd=tmp_path / "copy")) == 113


def test_a_header_that_was_only_asked_about(shop):
    source = shop.write(
        "a.cpp", f'#if __has_include("config.h")\n{ANSWER % 2}#else\n{ANSWER % 1}#endif'
    )
    assert answer_of(shop.build(source)) == 1
    shop.write("config.h", "")
    assert answer_of(shop.build(source)) == 2


@pytest.mark.parametrize(
    "flags, variables",
    [
        ("-isystem inc", {}),
        ("-iquote inc", {}),
        ("-include inc/value.h -Iinc", {}),
        ("@flags.rsp", {}),
        ("-g", dict(CPLUS_INCLUDE_PATH="inc")),
        ("-Iinc", dict(CXX="ccache c++", CCACHE_BASEDIR="/")),
    ],
)
def test_headers_that_only_the_compiler_finds(shop, tmp_path, flags, variables):
    # A search path cannot hold the workshop's name, which has a colon.
    (tmp_path / "inc").mkdir()
    (tmp_path / "flags.rsp").write_text("-Iinc")
    source = shop.write("a.cpp", '#define NAME "value.h"\n#include NAME\n' + ANSWER % "VALUE")
    for value in 1, 2:
        (tmp_path / "inc/value.h").write_text(f"#define VALUE {value}")
        library = shop.build(source, f"--cflags={flags}", cwd=tmp_path, **variables)
        assert answer_of(library) == value
    assert shop.build(source, f"--cflags={flags}", cwd=tmp_path, **variables) == library


@pytest.mark.parametrize(
    "flags",
    [
        "libvalue.a",
        "-L. -lvalue",
        "-L . -l value",
        "-Wl,-L. -l:libvalue.a",
        "-Wl,--whole-archive,libvalue.a,--no-whole-archive",
    ],
)
def test_a_static_library_counts(shop, flags):
    source = shop.write("a.cpp", "int value();\n" + ANSWER % "value()")
    for value in 1, 2:
        shop.write("value.cpp", f"int value() {{ return {value}; }}")
        output_of(run("sh", "-ec", "c++ -fPIC -c value.cpp; ar rcs libvalue.a value.o"))
        assert answer_of(shop.build(source, f"--ldflags={flags}")) == value


def test_the_user_s_version_script_rules_and_counts(shop):
    source = shop.write("a.cpp", ANSWER % 1)
    for version in "ONE", "TWO":
        shop.write("a.map", f"{version} {{ global: answer; local: *; }};")
        library = shop.build(source, "--ldflags=-Wl,--version-script=a.map")
        assert f"answer@@{version}" in output_of(run("nm", "--dynamic", library))


def test_every_word_of_cxx_counts(shop):
    source = shop.write("a.cpp", "#ifdef __clang__\n#define V 3\n#endif\n" + ANSWER % "V")
    compilers = ["env g++ -D V=1", "env g++ -D V=2", "env clang++ -D V=2"]
    assert [answer_of(shop.build(source, CXX=each)) for each in compilers] == [1, 2, 3]


def test_sources_of_one_name(shop):
    first = shop.write("one/a.cpp", "int value();\n" + ANSWER % "value()")
    assert answer_of(shop.build(first, shop.write("two/a.cpp", "int value() { return 2; }"))) == 2


def test_flags_and_the_compiler_count(shop):
    source = shop.write("a.cpp", ANSWER % "VALUE")
    assert [answer_of(shop.build(source, f"--cflags=-DVALUE={n}")) for n in (1, 2)] == [1, 2]
    shop.compiler.write_text(shop.compiler.read_text().replace('"$@" ||', '"$@" -DVALUE=3 ||'))
    assert answer_of(shop.build(source, "--cflags=-DVALUE=1")) == 3


def test_torch_s_version_abi_and_build_count(tmp_path):
    def key(version="2.5.1", abi="new", content="one"):
        (tmp_path / "libc10.so").write_text(content)
        target = Target(Libtorch(TorchBuild(version, abi), tmp_path, tmp_path), with_cuda=False)
        return Plan(Recipe("a", (Source(Path("a.cpp"), ""),)), target).key

    assert key() == key()
    assert len({key(), key(version="2.6.0"), key(abi="old"), key(content="two")}) == 4


@pytest.mark.parametrize("option", ["-I", "-isystem"])
def test_torch_s_and_the_system_s_headers_are_not_read_on_each_load(shop, option):
    source = shop.write("a.cpp", "#include <c10/macros/Macros.h>\n#include <vector>\n")
    flag = f"{option}{Path(torch.__file__).with_name('include')}"
    library = shop.build(source, f"--cflags={flag}")
    code = f"""
        from opwheel._cli.main import main
        opened = []
        sys.addaudithook(lambda event, details: event == "open" and opened.append(details[0]))
        sys.argv[1:] = ["build", "a.cpp", {f"--cflags={flag}"!r}]
        main()
        print(*opened)
        """
    printed = output_of(run_python(code))
    assert str(library) in printed and "a.cpp" in printed
    assert "Macros.h" not in printed and "vector" not in printed


def test_a_machine_with_no_compiler_takes_what_is_built(shop):
    source = shop.write("a.cpp", ANSWER % 1)
    assert shop.build(source) == shop.build(source, CXX=None, PATH="/nowhere")


@pytest.mark.parametrize("name", ["liba.so", "manifest.json"])
@pytest.mark.parametrize(
    "damage", [lambda file: file.write_bytes(file.read_bytes()[:50]), Path.unlink]
)
def test_a_damaged_entry_is_built_again(shop, name, damage):
    source = shop.write("a.cpp", ANSWER % 1)
    damage(shop.build(source).with_name(name))
    assert answer_of(shop.build(source)) == 1
    shop.build(source)
    assert (shop.compiles(), shop.leftovers()) == (2, [])


def test_other_users_can_read_an_entry(shop):
    before = os.umask(0o022)
    try:
        library = shop.build(shop.write("a.cpp", ANSWER % 1))
    finally:
        os.umask(before)
    assert all(
        path.stat().st_mode & 0o004 for path in [*library.parents[:3], *library.parent.iterdir()]
    )

"""What a build says when it cannot go on. Needs `unshare`, for file systems of its own."""

import shlex
import sys

import pytest

import opwheel
from support.processes import failure_of, output_of, run, run_python

from .workshop import ANSWER, answer_of


@pytest.fixture
def source(shop):
    return shop.write("a.cpp", ANSWER % 1)


@pytest.mark.parametrize(
    "variables, message",
    [
        (dict(CXX=None, PATH="/nowhere"), "Cannot build a: no C++ compiler was found on PATH"),
        (dict(CXX="g++-99"), "CXX is 'g++-99', but there is no such C++ compiler"),
        (dict(CXX="ccache g++-99"), "CXX is 'ccache g++-99', but there is no such C++ compiler"),
        (dict(CXX="'c++"), "which cannot be read (No closing quotation)"),
        (dict(MAX_JOBS="0"), "MAX_JOBS is '0', but must be a positive number"),
    ],
)
def test_bad_environment(shop, source, variables, message):
    assert message in failure_of(shop.try_build(source, **variables))


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["gone.cpp"], "gone.cpp cannot be read (No such file or directory)"),
        (["a.cpp", "-o", "a.cpp"], "-o is a.cpp, which is one of the sources"),
        (["a.cpp", "-o", "no/a.so"], "-o is no/a.so, but there is no folder no"),
        (["a.cpp", "--cflags=-DX='"], "--cflags has"),
        (["a.cpp", "--libtorch", "."], "is not a libtorch folder"),
        (["--cflags=-g"], "--cflags, --cuda-cflags, --ldflags and --cuda go with sources"),
        (["--torch", "1.9"], "torch 1.9 is too old: 1.11 is the oldest that works"),
        (["--torch", "2.4", "--abi", "new"], "torch 2.4 (new C++ ABI) cannot be fetched"),
    ],
)
def test_bad_command(shop, source, arguments, message):
    assert message in failure_of(shop.try_build(*arguments))
    assert (shop.calls(), source.read_text()) == ([], ANSWER % 1)


def test_a_compile_error_is_shown_and_can_be_mended(shop):
    source = shop.write("a.cpp", "\n\n" + ANSWER % "undeclared")
    extension = opwheel.load_extension("mine", source)
    with pytest.raises(opwheel.OpwheelError) as caught:
        _ = extension.answer
    assert str(caught.value).startswith(f"Cannot build mine:\n{source}")
    assert "a.cpp:3:" in str(caught.value) and "undeclared" in str(caught.value)
    assert "-isystem" not in str(caught.value)
    assert shop.leftovers() == []

    source.write_text(ANSWER % 2)
    assert answer_of(extension.__file__) == 2


def test_an_error_in_inline_source_has_the_user_s_line_number(shop):
    with pytest.raises(opwheel.OpwheelError, match=r"main\.cpp:2:\d+: error"):
        _ = opwheel.load_inline("mine", "\nwrong;", no_implicit_headers=True).module


def test_an_error_after_many_warnings_is_shown(shop):
    source = shop.write("a.cpp", "#warning noise\n" * 100 + "#error the cause\n" + "wrong;\n" * 100)
    message = failure_of(shop.try_build(source))
    assert "the cause" in message and len(message.splitlines()) < 90


def test_a_compiler_that_does_not_start_is_not_blamed_on_the_cache(shop, source):
    shop.compiler.write_bytes(b"\0")
    assert f"Cannot build a: {shop.compiler}: Exec format" in failure_of(shop.try_build(source))


def test_a_file_that_is_no_source(shop, source):
    message = failure_of(shop.try_build(source, shop.write("notes.txt", "")))
    assert "notes.txt is not a C++ source" in message


def test_ninja_is_found_off_the_path_and_named_if_missing(shop, source):
    code = """
        import opwheel, os, shutil
        which = shutil.which
        shutil.which = lambda name, path=None: which(
            name, path="/nowhere" if name == "ninja" and not path else path
        )
        try:
            print(os.path.basename(opwheel.load_extension("mine", "a.cpp").__file__))
        except opwheel.OpwheelError as error:
            print(error)
        """
    assert output_of(run_python(code, hidden=["ninja"])).endswith(" -m pip install ninja")
    assert output_of(run_python(code)) == "libmine.so"


def in_own_mounts(shop, mount, *commands):
    """Permissions do not stop root, so these tests mount a file system that only they can see."""
    shop.cache.mkdir(exist_ok=True)
    build = f"{shlex.quote(sys.executable)} -m opwheel build"
    script = "\n".join([f"mount {mount} cache || exit 99", *commands]).replace("BUILD", build)
    return run("unshare", "--map-root-user", "--mount", "sh", "-c", script)


def test_a_read_only_cache_serves_what_it_has_and_refuses_the_rest(shop, source):
    library, read_only = shop.build(source), "--bind -o ro cache"
    assert output_of(in_own_mounts(shop, read_only, "BUILD a.cpp")) == str(library)
    message = failure_of(in_own_mounts(shop, read_only, "BUILD a.cpp --cflags=-g"))
    assert f"Cannot build a: the cache {shop.cache}" in message
    assert "cannot be written (Read-only file system)" in message and "OPWHEEL_CACHE" in message


# The disk fills up at ninja's file, in the compiler, and in the linker.
@pytest.mark.parametrize("size", ["4k", "64k", "1600k"])
def test_a_full_cache_says_so_and_recovers(shop, size):
    shop.write("a.cpp", "char large[1 << 20] = {1};\n" + ANSWER % "large[0]")
    steps = ["BUILD a.cpp && exit 98", "mount -o remount,size=16m cache", "BUILD a.cpp -o a.so"]
    result = in_own_mounts(shop, f"-t tmpfs -o size={size} none", *steps)
    assert answer_of(output_of(result)) == 1
    assert "cannot be written (No space left on device)" in result.stderr
    assert "Traceback" not in result.stderr

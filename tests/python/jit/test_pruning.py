"""Which builds leave the cache, and which must stay."""

import errno
import fcntl
import os
import time

import pytest

from opwheel._base import pruning as _pruning
from opwheel._base.cache import key_of, seal
from opwheel._base.libtorch import installed_libtorch
from opwheel._base.pruning import claim, prune
from opwheel._build import own_library
from support.processes import failure_of

from .workshop import ANSWER, answer_of, printed_by, wait_until

HOUR, DAY = 3600, 24 * 3600
KEEP_TWO = "import opwheel._base.pruning; opwheel._base.pruning._KEPT_OF_A_SERIES = 2\n"
BUILD = (
    KEEP_TWO
    + "import sys, opwheel._cli.main; sys.argv[1:] = ['build', *%r]; opwheel._cli.main.main()"
)


def entry_in(root, number, age, series="edits", name="a"):
    entry = root / f"{name}-{key_of(series, number)}" / key_of(number)
    entry.mkdir(parents=True)
    (entry / "liba.so").write_bytes(bytes(10_000))
    seal(entry / "liba.so", {"series": series} if series else {})
    for file in entry.iterdir():
        os.utime(file, (time.time() - age,) * 2)
    return entry


def existing(entries):
    return [at for at, entry in enumerate(entries) if entry.exists()]


def test_many_edits_leave_few_builds_and_spare_other_flags_and_projects(shop):
    def build(*arguments):
        return printed_by(shop.start(BUILD % (arguments,)))

    shop.write("a.cpp", ANSWER % 0)
    shop.write("other/a.cpp", ANSWER % -1)
    others = [("a.cpp", "--cflags=-g"), ("other/a.cpp",)]
    libraries = [build(*each) for each in others]
    for value in 1, 2, 3, 4:
        shop.write("a.cpp", ANSWER % value)
        assert answer_of(build("a.cpp")) == value
    assert sorted(map(answer_of, shop.cache.rglob("liba.so"))) == [-1, 0, 3, 4]
    assert all(map(os.path.exists, libraries))

    shop.write("a.cpp", "wrong")
    failure_of(shop.try_build("a.cpp"))
    assert len(list((shop.cache / "extensions").iterdir())) == 4


def test_the_least_recently_used_of_a_series_go(shop):
    entries = [entry_in(shop.cache, at, at * HOUR) for at in range(11)]
    imports = "from opwheel._base.pruning import claim; from pathlib import Path"
    printed_by(shop.start(f"{imports}; claim(Path({str(entries[9])!r}))"))
    prune(shop.cache)
    assert existing(entries) == [0, 1, 2, 3, 4, 5, 6, 9]
    assert len(list(shop.cache.iterdir())) == 8


def test_what_nobody_has_used_for_a_month_goes(tmp_path):
    entries = [entry_in(tmp_path, days, days * DAY, series=None) for days in (29, 31, 32)]
    # As by a host, or an older release, which make no claim.
    os.utime(entries[2] / "liba.so", (time.time(), 0))
    prune(tmp_path)
    assert existing(entries) == [0, 2]


def test_a_build_of_our_own_library_removes_the_unused_of_older_releases(shop, monkeypatch):
    def compile_and_link(compiler, sources, libtorch, folder, *others):
        (folder / "entry/libours.so").write_text("built")
        return folder / "entry/libours.so"

    monkeypatch.setattr(own_library, "_compile_and_link", compile_and_link)
    older = [entry_in(shop.cache / "libraries", n, n * DAY, None, "0.0.1") for n in (1, 40)]
    older = [entry.rename(entry.with_name(installed_libtorch().identity)) for entry in older]
    assert own_library.build_own_library(installed_libtorch()).read_text() == "built"
    assert existing([entry.parent for entry in older]) == [0]


def test_the_cache_has_a_size(tmp_path, monkeypatch):
    monkeypatch.setattr(_pruning, "_KEPT_BYTES", 25_000)
    entries = [entry_in(tmp_path, at, at * HOUR, series=None) for at in range(4)]
    prune(tmp_path)
    assert existing(entries) == [0, 1]


def test_a_build_stays_while_a_process_that_found_it_lives(shop):
    library = shop.build(shop.write("a.cpp", ANSWER % 1))
    process = shop.start(BUILD % ["a.cpp"] + "; open('found', 'w'); import signal; signal.pause()")
    wait_until((shop.root / "found").exists)
    for file in library.parent.iterdir():
        os.utime(file, (0, 0))
    prune(shop.cache / "extensions")
    assert library.exists()

    process.kill()
    process.wait()
    prune(shop.cache / "extensions")
    assert list((shop.cache / "extensions").iterdir()) == []


def test_a_running_build_is_left_alone(shop):
    shop.write("a.cpp", ANSWER % 1)
    process = shop.start_held(BUILD % ["a.cpp"])
    prune(shop.cache / "extensions")
    shop.hold.unlink()
    assert (answer_of(printed_by(process)), shop.compiles()) == (1, 1)


def test_what_a_killed_build_left_goes_with_any_other_build(shop):
    shop.write("a.cpp", ANSWER % 1)
    killed = shop.start_held(BUILD % ["a.cpp"])
    os.killpg(killed.pid, 9)
    killed.wait()
    shop.hold.unlink()
    library = shop.build(shop.write("b.cpp", ANSWER % 2))
    assert list((shop.cache / "extensions").iterdir()) == [library.parents[1]]


def test_an_entry_that_is_being_removed_cannot_be_claimed(tmp_path):
    entry = entry_in(tmp_path, 0, 0)
    with (entry / "manifest.json").open() as manifest:
        fcntl.flock(manifest, fcntl.LOCK_EX)
        assert not claim(entry)
    assert claim(entry)


def test_where_nothing_can_lock_a_build_stays_for_a_day(tmp_path, monkeypatch):
    def flock(*arguments):
        raise OSError(errno.ENOLCK, "no locks here")

    monkeypatch.setattr(fcntl, "flock", flock)
    entries = [entry_in(tmp_path, at, at * HOUR) for at in [*range(10), 25]]
    prune(tmp_path)
    assert existing(entries) == list(range(10))


@pytest.mark.parametrize("place", ["folder", "entry"])
def test_only_our_own_files_go(tmp_path, place):
    root = tmp_path / "build"
    ours, copied, linked = (entry_in(root, at, 99 * DAY) for at in range(3))
    if place == "folder":
        copied = copied.parent.rename(root / "backup") / copied.name
        linked.parent.symlink_to(linked.parent.rename(tmp_path / "elsewhere"))
    else:
        copied = copied.rename(copied.with_name("backup"))
        linked.symlink_to(linked.rename(tmp_path / "elsewhere"))
    lookalike = root / f"b-{key_of(1)}" / key_of(2) / "manifest.json"
    files = [root / "notes.txt", ours.with_name("notes.txt"), lookalike]
    lookalike.parent.mkdir(parents=True)
    for file in files:
        file.write_text("{}")
    prune(root)
    assert existing([ours, copied, linked, *files]) == [1, 2, 3, 4, 5]

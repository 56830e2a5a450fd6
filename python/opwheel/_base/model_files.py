"""Tells the kind of a model file, and reads its code.

Nothing is executed or unpickled, and no weights are read. torch.jit.export_opnames would need the
ops to be loaded, and misses those that only uncalled methods name.
"""

from __future__ import annotations

import enum
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import OpwheelError
from .model_calls import Use, in_compiled, in_graph, in_script

CODE_LIMIT = 256 * 2**20
_PICKLED = (
    "is a state dict or another pickle, as torch.save writes, and has no code. "
    "Save the model with torch.jit.save or torch.export.save."
)
_DAMAGE = zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, RecursionError


class UnreadableModel(OpwheelError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} {cause}")


class Kind(enum.Enum):
    """Each with the members that such an archive must have. Most wrap all in one folder."""

    SCRIPT = r"data\.pkl", r"constants\.pkl", r"code/.*\.py"
    COMPILED = (r"data/aotinductor/.*\.(so|dll|pyd|dylib|cpp)",)
    EXPORTED = (r"archive_format|serialized_exported_program\.json", r"(models/)?[^/]*\.json")


Reader = Callable[[bytes], Iterator[Use]]
# The members that hold code.
_READERS: dict[str, Reader] = {
    r"code/.*\.py": in_script,
    r"models/[^/]*\.json|serialized_exported_program\.json": in_graph,
    r"data/aotinductor/.*\.json": in_graph,
    r"data/aotinductor/.*\.cpp": in_compiled,
}


def _members(archive: zipfile.ZipFile, pattern: str) -> list[zipfile.ZipInfo]:
    whole = re.compile(rf"([^/]*/)?({pattern})")
    return [member for member in archive.infolist() if whole.fullmatch(member.filename)]


def _kind_of(path: Path, archive: zipfile.ZipFile) -> Kind:
    for kind in Kind:
        if all(_members(archive, pattern) for pattern in kind.value):
            return kind
    if _members(archive, r"data\.pkl|\.data/version"):
        raise UnreadableModel(path, _PICKLED)
    inner = [name for name in archive.namelist() if name.endswith((".pt", ".pth", ".pt2"))]
    advice = f". Unpack it, and name {inner[0]!r}." if inner else ""
    raise UnreadableModel(path, f"is a zip archive, and no TorchScript or .pt2 model{advice}")


def _uses_in(path: Path, archive: zipfile.ZipFile) -> set[Use]:
    _kind_of(path, archive)
    members = [(each, read) for form, read in _READERS.items() for each in _members(archive, form)]
    size = sum(member.file_size for member, _ in members)
    if size > CODE_LIMIT:
        raise UnreadableModel(
            path,
            f"holds code that unpacks to {size} bytes, past the limit of {CODE_LIMIT >> 20} MiB",
        )
    uses: set[Use] = set()
    for member, reader in members:
        # With other methods zipfile unpacks without bound, whatever size the archive states.
        packed = member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if packed or member.flag_bits & 1:
            cause = "compressed" if packed else "encrypted"
            raise UnreadableModel(path, f"is {cause} in a way that torch cannot read either")
        with archive.open(member) as file:
            # One byte more, so that even an empty member's checksum is tested.
            uses.update(reader(file.read(member.file_size + 1)))
    return uses


def _is_flatbuffer(start: bytes) -> bool:
    return start[4:8] == b"PTMF"


def _why_no_archive(start: bytes) -> str:
    if not start:
        return "is empty"
    if b"PK\x03\x04".startswith(start[:4]):
        return "is truncated or damaged: it starts as a zip archive, but does not end as one"
    if start.startswith(b"\x80"):
        return _PICKLED
    if _is_flatbuffer(start):
        return "is TorchScript as a flatbuffer, which cannot be inspected. Use torch.jit.save."
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, and not the file itself. Run `git lfs pull`."
    return "is not a TorchScript or .pt2 file: it is no zip archive"


@contextmanager
def _opened(path: Path, may_be_flat: bool = False) -> Iterator[zipfile.ZipFile | None]:
    """Gives None for a flatbuffer."""
    try:
        if path.is_dir():
            raise UnreadableModel(path, "is a folder. Name a .pt or .pt2 file.")
        if path.exists() and not path.is_file():
            raise UnreadableModel(path, "is not a regular file")
        with path.open("rb") as file:
            start = file.read(32)
            if may_be_flat and _is_flatbuffer(start):
                yield None
                return
            # An old pickle can hold anything near its end, the mark of an archive too.
            if not start.startswith(b"PK") or not zipfile.is_zipfile(file):
                raise UnreadableModel(path, _why_no_archive(start))
            with zipfile.ZipFile(file) as archive:
                yield archive
    except _DAMAGE as error:
        raise UnreadableModel(path, f"is damaged ({str(error) or 'it ends early'})") from None
    except OSError as error:
        raise UnreadableModel(path, f"cannot be read ({error.strerror})") from None


def kind_of(path: Path) -> Kind:
    with _opened(path, may_be_flat=True) as archive:
        return _kind_of(path, archive) if archive else Kind.SCRIPT


def uses_of_ops(path: Path) -> set[Use]:
    """Each is named as "namespace::name". torch's own are among them."""
    with _opened(path) as archive:
        assert archive
        return _uses_in(path, archive)

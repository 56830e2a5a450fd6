"""Finds the ops that a model file names, by searching its code as text.

Nothing is executed or unpickled, and no weights are read. torch.jit.export_opnames would need the
ops to be loaded, and misses those that only uncalled methods name.
"""

from __future__ import annotations

import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from ._errors import OpwheelError

CODE_LIMIT = 256 * 2**20
_PICKLED = (
    "is a state dict or another pickle, as torch.save writes, and has no code to inspect. "
    "Save the model with torch.jit.save or torch.export.save."
)

_SCRIPT_ESCAPE = re.compile(rb"\\.")
# A string is matched too, so that what it holds is passed over.
_SCRIPT_NAME = re.compile(
    rb'"[^"\n]*"?|(?<![\w.])(?:ops|(__torch__\.torch\.classes))\.(\w+)\.(\w+)(?(1)|(?=[.(]))'
)
# Inside a stack trace the quotes are escaped, so none of those matches.
_GRAPH_NAME = re.compile(rb'"(?:target|as_operator)": ?"(?:torch\.ops\.(\w+)\.|(\w+)::)(\w+)')
_COMPILED_NAME = re.compile(rb'torch_call_dispatcher\( ?"(\w+)::(\w+)')


class UnreadableModel(OpwheelError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path} {cause}")


def _in_script(code: bytes) -> Iterator[bytes]:
    for found in _SCRIPT_NAME.finditer(_SCRIPT_ESCAPE.sub(b"", code)):
        if found[2]:
            yield b"%s::%s%s" % (found[2], found[3], b" (a class)" if found[1] else b"")


def _in_graph(code: bytes) -> Iterator[bytes]:
    return (b"%s::%s" % (found[1] or found[2], found[3]) for found in _GRAPH_NAME.finditer(code))


def _in_compiled(code: bytes) -> Iterator[bytes]:
    return (b"%s::%s" % found.groups() for found in _COMPILED_NAME.finditer(code))


Reader = Callable[[bytes], Iterator[bytes]]
# The members that hold code. Most archives wrap all in one folder, of any name.
_READERS: dict[str, Reader] = {
    r"code/.*\.py": _in_script,
    r"models/[^/]*\.json|serialized_exported_program\.json": _in_graph,
    r"data/aotinductor/.*\.json": _in_graph,
    r"data/aotinductor/.*\.cpp": _in_compiled,
}


def _code_members(archive: zipfile.ZipFile) -> list[tuple[zipfile.ZipInfo, Reader]]:
    return [
        (member, reader)
        for pattern, reader in _READERS.items()
        for member in archive.infolist()
        if re.fullmatch(rf"([^/]*/)?({pattern})", member.filename)
    ]


def _in_archive(path: Path, archive: zipfile.ZipFile) -> set[str]:
    members = _code_members(archive)
    if not members and any(
        name.endswith((".pkl", "/.data/version")) for name in archive.namelist()
    ):
        raise UnreadableModel(path, _PICKLED)
    if not members:
        raise UnreadableModel(path, "is a zip archive, but holds no TorchScript or .pt2 model")
    size = sum(member.file_size for member, _ in members)
    if size > CODE_LIMIT:
        raise UnreadableModel(
            path,
            f"holds code that unpacks to {size} bytes, past the limit of {CODE_LIMIT >> 20} MiB",
        )
    names: set[bytes] = set()
    for member, reader in members:
        # With other methods zipfile unpacks without bound, whatever size the archive states.
        packed = member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if packed or member.flag_bits & 1:
            cause = "compressed" if packed else "encrypted"
            raise UnreadableModel(path, f"is {cause} in a way that torch cannot read either")
        with archive.open(member) as file:
            # One byte more, so that even an empty member's checksum is tested.
            names.update(reader(file.read(member.file_size + 1)))
    return {name.decode() for name in names}


def _why_no_archive(start: bytes) -> str:
    if not start:
        return "is empty"
    if b"PK\x03\x04".startswith(start[:4]):
        return "is truncated or damaged: it starts as a zip archive, but does not end as one"
    if start.startswith(b"\x80"):
        return _PICKLED
    if start[4:8] == b"PTMF":
        return "is TorchScript as a flatbuffer, which cannot be inspected. Use torch.jit.save."
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, and not the file itself. Run `git lfs pull`."
    return "is not a TorchScript or .pt2 file: it is no zip archive"


def named_ops(path: Path) -> set[str]:
    """Each as "namespace::name", torch's own among them."""
    try:
        if path.is_dir():
            raise UnreadableModel(path, "is a folder. Name a .pt or .pt2 file.")
        if path.exists() and not path.is_file():
            raise UnreadableModel(path, "is not a regular file")
        with path.open("rb") as file:
            start = file.read(32)
            # An old pickle can hold anything near its end, the mark of an archive too.
            if not start.startswith(b"PK") or not zipfile.is_zipfile(file):
                raise UnreadableModel(path, _why_no_archive(start))
            with zipfile.ZipFile(file) as archive:
                return _in_archive(path, archive)
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError) as error:
        raise UnreadableModel(path, f"is damaged ({str(error) or 'it ends early'})") from None
    except OSError as error:
        raise UnreadableModel(path, f"cannot be read ({error.strerror})") from None

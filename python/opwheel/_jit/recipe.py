"""What a user asks to have built."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from pathlib import Path

from .._base.errors import OpwheelError
from .flags import Flags


@dataclass(frozen=True)
class Source:
    path: Path  # absolute; or, with `text`, a name alone
    text: str | None = None

    @property
    def is_cuda(self) -> bool:
        return self.path.suffix in (".cu", ".cuh")

    def read(self, task: str) -> bytes:
        if self.text is not None:
            return self.text.encode(errors="surrogateescape")
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise OpwheelError(
                f"Cannot {task}: the source {self.path} cannot be read ({error.strerror})"
            ) from None


@dataclass(frozen=True)
class Recipe:
    name: str
    sources: tuple[Source, ...]
    cflags: Flags = field(default_factory=Flags)
    cuda_cflags: Flags = field(default_factory=Flags)
    ldflags: Flags = field(default_factory=Flags)
    include_dirs: tuple[Path, ...] = ()
    with_cuda: bool | None = None
    cache: Path | None = None
    verbose: bool = False
    keep_intermediates: bool = False

    @property
    def identifier(self) -> str:
        return re.sub(r"\W|^(?=\d)", "_", self.name, flags=re.ASCII)[:80]

    @property
    def task(self) -> str:
        return f"build {self.name}"

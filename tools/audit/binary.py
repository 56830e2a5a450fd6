"""A shared library, described in the same terms whatever its format."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Import:
    name: str  # without the underscore that Mach-O puts first
    provider: str = ""  # the dependency that is to have it; ELF tells only for a versioned symbol
    weak: bool = False


@dataclass(frozen=True)
class Binary:
    system: str  # "linux", "macos" or "windows"
    machine: str
    own_name: str  # the SONAME or the install name, if it has one
    dependencies: list[str]
    imports: list[Import]
    exports: list[str]
    sections: list[str]
    search_paths: list[str]
    debug_paths: list[str]
    # Each way in which a symbol may turn out to be missing, or another's, only after loading.
    loose_bindings: list[str]
    # What in the file asks for an executable stack, if anything.
    executable_stack: str
    # What it needs of the system, as in GLIBC_2.17 or macOS_11.0.
    versions: list[str]

    @property
    def platform(self) -> str:
        """As matrix.json spells it."""
        return f"{self.system}-{self.machine}"

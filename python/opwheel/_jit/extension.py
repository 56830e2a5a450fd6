"""The object that stands for a library until it is used."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from .._base.libtorch import imported_torch
from .recipe import Recipe

if TYPE_CHECKING:
    from .loading import Contents


class Extension(ModuleType):
    """Its attributes are the library's ops, classes and pybind11 functions.

    `extension.module` is the extension itself, built and loaded, and `extension.__file__` is the
    library's path. It is a module since TorchScript and torch.compile look into those.
    """

    def __init__(self, recipe: Recipe) -> None:
        super().__init__(recipe.name)
        self.__recipe = recipe
        self.__contents: Contents | None = None

    def __load(self) -> Contents:
        if self.__contents is None:
            imported_torch()  # for its explanation, if that fails
            from .loading import load

            contents = load(self.__recipe)
            # From here on, an op is found without a call of __getattr__.
            vars(self).update(contents.attributes)
            self.__contents = contents
        return self.__contents

    def __getattr__(self, name: str) -> Any:
        # copy, pickle, inspect and notebooks probe for such names, which is no use of an op.
        is_probe = name.startswith(("__", "_ipython_", "_repr_", "_pytest", "_Extension__"))
        if is_probe and name != "__file__":
            raise AttributeError(name)
        contents = self.__load()
        if name in contents.attributes:
            return contents.attributes[name]
        if name == "module":
            return self
        if name in contents.ambiguous:
            choices = " or ".join(f".{each}.{name}" for each in contents.ambiguous[name])
            raise AttributeError(f"{self.__name__} has several ops named {name!r}: use {choices}")
        public = sorted(each for each in contents.attributes if not each.startswith("__"))
        raise AttributeError(
            f"{self.__name__} has no op {name!r}. It has: {', '.join(public) or 'nothing'}"
        )

    def __dir__(self) -> list[str]:
        return sorted(self.__load().attributes)

    def __repr__(self) -> str:
        state = f"from {self.__file__!r}" if self.__contents else "(not loaded yet)"
        return f"<opwheel extension {self.__name__!r} {state}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Extension, (self.__recipe,)

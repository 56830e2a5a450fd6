"""Changes a class or a module for the length of an export."""

from contextlib import ExitStack


def patch(undo: ExitStack, owner: object, name: str, value: object) -> None:
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)

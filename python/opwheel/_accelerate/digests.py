"""Digests of another library's source, which tell whether a part is as in a tested release."""

from __future__ import annotations

import hashlib
import inspect
import re
from typing import Any


def digest_of_text(source: str) -> str:
    """Docstrings and comments do not count."""
    lines = re.sub(r'r?"""[\s\S]*?"""|#.*', "", inspect.cleandoc(f"\n{source}")).splitlines()
    code = "\n".join(line.rstrip() for line in lines if line.strip())
    return hashlib.sha256(code.encode()).hexdigest()[:10]


def digest_of_function(function: Any) -> str | None:
    """By its code, so that a wrapper counts too. None if that has no source."""
    layers = [function]
    while hasattr(layers[-1], "__wrapped__"):
        layers.append(layers[-1].__wrapped__)
    try:
        return digest_of_text("".join(inspect.getsource(each.__code__) for each in layers))
    except (AttributeError, OSError, TypeError):
        return None

"""Spells the commands in messages so that they can be pasted into the user's shell."""

from __future__ import annotations

import os
import re
import shlex
import sys

_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./\\-]+")


def current_shell() -> str:
    """One of sh, cmd and powershell. Git Bash sets MSYSTEM, and cmd sets PROMPT."""
    if sys.platform != "win32" or "MSYSTEM" in os.environ:
        return "sh"
    return "cmd" if "PROMPT" in os.environ else "powershell"


def _for_powershell(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quoted(word: object) -> str:
    text, shell = str(word), current_shell()
    if shell == "sh":
        return shlex.quote(text)
    if _PLAIN_ON_WINDOWS.fullmatch(text):
        return text
    return f'"{text}"' if shell == "cmd" else _for_powershell(text)


def python_command(module: str, *arguments: object) -> str:
    # A frozen app is mended where it is built.
    python = "python" if hasattr(sys, "frozen") else sys.executable
    command = " ".join(map(quoted, [python, "-m", module, *arguments]))
    # PowerShell takes a line that starts with a quote for a string.
    return f"& {command}" if current_shell() == "powershell" and command[0] == "'" else command


def with_variable(name: str, value: object, command: str) -> str:
    return {
        "sh": f"{name}={shlex.quote(str(value))} {command}",
        "cmd": f'set "{name}={value}" && {command}',
        "powershell": f"$env:{name} = {_for_powershell(str(value))}; {command}",
    }[current_shell()]


def unset_command(name: str) -> str:
    commands = {"sh": f"unset {name}", "cmd": f"set {name}=", "powershell": f"$env:{name} = $null"}
    return commands[current_shell()]

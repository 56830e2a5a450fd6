"""PyPI's names are not ours, so no command in the docs may look for them there."""

import re

from support.paths import ROOT

BY_NAME = re.compile(r"pip install[^`#\n]*? \"?opwheel(?![.\w/])[^`#\n]*")


def test_a_command_that_names_opwheel_uses_no_index():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    commands = [found for page in pages for found in BY_NAME.findall(page.read_text())]
    assert commands
    assert [command for command in commands if "--no-index" not in command] == []

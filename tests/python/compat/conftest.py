"""The tests here import the stand-ins by upstream's names, at the top of the file if they like.

tests/conftest.py has hidden the real packages and taken their op names, so this changes no op.
What depends on a package being absent runs in a process of its own.
"""

import opwheel

opwheel.compat.install()

"""The part of a long suite that CI runs. It moves with the commit, so each test has its turn."""

import subprocess
from collections import defaultdict

from support.paths import ROOT


def offset_of_commit():
    """0 outside a repository."""
    git = subprocess.run(["git", "rev-parse", "HEAD"], cwd=ROOT, capture_output=True, text=True)
    return 0 if git.returncode else int(git.stdout[:6], 16)


def sample_of(items, every, offset):
    """Of each file every Nth test, and one at least. Those of completeness are always in."""
    files, kept = defaultdict(list), set()
    for item in items:
        if item.get_closest_marker("completeness"):
            kept.add(item)
        else:
            files[item.path].append(item)
    for tests in files.values():
        kept.update(tests[offset % min(every, len(tests)) :: every])
    return [item for item in items if item in kept]

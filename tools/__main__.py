"""Usage: python tools NAME [ARGUMENT...]

Runs a tool from any folder, on this checkout's opwheel and not on an installed one. The tools that
the docs run by their own paths start by running this file. One that needs the built library is run
as `python -m tools.NAME`.
"""

import runpy
import sys
from pathlib import Path

_TOOLS = Path(__file__).resolve().parent
_OTHERS = [each for each in sys.path if not Path(each).resolve().is_relative_to(_TOOLS)]
sys.path[:] = [str(_TOOLS.parent), str(_TOOLS.parent / "python"), *_OTHERS]

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    runpy.run_module(f"tools.{sys.argv.pop(1)}", run_name="__main__", alter_sys=True)

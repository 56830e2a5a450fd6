"""Usage: python tools/release COMMAND"""

import sys
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[2]
sys.path[:1] = [str(_ROOT / "tools"), str(_ROOT / "python")]

from release.commands import main  # noqa: E402

sys.exit(main())

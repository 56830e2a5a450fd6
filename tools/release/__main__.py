"""Usage: python tools release COMMAND"""

import sys

from tools.release.commands import main

sys.exit(main())

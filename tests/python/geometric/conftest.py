"""PyTorch Geometric's everyday jobs, on the stand-ins alone."""

import opwheel

opwheel.compat.install()

"""PyTorch Geometric after accelerate(). The stand-ins give it SparseTensor."""

import opwheel

opwheel.compat.install()
opwheel.accelerate()

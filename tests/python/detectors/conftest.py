"""transformers after accelerate()."""

import os

import opwheel

# Every model is made from a config.
os.environ["HF_HUB_OFFLINE"] = "1"
opwheel.accelerate()

"""The Cases of every file here that is named *_cases.py."""

import importlib
from pathlib import Path

_FILES = sorted(set(Path(__file__).parent.glob("*_cases.py")) - {Path(__file__)})
CASES = [case for x in _FILES for case in importlib.import_module(f"contract.{x.stem}").cases()]
CUDA_CASES = [case for case in CASES if case.on_cuda]

"""The parts of tools/check_on_gpu.py."""

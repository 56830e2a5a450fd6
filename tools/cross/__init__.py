"""Builds for other platforms on Linux, and runs the result where an emulator can."""

"""Finds, checks and opens the library that fits a torch. It needs no torch itself."""

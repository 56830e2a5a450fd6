"""Compilers and ninja, and with them a pinned library that the wheel lacks."""

"""Holds built wheels and libraries to what opwheel promises of them, without loading any."""

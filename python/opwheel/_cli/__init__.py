"""The `opwheel` command."""

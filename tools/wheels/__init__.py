"""Builds the distribution by [tool.cibuildwheel], where there is no container engine."""

"""Registers the library with torch: gradients, autocast, upstream names and fake kernels."""

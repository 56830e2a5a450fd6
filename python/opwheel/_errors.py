class OpwheelError(RuntimeError):
    """A library cannot be built or loaded. The message says why, and what mends it."""

class OpwheelError(RuntimeError):
    """opwheel cannot be loaded. The message says why, and what mends it."""

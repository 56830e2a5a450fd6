class OpwheelError(RuntimeError):
    """A library cannot be built or loaded. The message says why, and what mends it."""


class BadInputError(ValueError, RuntimeError):
    """For input at which upstream raises a ValueError, and the library a RuntimeError."""

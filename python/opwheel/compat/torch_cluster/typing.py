"""What this build has."""

# An op of its own for fps with a list of pointers. Our function takes one all the same.
WITH_PTR_LIST = False

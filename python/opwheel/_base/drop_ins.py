"""The wheels that carry upstream's names and hold only a call of our stand-in."""

# The release that each stand-in follows.
RELEASES = {
    "torch_scatter": "2.1.2",
    "torch_cluster": "1.6.3",
    "torch_sparse": "0.6.18",
    "torch_spline_conv": "1.2.2",
    "pyg_lib": "0.8.0",
}
# How each drop-in's only module starts. Those that are installed have it, so it stays.
MARK = "# opwheel's drop-in"


def distribution_of(package: str) -> str:
    return package.replace("_", "-")


def version_of(package: str) -> str:
    """It meets a pin of that release and outranks it, and PyPI takes no such version."""
    return f"{RELEASES[package]}+opwheel"


def wheel_of(package: str) -> str:
    return f"{package}-{version_of(package)}-py3-none-any.whl"

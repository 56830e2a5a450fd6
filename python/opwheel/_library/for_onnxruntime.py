"""The op library for ONNX Runtime, which fits any torch or none."""

from __future__ import annotations

from .._base.errors import OpwheelError
from .._base.package_files import package_files
from .installation import reinstall_command
from .integrity import UnusableLibrary, read_build_info


def library_path() -> str:
    """The library that runs the files of `export(..., native=True)`. It imports no torch.

    It is a str, since onnxruntime's `register_custom_ops_library` takes no Path.

    Raises:
        OpwheelError: The file is missing or damaged.
    """
    problem = "opwheel's library for onnxruntime is missing"
    for path in package_files("lib/libopwheel_cpu_onnxruntime.*"):
        try:
            read_build_info(path)
            return str(path)
        except UnusableLibrary as error:
            problem = f"{path} {error}"
    raise OpwheelError(f"{problem}.\nTo mend this, run: {reinstall_command(rebuild=False)}")

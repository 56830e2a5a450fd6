"""Cross-builds the wheel for macOS on Arm, repairs it as the release does, and audits it.

Nothing in it is run, so it is a check, and not the one to release.
"""

from __future__ import annotations

from tools import ROOT

from .apple_toolchain import OLDEST_MACOS, apple_toolchain
from .crossing import audit, build_wheel, parser_for, repair, run_main

WORK = ROOT / "build/cross/macos"


def main() -> None:
    given = parser_for(__doc__).parse_args()
    toolchain = apple_toolchain()
    defines = {
        "CMAKE_SYSTEM_NAME": "Darwin",
        "CMAKE_SYSTEM_PROCESSOR": "arm64",
        "CMAKE_CXX_COMPILER": toolchain / "bin/clang++",
        "CMAKE_INSTALL_NAME_TOOL": toolchain / "bin/install_name_tool",
        "CMAKE_OSX_SYSROOT": toolchain,
        "CMAKE_OSX_DEPLOYMENT_TARGET": OLDEST_MACOS,
        "OPWHEEL_PLATFORM": "macos-arm64",
        "OPWHEEL_PINS": given.pins,
        "OPWHEEL_WERROR": given.strict,
    }
    tag = f"macosx_{OLDEST_MACOS.replace('.', '_')}_arm64"
    # Xcode's strip signs the file again, which conda-forge's does not.
    wheel = build_wheel(WORK, tag, defines, "install.strip=false")
    variables = {"PATH": str(toolchain / "bin"), "MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS}
    audit(repair(wheel, "macos", "arm64", **variables))


if __name__ == "__main__":
    run_main(main)

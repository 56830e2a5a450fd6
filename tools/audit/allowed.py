"""The dependencies that a library may have, by system, as patterns."""

TORCH = {
    "linux": r"lib(torch_cpu|c10)\.so",
    "macos": r"@rpath/lib(torch_cpu|c10)\.dylib",
    "windows": r"(torch_cpu|c10)\.dll",
}

RUNTIME = {
    "linux": "|".join(
        [
            r"libstdc\+\+\.so\.6|libgcc_s\.so\.1",
            # The parts of glibc.
            r"lib[cm]\.so\.6|libdl\.so\.2|libpthread\.so\.0|librt\.so\.1",
            r"ld-linux-(x86-64\.so\.2|aarch64\.so\.1)",
        ]
    ),
    "macos": r"/usr/lib/lib(System\.B|c\+\+\.1|c\+\+abi)\.dylib",
    "windows": "|".join(
        [
            # Parts of Windows. The static CUDA runtime names the last two as default libraries.
            r"(kernel32|advapi32|shell32)\.dll",
            # The C runtime that comes with Windows, which zig links to as well.
            r"ucrtbase\.dll|api-ms-win-crt-[a-z]+-l\d-\d-\d\.dll",
            # MSVC's, which torch needs too. Not the debug builds, whose names end in d.
            r"vcruntime140(_1)?\.dll|msvcp140(_1|_2|_atomic_wait)?\.dll",
        ]
    ),
}

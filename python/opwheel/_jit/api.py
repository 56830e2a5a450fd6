"""load_extension and load_inline. They check their arguments, and build nothing."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from .._base.paths import absolute
from .._build.flags import OneOrMore, PathLike, strings_of
from .extension import Extension
from .flags import parse_flags
from .recipe import Recipe, Source

# torch's loaders take these. The first two change nothing here, and the others must be off.
_NOT_NEEDED = ("is_python_module", "use_pch")
_NOT_SUPPORTED = ("is_standalone", "with_sycl", "sycl_sources", "extra_sycl_cflags")
_CUDA_HEADERS = ("torch/types.h", "cuda.h", "cuda_runtime.h")


def _extension(
    caller: str,
    name: str,
    sources: list[Source],
    extra_cflags: OneOrMore = None,
    extra_cuda_cflags: OneOrMore = None,
    extra_ldflags: OneOrMore = None,
    extra_include_paths: OneOrMore = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    keep_intermediates: bool = False,
    **others: object,
) -> Extension:
    for argument, value in others.items():
        if argument not in (*_NOT_NEEDED, *_NOT_SUPPORTED):
            raise TypeError(f"{caller}() got an unexpected keyword argument {argument!r}")
        if argument in _NOT_SUPPORTED and value:
            raise ValueError(f"{caller}: {argument}={value!r} is not supported")
    if not isinstance(name, str) or not name:
        raise ValueError(f"{caller}: name must be a string that is not empty, got {name!r}")
    if not sources:
        raise ValueError(f"{caller}: {name} has no sources")
    includes = strings_of(f"{caller}: extra_include_paths", extra_include_paths)
    recipe = Recipe(
        name,
        tuple(dict.fromkeys(sources)),
        parse_flags(f"{caller}: extra_cflags", extra_cflags),
        parse_flags(f"{caller}: extra_cuda_cflags", extra_cuda_cflags),
        parse_flags(f"{caller}: extra_ldflags", extra_ldflags),
        tuple(map(absolute, includes)),
        None if with_cuda is None else bool(with_cuda),
        absolute(build_directory) if build_directory else None,
        bool(verbose),
        bool(keep_intermediates),
    )
    return Extension(recipe)


def load_extension(
    name: str,
    sources: OneOrMore,
    extra_cflags: OneOrMore = None,
    extra_cuda_cflags: OneOrMore = None,
    **kwargs: Any,
) -> Extension:
    """The ops in C++ and CUDA files, built at first use and then cached.

    The sources may use TORCH_LIBRARY, torch::RegisterOperators, pybind11 or several of them.

    Args:
        name: Also the value of TORCH_EXTENSION_NAME.
        sources: Without CUDA, the .cu files are left out. With it, CUDA_OP is defined.
        extra_cflags: They follow -O3 and the flags of torch's threading back end.
        extra_cuda_cflags: For nvcc.
        **kwargs: extra_ldflags, extra_include_paths, build_directory, verbose, with_cuda and
            keep_intermediates, as in torch.utils.cpp_extension.load.

    Returns:
        An object whose attributes are the ops. The first use of one can raise OpwheelError.
    """
    files = [Source(absolute(each)) for each in strings_of("load_extension: sources", sources)]
    return _extension("load_extension", name, files, extra_cflags, extra_cuda_cflags, **kwargs)


def _inline_source(file: str, headers: Iterable[str], parts: list[str]) -> Source:
    # The compiler's line numbers are then those of the user's text.
    lines = [*(f"#include <{header}>" for header in headers), "#line 1", *parts, ""]
    return Source(Path(file), "\n".join(lines))


def _module_of(functions: str | Iterable[str] | Mapping[str, str], wrapped: bool) -> str:
    lines = ["PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {"]
    for name in strings_of("load_inline: functions", functions):
        function = f"torch::wrap_pybind_function({name})" if wrapped else name
        doc = functions[name] if isinstance(functions, Mapping) else name
        lines.append(f'  m.def("{name}", {function}, {json.dumps(doc, ensure_ascii=False)});')
    return "\n".join([*lines, "}"])


def load_inline(
    name: str,
    cpp_sources: str | Iterable[str] | None,
    cuda_sources: str | Iterable[str] | None = None,
    functions: str | Iterable[str] | Mapping[str, str] | None = None,
    *,
    with_pytorch_error_handling: bool = True,
    no_implicit_headers: bool = False,
    **kwargs: Any,
) -> Extension:
    """As load_extension, for source in strings.

    Args:
        cpp_sources: Joined into one file, after `#include <torch/extension.h>`.
        cuda_sources: Joined into one file, after torch's types and CUDA's headers.
        functions: C++ functions to bind with pybind11: names, or names with their docstrings.
        with_pytorch_error_handling: Whether torch's errors and warnings in those become Python's.
        no_implicit_headers: Leaves the headers above out.
        **kwargs: Those of load_extension, the flags among them.
    """
    cpp = strings_of("load_inline: cpp_sources", cpp_sources)
    cuda = strings_of("load_inline: cuda_sources", cuda_sources)
    if functions:
        cpp.append(_module_of(functions, with_pytorch_error_handling))
    files = [("main.cpp", ("torch/extension.h",), cpp), ("cuda.cu", _CUDA_HEADERS, cuda)]
    sources = [
        _inline_source(file, () if no_implicit_headers else headers, parts)
        for file, headers, parts in files
        if parts
    ]
    return _extension("load_inline", name, sources, **kwargs)

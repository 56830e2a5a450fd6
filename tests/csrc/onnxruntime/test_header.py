"""csrc/binding/onnxruntime/api.h says what the real header does."""

import os
import shlex
from pathlib import Path

from support.paths import ROOT
from support.processes import run

CHECKS = Path(__file__).with_name("against_header.cpp")


def compile_with(header, sources):
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    folders = f"-I{Path(header).parent}", f"-I{sources}"
    return run(*compiler, "-std=c++17", "-fsyntax-only", *folders, CHECKS)


def test_places_types_and_numbers(request):
    result = compile_with(request.config.option.onnxruntime_header, ROOT / "csrc")
    assert result.returncode == 0, result.stderr


def test_a_wrong_place_or_type_is_found(request, tmp_path):
    ours = (ROOT / "csrc/binding/onnxruntime/api.h").read_text()
    copy = tmp_path / "binding/onnxruntime/api.h"
    copy.parent.mkdir(parents=True)
    wrong = ours.replace("entry(274,", "entry(273,").replace("char*, int64_t*)", "char*, int*)")
    copy.write_text(wrong)
    errors = compile_with(request.config.option.onnxruntime_header, tmp_path).stderr
    assert "failed: the place of KernelContext_ParallelFor" in errors
    assert "failed: the type of KernelInfoGetAttribute_int64" in errors

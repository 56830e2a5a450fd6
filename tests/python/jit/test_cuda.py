"""CUDA sources are compiled and loaded. No kernel runs, so this needs --cuda-home and no GPU."""

import shutil
import struct
from pathlib import Path

import pytest
import torch

import opwheel
from opwheel._jit.cuda import architecture_flags
from support.processes import failure_of

from .workshop import ANSWER, answer_of

HOST_CODE = f"""
#ifdef CUDA_OP
int from_nvcc();
{ANSWER % "from_nvcc()"}
#else
{ANSWER % -1}
#endif
"""
DEVICE_CODE = """
#include <c10/cuda/CUDAStream.h>
#include "value.cuh"
__global__ void fill(int* out) { *out = VALUE; }
extern "C" void launch(int* out) { fill<<<1, 1, 0, c10::cuda::getCurrentCUDAStream()>>>(out); }
int from_nvcc() { return VALUE + EXTRA; }
"""


def first_architecture_in(library):
    content = Path(library).read_bytes()
    fat_binary = content.index(struct.pack("<IHH", 0xBA55ED50, 1, 16))
    return struct.unpack_from("<I", content, fat_binary + 44)[0]


@pytest.fixture
def files(shop):
    shop.write("value.cuh", "#define VALUE 10")
    return [shop.write("a.cpp", HOST_CODE), shop.write("a.cu", DEVICE_CODE)]


@pytest.fixture
def pretend_gpu(monkeypatch):
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 6))


def test_without_a_gpu_cuda_files_are_left_out(shop, files, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert answer_of(opwheel.load_extension("a", files, None, ["-DEXTRA=1"]).__file__) == -1
    assert "leaving out a.cu; --cuda would build it" in shop.try_build(*files).stderr
    assert "it has only CUDA sources" in failure_of(shop.try_build(files[1]))


def test_with_a_gpu_they_are_built_for_it(shop, files, pretend_gpu, monkeypatch, request):
    home = request.config.getoption("--cuda-home") or pytest.fail("run `make test-jit`")
    monkeypatch.setenv("CUDA_HOME", home)
    monkeypatch.delenv("CXX")
    with pytest.raises(opwheel.OpwheelError, match=r"nvcc cannot take a path with '\$' in it"):
        _ = opwheel.load_extension("a", files).module

    folder = shop.root.with_name("déjà vu")
    folder.mkdir()
    files = [shutil.copy(file, folder) for file in files]
    for value in 10, 20:
        (folder / "value.cuh").write_text(f"#define VALUE {value}")
        library = opwheel.load_extension("a", files, None, ["-DEXTRA=1 -O2 -std=c++17"]).__file__
        assert answer_of(library) == value + 1
    assert first_architecture_in(library) == 86


def test_a_header_that_only_nvcc_knows_of_is_shadowed(shop, pretend_gpu, monkeypatch, request):
    home = request.config.getoption("--cuda-home") or pytest.fail("run `make test-jit`")
    monkeypatch.setenv("CUDA_HOME", home)
    monkeypatch.delenv("CXX")
    folders = [shop.root.with_name(name) for name in ("late", "early")]
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"--include-path {folders[1]},{folders[0]}")
    source = "#include <value.cuh>\n" + ANSWER % "VALUE"
    for value, folder in enumerate(folders):
        folder.mkdir()
        (folder / "value.cuh").write_text(f"#define VALUE {value}")
        extension = opwheel.load_inline("a", None, source, no_implicit_headers=True, with_cuda=True)
        assert answer_of(extension.__file__) == value


def test_with_a_gpu_and_no_nvcc(shop, files, pretend_gpu, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(shop.root))
    with pytest.raises(opwheel.OpwheelError, match=r"nvcc was not found.*with_cuda=False"):
        _ = opwheel.load_extension("a", files).module
    assert answer_of(opwheel.load_extension("a", files, with_cuda=False).__file__) == -1


def test_architectures(monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5 9.0a;10.0+PTX")
    codes = {flag.rpartition("=")[2] for flag in architecture_flags((), ["8.6"])}
    assert codes == {"sm_75", "sm_90a", "sm_100", "compute_100"}
    assert architecture_flags(("-arch=sm_80",), ["8.6"]) == []
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Ampere")
    with pytest.raises(opwheel.OpwheelError, match="TORCH_CUDA_ARCH_LIST has 'Ampere'"):
        architecture_flags((), [])

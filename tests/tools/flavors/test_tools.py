"""The build's settings, and that its checks can fail."""

import json
import sys

import pytest

from support.paths import ROOT
from support.processes import failure_of, output_of, run

# Under these bounds a thread has 64 registers, so not many more values fit.
KERNEL = """
__global__ void __launch_bounds__(1024, 1) mix(float* x, int n) {
  float r[VALUES];
  _Pragma("unroll") for (int i = 0; i < VALUES; ++i) r[i] = x[i * n];
  for (int k = 0; k < n; ++k) {
    _Pragma("unroll") for (int i = 0; i < VALUES; ++i) r[i] = r[i] * r[(i + 1) % VALUES] + x[k];
  }
  _Pragma("unroll") for (int i = 0; i < VALUES; ++i) x[i * n] = r[i];
}
"""


def tool(name, *arguments, **variables):
    return run(sys.executable, ROOT / "tools", name, *arguments, **variables)


@pytest.mark.parametrize("asked, found", [("90", "90"), ("sm_90;8.6, 12.0 90", "86,90,120")])
@pytest.mark.parametrize("toolkit, name", [("11.8", "cu118"), ("13.0", "cu130")])
def test_the_flavor_follows_from_the_toolkit(cache, toolkit, name, asked, found):
    options = ["--flavor=auto", f"--architectures={asked}"]
    settled = json.loads(output_of(tool("flavor", *options, CUDA_HOME=cache / "cuda" / toolkit)))
    assert (settled["name"], settled["architectures"]) == (name, found)


def test_native_names_the_gpus_of_the_machine(cache, tmp_path):
    options = ["--flavor=cu130", "--architectures=native", f"--cuda-home={cache}/cuda/13.0"]
    assert "nvidia-smi cannot be run" in failure_of(tool("flavor", *options, PATH=tmp_path))
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 9.0; echo 8.0; echo 9.0\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    settled = json.loads(output_of(tool("flavor", *options, PATH=tmp_path)))
    assert settled["architectures"] == "80,90"


@pytest.mark.parametrize(
    "toolkit, options, message",
    [
        ("13.0", ["--flavor=cu118"], "builds cu130. Set CUDA_HOME"),
        ("13.0", ["--flavor=cuda"], "takes cpu, cu113"),
        ("13.0", ["--flavor=cu130", "--architectures=Hopper"], "are 'Hopper'"),
        ("nowhere", ["--flavor=auto"], "nvcc was not found"),
    ],
)
def test_bad_settings(cache, toolkit, options, message):
    assert message in failure_of(tool("flavor", *options, CUDA_HOME=cache / "cuda" / toolkit))


@pytest.mark.parametrize("values, spills", [(8, 0), (100, 1)])
def test_a_spill_is_found(cache, tmp_path, values, spills):
    source, compiled = tmp_path / "mix.cu", tmp_path / "mix.cu.o"
    source.write_text(KERNEL)
    nvcc = [cache / "cuda/13.0/bin/nvcc", "-arch=sm_90", "-Xptxas=-v", f"-DVALUES={values}"]
    output_of(tool("run_nvcc", f"{compiled}.ptxas", *nvcc, "-c", source, "-o", compiled))
    (tmp_path / "objects.txt").write_text(f'"{compiled}"')
    result = tool("check_spills", tmp_path)
    assert result.returncode == spills
    assert f"{spills} of 1 kernels spill, on sm_90" in result.stdout
    assert ("  mix\n" in result.stdout) == bool(spills)

import torch

import opwheel

SOURCE = """
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAStream.h>
#include <torch/library.h>

__global__ void add_places(float* values) { values[threadIdx.x] += threadIdx.x; }

at::Tensor with_places(const at::Tensor& values) {
  const at::Tensor out = values.clone();
  add_places<<<1, out.numel(), 0, c10::cuda::getCurrentCUDAStream()>>>(out.data_ptr<float>());
  return out;
}

TORCH_LIBRARY(places, m) { m.def("with_places", with_places); }
"""


def test_a_user_s_kernel_is_built_and_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("OPWHEEL_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("OPWHEEL_NO_BUILD", raising=False)
    (tmp_path / "places.cu").write_text(SOURCE)
    extension = opwheel.load_extension("places", [tmp_path / "places.cu"])
    assert extension.with_places(torch.ones(3, device="cuda")).tolist() == [1, 2, 3]

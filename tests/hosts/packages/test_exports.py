"""`opwheel inspect` on .pt2 files that each torch really wrote."""

import pytest

from support.processes import output_of, run

# Stand-ins under an upstream name and under one that nobody has, with the shape functions that
# export needs. One op mutates, which export wraps, and one is in a branch, which is a subgraph.
EXPORT = """
import sys
import torch

def define(name):
    @torch.library.custom_op(name, mutates_args=())
    def op(x: torch.Tensor) -> torch.Tensor:
        return x.clone()
    op.register_fake(torch.empty_like)
    return op

misfit, in_branch = define("torchvision::nms"), define("mine::in_branch")

@torch.library.custom_op("pyg::softmax_csr", mutates_args=())
def known(src: torch.Tensor, ptr: torch.Tensor, dim: int) -> torch.Tensor:
    return src.clone()
known.register_fake(lambda src, ptr, dim: torch.empty_like(src))

@torch.library.custom_op("mine::fill", mutates_args=["x"])
def fill(x: torch.Tensor) -> None:
    x.fill_(1)

class Model(torch.nn.Module):
    def forward(self, x):
        y = misfit(x)  # torch.ops.only_in.a_stack_trace("target": "torch.ops.not.this")
        y = known(y, x, 0)
        fill(y)
        return torch.cond(x.sum() > 0, lambda y: in_branch(y), lambda y: y.cos(), (y,))

program = torch.export.export(Model(), (torch.ones(3),))
torch.export.save(program, "plain.pt2")
torch.export.save(program.run_decompositions(), "decomposed.pt2")
if sys.argv[1] == "True":
    torch._inductor.aoti_compile_and_package(program, package_path="compiled.pt2")
"""


@pytest.mark.parametrize(
    "environment, compiled", [("upstream", False), ("dev", False), ("newest", True)]
)
def test_exported_and_compiled_programs(cache, bare_install, tmp_path, environment, compiled):
    (tmp_path / "export.py").write_text(EXPORT)
    python = cache / "envs" / environment / "bin/python"
    settings = dict(TORCHINDUCTOR_CACHE_DIR=tmp_path / "inductor", TORCHINDUCTOR_COMPILE_THREADS=1)
    output_of(run(python, "export.py", compiled, cwd=tmp_path, **settings))
    for name in ["plain", "decomposed", *["compiled"] * compiled]:
        result = run(bare_install / "opwheel", "inspect", tmp_path / f"{name}.pt2")
        listed = [
            "MISSING  mine::fill",
            "MISSING  mine::in_branch",
            "ok       pyg::softmax_csr",
            "MISMATCH torchvision::nms",
        ]
        assert (result.returncode, result.stdout.splitlines()[:-3]) == (1, listed), name

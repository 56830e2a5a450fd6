from pathlib import Path

import pytest
import torch

from support.processes import output_of, run


@pytest.fixture(scope="module")
def ask_oracle(request, tmp_path_factory):
    python = request.config.getoption("--oracle") or pytest.fail("pass --oracle")
    files = [tmp_path_factory.mktemp("oracle") / name for name in ("calls.pt", "results.pt")]

    def ask(calls, packages):
        torch.save(calls, files[0])
        output_of(run(python, Path(__file__).with_name("oracle.py"), *files, *packages))
        return torch.load(files[1])

    return ask

"""A library that is pinned to another torch. Needs --host and --misfit-library."""

from pathlib import Path

from support.processes import run


def test_library_for_another_torch_is_an_error_and_no_crash(request):
    host, library = map(request.config.getoption, ["--host", "--misfit-library"])
    assert Path(library).is_file()
    result = run(host, library, "model.pt", "inputs.pt", "output.pt")
    assert result.returncode == 1
    assert "`opwheel path --libtorch DIR` names the one that fits" in result.stderr

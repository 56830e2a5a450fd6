"""What `opwheel doctor` tells a user of PyTorch Geometric, whose release and packages are mocks."""

import pytest

from opwheel._base.drop_ins import RELEASES
from support.processes import UPSTREAM_PACKAGES, output_of, run_python


@pytest.fixture
def doctor(tmp_path):
    def ask(release, hidden=(), **packages):
        record = tmp_path / f"torch_geometric-{release}.dist-info"
        record.mkdir()
        (record / "METADATA").write_text(f"Name: torch-geometric\nVersion: {release}")
        for name, code in packages.items():
            (tmp_path / f"{name}.py").write_text(code)
        hidden = [*hidden, *(each for each in UPSTREAM_PACKAGES if each not in packages)]
        code = "from opwheel._cli.main import main; sys.argv[1:] = ['doctor']; sys.exit(main())"
        return output_of(run_python(code, hidden, PYTHONPATH=tmp_path))

    return ask


def pinned_in(report):
    return {word.partition("==")[0] for word in report.split() if word.endswith("+opwheel")}


def test_an_older_release_uses_all_five(doctor):
    report = doctor("2.6.1", hidden=["pymetis"], torch_scatter="raise OSError('undefined symbol')")
    assert pinned_in(report) == {package.replace("_", "-") for package in RELEASES}
    assert "faster aggregations: installed but broken (OSError: undefined symbol)" in report
    assert "opwheel.compat.install()" in report and report.endswith("-m pip install pymetis")


def test_a_pyg_lib_without_point_ops_needs_the_drop_in(doctor):
    report = doctor("2.8.1", pyg_lib="ops = None", torch_scatter="", torch_sparse="")
    assert pinned_in(report) == {"pyg-lib"}
    assert "too old" in report and "compat.install" not in report


def test_nothing_is_lacking(doctor):
    report = doctor("2.8.1", pyg_lib="class ops: knn = 1", torch_scatter="", torch_sparse="")
    assert report.endswith("No problem found.")

"""`opwheel inspect`. tests/hosts/packages/test_exports.py has real .pt2 files."""

import os
import pickle
import re
import struct
import zipfile

import pytest
import torch

from opwheel._base.model_files import CODE_LIMIT, UnreadableModel
from opwheel._cli.inspect import _TORCH_NAMESPACES, custom_ops
from support import torchscript
from support.graph_model import GraphModel
from support.processes import output_of, run_opwheel, run_python

SCRIPT = "model/code/__torch__.py"


def archive(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return path


def script_archive(path, members, method=zipfile.ZIP_DEFLATED):
    return archive(path, {"model/data.pkl": "", "model/constants.pkl": "", **members}, method)


def inspect_without_torch(path):
    (path.parent / "torch.py").write_text("raise SystemExit('torch was imported')")
    return run_opwheel("inspect", path, PYTHONPATH=path.parent)


class WithUncalledMethod(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.ops = GraphModel()

    def forward(self, x):
        assert x.dim() == 1, 'not "ops.in_a.string(" and not \\'
        return x.relu()

    @torch.jit.export
    def rows(self, ptr):
        return torch.ops.torch_sparse.ptr2ind(ptr, 4), torch.ops.opwheel.ind2ptr(ptr, 4)


def test_a_scripted_model(tmp_path):
    torchscript.save(torchscript.script(WithUncalledMethod()), str(tmp_path / "model.pt"))
    result = inspect_without_torch(tmp_path / "model.pt")
    assert result.returncode == 0
    assert result.stdout.splitlines() == [
        "ok       opwheel::ind2ptr",
        "ok       torch_scatter::gather_csr",
        "ok       torch_scatter::scatter_max",
        "ok       torch_scatter::scatter_mul",
        "ok       torch_scatter::segment_mean_csr",
        "ok       torch_sparse::ind2ptr",
        "ok       torch_sparse::ptr2ind",
        "ok       torch_sparse::spmm_sum",
        "ok       torchvision::nms",
        "ok       torchvision::roi_align",
        "",
        "opwheel has every custom op that it needs.",
    ]


def test_torch_s_own_ops_and_classes_are_not_listed(tmp_path):
    code = """
      params : __torch__.torch.classes.quantized.LinearPackedParamsBase
      y = ops.quantized.linear(self.ops.layer.forward(x), ops.prim.device(x))
    """
    result = inspect_without_torch(script_archive(tmp_path / "model.pt", {SCRIPT: code}))
    assert (result.returncode, result.stdout) == (0, "It needs no custom op.\n")


def test_every_namespace_of_this_torch_is_known():
    code = """
        import torch
        schemas = torch._C._jit_get_all_schemas() + torch._C._jit_get_custom_class_schemas()
        print(*schemas)
    """
    found = re.findall(r"(\w+)::\w|torch\.classes\.(\w+)", output_of(run_python(code)))
    namespaces = {op or custom_class for op, custom_class in found}
    assert {"aten", "rnn"} <= namespaces
    assert namespaces - _TORCH_NAMESPACES == set()


def test_torchtext_s_classes_and_a_call_whose_results_go_unused(tmp_path):
    code = """
      a : __torch__.torch.classes.torchtext.Vocab
      b : __torch__.torch.classes.torchtext.SentencePiece
      c : __torch__.torch.classes.torchtext.RegexTokenizer
      ops.torchaudio._overdrive_core_loop(v, w, x, y, z)
    """
    result = inspect_without_torch(script_archive(tmp_path / "model.pt", {SCRIPT: code}))
    assert result.stdout.splitlines()[:4] == [
        "ok       torchaudio::_overdrive_core_loop",
        "MISSING  torchtext::RegexTokenizer (a class)",
        "MISSING  torchtext::SentencePiece (a class)",
        "ok       torchtext::Vocab (a class)",
    ]
    assert "Its classes need a pinned library" in result.stdout


def test_what_we_lack_is_marked_and_nothing_is_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    code = f"""
      __import__("os").mkdir("{tmp_path / "ran"}")
      sampler : __torch__.torch.classes.pyg.NeighborSampler
      y = ops.torchvision.nms(ops.image.decode_png(x), ops.opwheel.from_the_future(x), 0.5)
    """
    members = {SCRIPT: code, "model/data.pkl": pickle.dumps(MakesFolder())}
    result = inspect_without_torch(script_archive(tmp_path / "model.pt", members))
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        "MISSING  image::decode_png",
        "MISSING  opwheel::from_the_future",
        "MISSING  pyg::NeighborSampler (a class)",
        "ok       torchvision::nms",
        "",
        "opwheel lacks 3 of 4.",
    ]
    assert not (tmp_path / "ran").exists()


def test_a_failure_is_one_line_and_its_own_exit_status(tmp_path):
    result = inspect_without_torch(tmp_path / "absent.pt")
    assert (result.returncode, result.stdout) == (2, "")
    assert (
        result.stderr
        == f"opwheel: {tmp_path / 'absent.pt'} cannot be read (No such file or directory)\n"
    )


def cause_of(path):
    with pytest.raises(UnreadableModel) as raised:
        custom_ops(path)
    return str(raised.value).removeprefix(f"{path} ")


@pytest.mark.parametrize("as_archive", [True, False])
def test_a_state_dict(tmp_path, as_archive):
    state = torch.nn.Linear(2, 2).state_dict()
    torch.save(state, tmp_path / "state.pt", _use_new_zipfile_serialization=as_archive)
    assert cause_of(tmp_path / "state.pt").startswith("is a state dict")


@pytest.mark.parametrize(
    "content, cause",
    [
        (b"", "is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        (b"\x24\0\0\0PTMF", "is TorchScript as a flatbuffer"),
        (b"\x08\x07\x12\x07pytorch", "is not a TorchScript or .pt2 file"),
    ],
)
def test_another_kind_of_file(tmp_path, content, cause):
    (tmp_path / "model.pt").write_bytes(content)
    assert cause_of(tmp_path / "model.pt").startswith(cause)


@pytest.mark.only_on("linux", "darwin")
def test_a_pipe_is_not_waited_for(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert cause_of(tmp_path / "pipe") == "is not a regular file"


def test_what_is_no_model_file(tmp_path):
    assert cause_of(tmp_path).startswith("is a folder")
    for name in "notes.txt", "code/inference.py", "models/config.json", "vocabulary.pkl":
        assert "no TorchScript" in cause_of(archive(tmp_path / "a.zip", {name: "{}"}))


@pytest.mark.parametrize("folder", ["", "bundle/"])
def test_a_bundle_of_a_model_and_its_code_is_no_model(tmp_path, folder):
    members = {f"{folder}model.pt": "", f"{folder}code/inference.py": "import torch"}
    result = inspect_without_torch(archive(tmp_path / "bundle.zip", members))
    assert (result.returncode, result.stdout) == (2, "")
    assert f"Unpack it, and name '{folder}model.pt'" in result.stderr


@pytest.mark.parametrize(
    "statement, state",
    [
        ("y = ops.torchvision.nms(x, torch.add(x, f([1, 2], 3)), 1)", "ok"),
        ("return ops.torchvision.nms(x, x, iou_threshold=1.0000000000000001e-05)", "ok"),
        ("a, b = ops.torchvision.roi_pool(x, x, 1., 2, 2)", "ok"),
        ("a, b = torch.max(ops.opwheel.scatter_sum(x, x, -1, None), 0)", "ok"),
        ("y = ops.torch_scatter.cuda_version()", "ok"),
        ("y = ops.torchvision.nms(x, x)", "MISMATCH"),
        ("y = ops.torchvision.nms(x, x, 0.5, True)", "MISMATCH"),
        ("y = ops.torchvision.nms(x, None, 0.5)", "MISMATCH"),
        ("y = ops.torchvision.nms(x, x, threshold=0.5)", "MISMATCH"),
        ('y = ops.torchvision.nms(x, x, "a, b")', "MISMATCH"),
        ("y = ops.torchvision.roi_align(x, x, 1., [2, 2], 2, 0)", "MISMATCH"),
        ("y = ops.torchvision.roi_align(x, x, 1., 2.5, 2, 0)", "MISMATCH"),
        ("y = ops.torchvision.roi_pool(x, x, 1., 2, 2)", "MISMATCH"),
        ("y = ops.torchvision.nms(ops.torchvision.nms(x, x), x, 0.5)", "MISMATCH"),
    ],
)
def test_a_call_must_fit_a_schema(tmp_path, statement, state):
    found = custom_ops(script_archive(tmp_path / "model.pt", {SCRIPT: f"  {statement}\n"}))
    assert list(found.values()) == [state]


def test_a_call_that_does_not_fit_is_marked(tmp_path):
    path = script_archive(tmp_path / "model.pt", {SCRIPT: "y = ops.torch_cluster.knn(x, x, 1)"})
    result = inspect_without_torch(path)
    assert result.returncode == 1
    assert result.stdout.startswith("MISMATCH torch_cluster::knn\n\nopwheel lacks 1 of 1.")


def test_every_cut_and_every_changed_byte_is_noticed_or_harmless(tmp_path):
    path = script_archive(tmp_path / "model.pt", {SCRIPT: "ops.some.op(x)"})
    content = path.read_bytes()
    for position in range(1, len(content)):
        path.write_bytes(content[:position])
        assert "damaged" in cause_of(path)
        for bits in (1, 0x80, 0xFF):
            changed = bytes([content[position] ^ bits])
            path.write_bytes(content[:position] + changed + content[position + 1 :])
            try:
                found = custom_ops(path)
            except UnreadableModel:
                continue
            assert found == {"some::op": "MISSING"}


def with_stated_size(path, size):
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, size)
    path.write_bytes(content)
    return path


def test_nothing_unpacks_past_the_limit(tmp_path):
    path, code = tmp_path / "model.pt", {SCRIPT: " " * 2**20}
    assert cause_of(with_stated_size(script_archive(path, code), CODE_LIMIT + 1)) == (
        f"holds code that unpacks to {CODE_LIMIT + 1} bytes, past the limit of 256 MiB"
    )
    assert cause_of(with_stated_size(script_archive(path, code), 10)).startswith(
        "is damaged (Bad CRC"
    )
    assert cause_of(script_archive(path, code, zipfile.ZIP_BZIP2)).startswith(
        "is compressed in a way"
    )
    # Weights are not read, so they may be of any size.
    assert (
        custom_ops(with_stated_size(script_archive(path, {**code, "model/data/0": ""}), 2**31))
        == {}
    )

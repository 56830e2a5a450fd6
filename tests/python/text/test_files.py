"""Stored files with torchtext's classes."""

import json
import pickletools
import random
import zipfile

import pytest
import torch

import opwheel
from opwheel._base.op_table import CLASSES
from support import torchscript
from support.processes import output_of, run_opwheel, run_python
from support.texts import SENTENCE, from_state, save_all_four, small_states, state_of

STATES = small_states()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "model.pt"
    return path, [each.tolist() for each in save_all_four(path)]


def test_a_file_is_saved_again_as_it_was(saved, tmp_path):
    assert tuple(STATES) == CLASSES
    torchscript.save(opwheel.load_model(saved[0]), str(tmp_path / "again.pt"))
    model = opwheel.load_model(tmp_path / "again.pt")
    for made, state in zip((model.vocab, model.bert, model.gpt2, model.clip), STATES.values()):
        # As text, so that the order within a dict counts.
        assert repr(state_of(made)) == repr(state)


def test_load_model_in_a_new_process(saved):
    code = f"""
        import opwheel, torch
        model = opwheel.load_model({str(saved[0])!r})
        print([each.tolist() for each in model({SENTENCE!a})])
        x = torch.ones(2, requires_grad=True)
        opwheel.ops.lfilter(x, torch.tensor([1, -0.5]), torch.ones(1), False).sum().backward()
        print(x.grad.tolist())
        """
    assert output_of(run_python(code)).splitlines() == [str(saved[1]), "[1.5, 1.0]"]


def test_opwheel_aliases_can_leave_the_classes_out(saved):
    code = f"import opwheel; opwheel.load_model({str(saved[0])!r})"
    assert "Unknown type name" in run_python(code, OPWHEEL_ALIASES="torchaudio").stderr


def test_a_torchtext_that_does_not_import_is_passed_over(saved, tmp_path):
    (tmp_path / "torchtext.py").write_text("raise OSError('undefined symbol')")
    code = f"""
        import opwheel
        opwheel.load_model({str(saved[0])!r})
        print("loaded")
        import torchtext
        """
    result = run_python(code, hidden=[], PYTHONPATH=tmp_path, OPWHEEL_ALIASES="torchtext")
    assert result.stdout.strip() == "loaded"
    assert "torchtext was installed but broken (OSError: undefined symbol)" in result.stderr


def test_inspect(saved):
    report = output_of(run_opwheel("inspect", saved[0]))
    assert all(f"ok       torchtext::{name} (a class)" in report for name in CLASSES)
    assert "Its classes need a pinned library" in report


@pytest.mark.parametrize(
    "name, changes, pattern",
    [
        ("Vocab", {0: "0.0.1"}, "the format must be 0.0.2, but is 0.0.1"),
        ("Vocab", {1: [0, 1]}, "one integer and no tensor, but has 2 and 0"),
        ("Vocab", {3: [torch.ones(1)]}, "one integer and no tensor, but has 1 and 1"),
        ("Vocab", {2: ["a", "b", "a"]}, "tokens holds 'a' twice, at positions 0 and 2"),
        ("Vocab", {2: ["a", b"\xfe"]}, r"tokens\[1\] must be UTF-8"),
        ("BERTEncoder", {2: [b"\xfe"]}, r"never_split\[0\] must be UTF-8"),
        ("BERTEncoder", {3: ["a", "a"]}, "the vocabulary holds 'a' twice"),
        ("GPT2BPEEncoder", {0: {b"\xe4\xb8": 0}}, r"bpe_encoder\[0\] must be UTF-8"),
        ("GPT2BPEEncoder", {1: {b"\xe4\xb8": 0}}, r"bpe_merge_ranks\[0\] must be UTF-8"),
        ("GPT2BPEEncoder", {2: ""}, "the separator is empty"),
        ("CLIPEncoder", {3: {256: "a"}}, "byte_encoder has the key 256, which is no byte"),
        ("CLIPEncoder", {3: {7: ""}}, r"byte_encoder\[7\] is empty"),
    ],
)
def test_a_damaged_state(name, changes, pattern):
    state = tuple(changes.get(i, each) for i, each in enumerate(STATES[name]))
    with pytest.raises(RuntimeError, match=rf"torchtext::{name}.__setstate__: .*{pattern}"):
        from_state(name, state)


def damaged_pickles(whole, count):
    """Each has a part of a state in another place, type or length."""
    steps = list(pickletools.genops(whole))
    ends = [position for _, _, position in steps[1:]]
    kinds = {}
    for (opcode, _, start), end in zip(steps, ends):
        kinds.setdefault(opcode.name, []).append((start, end))
    values = [b"N", b"\x88", b"K\x07", b"X\x01\0\0\0\xff", b"]", b"}", b")", b"G" + bytes(8), b""]
    draw = random.Random(0)
    names = sorted(set(kinds) - {"PROTO", "BINPUT", "LONG_BINPUT", "GLOBAL"})
    for _ in range(count):
        start, end = draw.choice(kinds[draw.choice(names)])
        yield whole[:start] + draw.choice(values) + whole[end:]


def test_damaged_files_get_an_error_or_work(saved, tmp_path):
    with zipfile.ZipFile(saved[0]) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    (data,) = (name for name in members if name.endswith("/data.pkl"))
    for i, damaged in enumerate(damaged_pickles(members[data], 200)):
        with zipfile.ZipFile(tmp_path / f"{i}.pt", "w") as copy:
            for name, content in {**members, data: damaged}.items():
                copy.writestr(name, content)
    code = f"""
        import glob, json, opwheel
        errors = []
        for path in sorted(glob.glob({str(tmp_path / "*.pt")!r})):
            print(path, file=sys.stderr, flush=True)
            try:
                opwheel.load_model(path)({SENTENCE!a})
            except Exception as error:
                errors.append(ascii(error))
        print(json.dumps(errors))
        """
    assert len(json.loads(output_of(run_python(code)))) > 150

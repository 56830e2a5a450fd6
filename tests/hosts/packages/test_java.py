"""The real DJL. With --models, recorded models run too: see tools/check_models_in_host.py."""

import json
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import opwheel
from opwheel import ops
from opwheel._torch.loader import load_classes
from support.manual import GRAPH, blocks_of, save_gnn
from support.paths import ROOT
from support.processes import output_of, run
from support.texts import SENTENCE, save_all_four
from tools.check_models_in_host import recorded_tensors

from .wire import call, step, typed, value_of


@pytest.mark.parametrize("version", ["2.7.1", "2.5.1"])
def test_the_docs_first_result_and_model(maven_project, version):
    folder, printed = maven_project(version)
    assert printed == blocks_of("java.md")["detect.out"].strip()
    expected = save_gnn(folder)
    printed = output_of(run("java", "-cp", "target/classes:target/dependency/*", "Gnn", cwd=folder))
    assert printed == str(expected.tolist()) == "[36.0, 21.0, 27.0]"


def test_the_artifact_has_our_version():
    assert f"<version>{opwheel.__version__}</version>" in (ROOT / "hosts/java/pom.xml").read_text()


@pytest.fixture
def models(request, tmp_path):
    """Pairs of a step, and the tensors that Python gives."""
    found = [
        (step("model", path=tmp_path / "gnn.pt", inputs=GRAPH, as_list=False), [save_gnn(tmp_path)])
    ]
    load_classes()
    path = tmp_path / "text.pt"
    found.append(
        (step("model", path=path, inputs=[], as_list=False, text=SENTENCE), save_all_four(path))
    )
    for folder in request.config.getoption("--models") or ():
        for name, facts in json.loads(Path(folder, "manifest.json").read_text()).items():
            path = Path(folder, f"{name}.pt").absolute()
            inputs, outputs = recorded_tensors(path, "in"), recorded_tensors(path, "out")
            found.append(
                (step("model", path=path, inputs=inputs, as_list=facts["input_is_list"]), outputs)
            )
    return found


def flatten(result):
    if torch.is_tensor(result):
        return [result]
    if isinstance(result, dict):
        # The order in which a detection model gives them.
        order = ["boxes", "labels", "scores", "masks"]
        result = [item for _, item in sorted(result["dict"], key=lambda pair: order.index(pair[0]))]
    return [tensor for item in result for tensor in flatten(item)]


def test_without_us_the_model_does_not_load(java_on, models):
    (outcome,) = java_on("2.7.1", our_jar=False).take(models[0][0])
    assert "Unknown builtin op: torch_sparse::ptr2ind" in outcome["error"]


@pytest.mark.parametrize("way", ["PYTORCH_EXTRA_LIBRARY_PATH", "System.load", "OpWheel.load"])
def test_models_match_python(java_on, library_for, models, way):
    library = library_for("2.7.1")
    first = {"System.load": [step("system_load", path=library)], "OpWheel.load": [step("load")]}
    results = java_on("2.7.1", our_jar=way == "OpWheel.load").values(
        *first.get(way, []),
        *(model for model, _ in models),
        PYTORCH_EXTRA_LIBRARY_PATH=None if way in first else library,
    )
    for (model, expected), actual in zip(models, results[-len(models) :]):
        torch.testing.assert_close(flatten(actual), expected, rtol=1e-4, atol=1e-4)
        print(f"{model['path'].stem} matches")


def test_bad_index_in_a_model(java, models):
    model = models[0][0]
    bad = dict(model, inputs=[GRAPH[0], torch.tensor([0, 2, 9, 4]), GRAPH[2]])
    _, refused, after = java.take(step("load"), bad, model)
    assert "opwheel::ptr2ind: ptr " in refused["error"]
    torch.testing.assert_close([value_of(after)], models[0][1])


def test_random_ops_follow_the_engine_s_seed(java):
    points = torch.rand(10_000, 3)
    ((actual,),) = java.values(typed("fps", points, None, None, None, None, 3, True, seed=5))
    torch.manual_seed(5)
    assert actual.tolist() == ops.fps(points, count=3).tolist()


def test_out_is_given_back_and_not_a_second_array_on_its_buffer(java):
    assert java.values(step("out")) == [[True, [5], [0]]]


def test_an_argument_may_be_closed_before_the_backward_pass(java):
    assert java.values(step("closed")) == [[3, 3]]


def test_arrays_and_managers_that_cannot_be_used(java):
    index = torch.tensor([0])
    strings, capped = java.take(
        typed("ind2ptr", "strings", 1), call("ind2ptr", index, 1, capped=True)
    )
    assert java.message_of(strings) == "opwheel::ind2ptr: ind is an array of strings"
    assert "NDManager is capped" in capped["error"]


def test_a_damaged_copy_in_the_cache_is_replaced(java):
    (library,) = java.values(step("load"))
    unpacked = Path(library["path"])
    content = unpacked.read_bytes()
    unpacked.write_bytes(content[:1000])
    assert java.values(step("load")) == [library]
    assert unpacked.read_bytes() == content


def test_no_library_in_the_jar_fits(java, library_for, tmp_path):
    """The jar is changed to one that lacks this pin."""
    (jar,) = (each for each in java.command[-2].split(":") if "opwheel-djl" in each)
    index = "org/opwheel/native/cpu.properties"
    with zipfile.ZipFile(jar) as archive:
        Path(archive.extract(index, tmp_path)).write_bytes(
            archive.read(index).replace(b"torch2_7", b"torch2_6")
        )
    host = replace(
        java, command=[*java.command[:-2], f"{tmp_path}:{java.command[-2]}", java.command[-1]]
    )
    refused, stable = host.take(step("load"), step("load", path=library_for("2.16.0")))
    assert "No library in the opwheel jar fits torch 2.7.1 (new C++ ABI)" in host.message_of(
        refused
    )
    assert "libopwheel_cpu_torch2_5.so" in refused["error"]
    assert "is for torch 2.10 and later, but DJL runs on torch 2.7.1" in host.message_of(stable)

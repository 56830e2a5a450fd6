"""The workflows cannot run here, so these check all that can be read off them."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

import pytest
import tomllib
import yaml

# cibuildwheel's names for each platform: the system, the runner's CPU, and the one build.
CIBUILDWHEEL = {
    "linux-x86_64": ("linux", "x86_64", "cp311-manylinux_x86_64"),
    "linux-aarch64": ("linux", "aarch64", "cp311-manylinux_aarch64"),
    "macos-arm64": ("macos", "arm64", "cp311-macosx_arm64"),
    "macos-x86_64": ("macos", "x86_64", "cp311-macosx_x86_64"),
    "windows-x86_64": ("windows", "AMD64", "cp311-win_amd64"),
}


def workflow(tree, name):
    return yaml.safe_load(tree.read(f".github/workflows/{name}.yml"))


def actionlint(tree):
    # It finds the local action and the called workflows only within a repository.
    (tree.root / ".git").mkdir()
    return tree.run("actionlint")


def test_actionlint_passes_with_the_runners_of_the_matrix(tree):
    runners = ", ".join(row["runner"] for row in tree.matrix["platforms"].values())
    tree.replace(
        ".github/workflows/tests.yml", "runner: [", f"runner: [{runners}]\n        more: ["
    )
    result = actionlint(tree)
    assert result.returncode == 0, result.stdout + result.stderr


def test_actionlint_finds_planted_faults(tree):
    faults = [
        ("tests", "windows-2022", "windows-1999", 'label "windows-1999" is unknown'),
        ("release", "merge-multiple", "merge-many", 'input "merge-many" is not defined'),
        ("release", "      jobs: ", "      tasks: ", 'input "jobs" is required'),
        ("release", '"$TAG"', "$TAG", "SC2086"),
    ]
    for name, old, new, _ in faults:
        tree.replace(f".github/workflows/{name}.yml", old, new)
    result = actionlint(tree)
    assert result.returncode == 1
    assert [message for *_, message in faults if message not in result.stdout] == []


def test_cibuildwheel_builds_once_for_each_job(tree):
    jobs = tree.jobs()
    for flavor, project in {job["flavor"]: job["project"] for job in tree.jobs("cuda")}.items():
        tree.output("flavor_project.py", flavor, project)

    def identifiers(job):
        system, cpu, _ = CIBUILDWHEEL[job["platform"]]
        options = ["--config-file", "pyproject.toml", "--print-build-identifiers"]
        options += ["--platform", system]
        # The configured architectures are the machine's own, which will do for x86-64.
        options += [] if job["platform"].endswith("x86_64") else ["--archs", cpu]
        result = tree.run(sys.executable, "-m", "cibuildwheel", job["project"], *options)
        return result.stdout.split() or result.stderr

    with ThreadPoolExecutor(2) as pool:
        found = list(pool.map(identifiers, jobs))
    assert found == [[CIBUILDWHEEL[job["platform"]][2]] for job in jobs]


def test_the_workflow_installs_the_cibuildwheel_that_was_asked(tree):
    series = version("cibuildwheel").rpartition(".")[0]
    assert f'"cibuildwheel=={series}.*"' in tree.read(".github/workflows/wheels.yml")


@pytest.mark.parametrize("name", ["release", "wheels"])
def test_the_plan_has_what_a_workflow_reads(tree, name):
    used = set(re.findall(r"\bmatrix\.(\w+)", tree.read(f".github/workflows/{name}.yml")))
    assert used
    assert all(used <= job.keys() for job in tree.jobs())


def test_macos_has_the_common_variables_and_the_target_of_its_tags(tree):
    config = tomllib.loads(tree.read("pyproject.toml"))["tool"]["cibuildwheel"]
    own = config["macos"]["environment"]
    assert config["environment"].items() <= own.items()
    for platform, row in tree.matrix["platforms"].items():
        if platform.startswith("macos"):
            assert row["wheel_tag"].split("_")[1:3] == own["MACOSX_DEPLOYMENT_TARGET"].split(".")


def test_only_the_publishing_jobs_may_write_and_they_check_nothing_out(tree):
    raised = {}
    for file in (tree.root / ".github/workflows").iterdir():
        assert workflow(tree, file.stem)["permissions"] == {"contents": "read"}
        for name, job in workflow(tree, file.stem)["jobs"].items():
            if "permissions" in job or "secrets" in str(job):
                raised[name] = job.get("permissions"), job.get("environment")
                assert not any("checkout" in step.get("uses", "") for step in job["steps"])
    assert raised == {
        "testpypi": ({"id-token": "write"}, "testpypi"),
        "pypi": ({"id-token": "write"}, "pypi"),
        "github-release": ({"contents": "write"}, None),
        "stage-hosts": (None, "stage-hosts"),
        "hosts": ({"id-token": "write"}, "hosts"),
    }


def test_each_publication_waits_for_all_that_comes_before_it(tree):
    jobs = workflow(tree, "release")["jobs"]

    def awaited(name):
        needs = jobs[name].get("needs", [])
        needs = [needs] if isinstance(needs, str) else needs
        return set(needs).union(*map(awaited, needs))

    for name in "testpypi", "pypi", "github-release":
        assert awaited(name) == set(list(jobs)[: list(jobs).index(name)])
    assert awaited("stage-hosts") == awaited("pypi")
    assert awaited("hosts") == awaited("github-release") | {"stage-hosts"}
    assert jobs["testpypi"]["if"] == "github.event_name == 'push'"


def test_a_flavor_may_fail_and_only_what_passed_every_torch_is_released(tree):
    uploads = {}
    for name, job in workflow(tree, "wheels")["jobs"].items():
        assert job["continue-on-error"] == "${{ matrix.flavor != 'cpu' }}"
        *_, last = job["steps"]
        assert not any("continue-on-error" in step for step in job["steps"]) and "if" not in last
        uploads[name] = last["with"]["name"].partition("$")[0]
    assert uploads == {"wheel": "built-", "every-torch": "part-"}
    steps = workflow(tree, "release")["jobs"]["assemble"]["steps"]
    assert [x["with"]["pattern"] for x in steps if "download" in x.get("uses", "")] == ["part-*"]

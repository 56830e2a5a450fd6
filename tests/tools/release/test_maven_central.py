"""The workflow's scripts for Maven Central, against a server on loopback that follows its API."""

import email
import hashlib
import io
import json
import os
import subprocess
import tempfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from support.paths import ROOT

JOBS = yaml.safe_load((ROOT / ".github/workflows/release.yml").read_text())["jobs"]
NAMES = [f"opwheel-djl-1.2.3{end}" for end in (".jar", ".pom", "-sources.jar", "-cu118.jar")]
FOLDER = "org/opwheel/opwheel-djl/1.2.3"


class Portal(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.asked.append(self.path)
        status, answer = 200, ""
        if self.headers["Authorization"] != "Bearer token":
            status, answer = 401, "Invalid token"
        elif self.path.startswith("/upload"):
            head = f"Content-Type: {self.headers['Content-Type']}\n\n".encode()
            (part,) = email.message_from_bytes(head + body).get_payload()
            name = part.get_param("name", header="Content-Disposition")
            self.server.uploaded[name] = part.get_payload(decode=True)
            status, answer = 201, "an-id"
        elif self.path.startswith("/status"):
            answer = json.dumps(self.server.states.pop(0))
        self.send_response(status)
        self.end_headers()
        self.wfile.write(answer.encode())


@pytest.fixture
def portal():
    with HTTPServer(("127.0.0.1", 0), Portal) as server:
        server.asked, server.uploaded, server.states = [], {}, []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def step(tmp_path, portal):
    """Runs one as GitHub does, with the portal's address replaced."""

    def run(job, title, **variables):
        (found,) = (each for each in JOBS[job]["steps"] if title in each.get("name", ""))
        given = dict(CENTRAL=f"http://127.0.0.1:{portal.server_port}", PAUSE="0", TOKEN="token")
        given |= variables
        environment = {name: given[name] for name in found["env"]} | variables
        environment |= dict(PATH=os.environ["PATH"], GITHUB_OUTPUT=str(tmp_path / "output"))
        command = ["bash", "-eo", "pipefail", "-c", found["run"]]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )

    return run


@pytest.fixture
def keyrings():
    """The owner's and the runner's, at paths that are short enough for a socket."""
    with tempfile.TemporaryDirectory() as owner, tempfile.TemporaryDirectory() as runner:
        yield owner, runner
        for home in owner, runner:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "gpg-agent"], check=True)


def test_every_file_is_signed_staged_and_only_then_published(tmp_path, portal, step, keyrings):
    owner, runner = keyrings
    gpg = ["gpg", "--homedir", owner, "--batch", "--pinentry-mode=loopback", "--passphrase=a b"]
    subprocess.run([*gpg, "--quick-generate-key", "test", "ed25519"], check=True)
    key = subprocess.check_output([*gpg, "--armor", "--export-secret-keys"], text=True)
    (tmp_path / "dist").mkdir()
    for name in *NAMES, "OpWheel.1.2.3.nupkg":
        (tmp_path / "dist" / name).write_text(name)
    secrets = dict(SIGNING_KEY=key, PASSPHRASE="a b")
    signed = step("stage-hosts", "Sign", GNUPGHOME=runner, GITHUB_REF_NAME="v1.2.3", **secrets)
    assert signed.returncode == 0, signed.stderr

    portal.states = [{"deploymentState": x} for x in ("PENDING", "VALIDATING", "VALIDATED")]
    assert step("stage-hosts", "Stage").returncode == 0
    assert portal.asked == ["/upload?publishingType=USER_MANAGED", *["/status?id=an-id"] * 3]
    assert (tmp_path / "output").read_text() == "deployment=an-id\n"
    zipfile.ZipFile(io.BytesIO(portal.uploaded["bundle"])).extractall(tmp_path / "bundle")
    folder = tmp_path / "bundle" / FOLDER
    ends = "", ".asc", ".md5", ".sha1"
    assert {file.name for file in folder.iterdir()} == {x + end for x in NAMES for end in ends}
    for name in NAMES:
        subprocess.run([*gpg, "--verify", folder / f"{name}.asc", folder / name], check=True)
        for kind in "md5", "sha1":
            digest = hashlib.new(kind, name.encode()).hexdigest()
            assert (folder / f"{name}.{kind}").read_text().strip() == digest

    assert step("hosts", "Publish", DEPLOYMENT="an-id").returncode == 0
    assert portal.asked[-1] == "/deployment/an-id"


@pytest.mark.parametrize("token, reason", [("token", "Javadocs must be"), ("old", "Invalid token")])
def test_a_refusal_fails_the_job_with_its_reason(tmp_path, portal, step, token, reason):
    (tmp_path / "bundle.zip").write_text("a bundle")
    portal.states = [{"deploymentState": "FAILED", "errors": ["Javadocs must be provided"]}]
    result = step("stage-hosts", "Stage", TOKEN=token)
    assert result.returncode == 1 and reason in result.stdout
    assert not (tmp_path / "output").exists()

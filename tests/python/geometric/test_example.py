import re
import sys

from support.paths import ROOT
from support.processes import output_of, run

EXAMPLE = ROOT / "examples/node_classifier.py", "--nodes", "5000", "--epochs", "8"


def scores_in(result):
    """For each rank: the model's, and that of the best guess from a node's own features."""
    found = re.findall(r"are ([\d.]+)% right, and ([\d.]+)%", output_of(result))
    return [tuple(map(float, each)) for each in found]


def test_alone():
    ((score, without_neighbors),) = scores_in(run(sys.executable, *EXAMPLE))
    assert score > 85 and without_neighbors < 50


def test_under_torchrun(tmp_path):
    # The ranks meet through files, since torch's TCP store would listen on every interface.
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    torchrun += ["--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1"]
    torchrun += ["--rdzv-backend", "c10d", "--rdzv-conf", "store_type=file"]
    torchrun += ["--rdzv-endpoint", tmp_path / "agent"]
    meeting = "--init-method", (tmp_path / "ranks").as_uri()
    on_loopback = dict(GLOO_SOCKET_IFNAME="lo", TORCH_DISABLE_SHARE_RDZV_TCP_STORE=1)
    first, second = scores_in(run(*torchrun, *EXAMPLE, *meeting, **on_loopback))
    # They started from other weights and saw other nodes, so only shared gradients give this.
    assert first == second
    assert first[0] > 85

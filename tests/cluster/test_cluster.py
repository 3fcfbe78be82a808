"""`run --ray` and `compiler --ray` on a real cluster of several nodes."""

import os
import socket
import subprocess
import sys
import tempfile

import loopback_cluster
import pytest
from commands import ROOT, Job, npufuzz, wait_for, write
from device_harness import FAKE_CANN, FAKE_CARD

ENV = {**os.environ, **loopback_cluster.QUIET}
KERNEL = """
import triton
import triton.language as tl

@triton.jit
def copy(x, out, n, BLOCK: tl.constexpr):
    lanes = tl.arange(0, BLOCK)
    tl.store(out + lanes, tl.load(x + lanes, mask=lanes <= n), mask=lanes < n)
"""
TARGETS = """
import pathlib, zlib
from library.kernels import copy

pathlib.Path({register!r}, str(zlib.crc32(__file__.encode()))).touch()  # Each node has a copy of its own.

@target(reference=lambda x: x, inputs=dict(N=Int(1, 15), x=Tensor("N")))
def overruns(x):
    out = torch.empty_like(x)
    copy[(1,)](x, out, len(x), BLOCK=16)
    return out

@target(reference=lambda x: x, inputs=dict(x=Tensor("4", low=1, high=2)))
def sound(x):
    out = torch.empty_like(x)
    copy[(1,)](x, out, 4, BLOCK=4)
    return out
"""
ON_A_CARD = """
import os, pathlib

pathlib.Path({register!r}, os.environ["ASCEND_RT_VISIBLE_DEVICES"]).touch()

@target(reference=lambda x: x, inputs=dict(x=Tensor("4")))
def copies(x):
    return x.clone()
"""
UNHIDDEN_CARDS = FAKE_CANN | {
    "PYTHONPATH": os.pathsep.join(map(str, (FAKE_CARD, ROOT))),
    "ASCEND_RT_VISIBLE_DEVICES": "0,1",
    "RAY_EXPERIMENTAL_NOSET_ASCEND_RT_VISIBLE_DEVICES": "1",
}


class Cluster:
    def __init__(self, process):
        self.process = process
        self.address = self._answer()

    def do(self, command):
        print(command, file=self.process.stdin, flush=True)
        return self._answer()

    def _answer(self):
        return next(line.split()[1] for line in self.process.stdout if line.startswith("answer "))


@pytest.fixture
def cluster(request):
    env = ENV | getattr(request, "param", {})
    # Not under tmp_path: a Unix socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        command = [sys.executable, loopback_cluster.__file__, folder]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env) as process:
            yield Cluster(process)


def test_nodes_join_and_die_and_the_run_goes_on(cluster, tmp_path):
    register, project, corpus = tmp_path / "register", tmp_path / "project", tmp_path / "corpus.db"
    register.mkdir()
    write(project / "pyproject.toml", "", header="")
    write(project / "library" / "kernels.py", KERNEL, header="")
    file = write(project / "fuzz" / "ops.py", TARGETS.format(register=str(register)))
    options = ("--ray", cluster.address, "--corpus", corpus, "--json")

    refused = npufuzz("run", file, "--backend", "npu", *options, env=ENV)
    assert (refused.code, "has no NPU" in refused.err) == (2, True)

    first, _ = cluster.do("add"), cluster.do("add")
    with Job(tmp_path, "run", file, "--time", "forever", *options, env=ENV) as job:
        wait_for(lambda: len(list(register.iterdir())) == 2, job)
        cluster.do("kill 0")
        job.wait_to_say(f"the worker on node {first}")
        job.wait_to_say(f"A worker joined on node {cluster.do('add')}")
        wait_for(lambda: len(list(register.iterdir())) == 3, job)
        job.wait_to_say("out-of-bounds in fuzz/ops.py::overruns")
        done = job.stop()

    finding = done.only("overruns")
    assert (done.code, finding["blame"], finding["elements"], done.findings("sound")) == (1, "kernel", 1, [])
    shown = npufuzz("show", finding["id"], "--corpus", corpus, "--json").json
    files = {shown["site"]["file"], shown["suspects"][0]["file"], shown["trace"][-1]["file"]}
    assert files == {str(project / "library" / "kernels.py")}
    assert "overruns launches kernels from library.kernels" in done.err
    assert npufuzz("replay", "--corpus", corpus).code == 1

    generated = npufuzz("compiler", "--cases", 3, "--seed", 1, "--jobs", 1, "--shrink-time", 1, *options, env=ENV)
    assert generated.target("program")["cases"] == 3 and generated.findings("program")


@pytest.mark.parametrize("cluster", [UNHIDDEN_CARDS], indirect=True)
def test_each_worker_has_its_own_card_where_ray_hides_none(cluster, tmp_path):
    (register := tmp_path / "register").mkdir()
    file = write(tmp_path / "ops.py", ON_A_CARD.format(register=str(register)))
    cluster.do("add 2")
    options = ("--ray", cluster.address, "--backend", "npu", "--corpus", tmp_path / "corpus.db")
    with Job(tmp_path, "run", file, "--time", "forever", *options, env=ENV) as job:
        wait_for(lambda: sum(len(each.name.split(",")) for each in register.iterdir()) > 1, job)
        job.stop()
    assert sorted(each.name for each in register.iterdir()) == ["0", "1"]


def test_an_address_with_no_cluster_is_refused_at_once(tmp_path):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{unheard.getsockname()[1]}", "no port"):
            done = npufuzz("run", "--ray", address, "--corpus", tmp_path / "corpus.db", env=ENV)
            assert (done.code, f"cannot reach a Ray cluster at '{address}'" in done.err) == (2, True)

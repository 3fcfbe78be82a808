"""Runs npufuzz as a user does, and builds targets in the test's own process."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import textwrap
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import warm

from fuzzer.cases.assembly import Rejected
from fuzzer.cases.drawing import draw_recipes
from fuzzer.cases.expansion import expand
from fuzzer.cases.numbers import Landmarks
from fuzzer.limits import Limits
from fuzzer.portable import python_command
from fuzzer.targets.loading import Loader

ROOT = Path(__file__).parents[1]
KNOWN_BUGS = ROOT / "tests" / "known_bugs"
NPUFUZZ = python_command("import runpy; runpy.run_module('fuzzer', run_name='__main__')")
HEADER = "import torch\nfrom fuzzer import *\n"
# For a launcher whose point is its Python, since one that launches nothing is an error.
WITH_A_KERNEL = f"{HEADER}import triton\n@triton.jit\ndef idle(): pass\n"


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def findings(self, target):
        return [finding for finding in self.json["findings"] if finding["target"] == target]

    def only(self, target):
        (finding,) = self.findings(target)
        return finding

    def target(self, name):
        return next(target for target in self.json["targets"] if target["name"] == name)


def npufuzz(*arguments, cwd=None, env=None, full=()):
    """With `env`, in a new interpreter. `full` names the budgets that `warm` must not shorten."""
    words = list(map(str, arguments))
    if env is None and warm.can_serve(os.environ):
        done = Done(*warm.run_command(words, cwd, full))
    else:
        ended = subprocess.run([*NPUFUZZ, *words], capture_output=True, text=True, cwd=cwd, env=env, timeout=900)
        done = Done(ended.returncode, ended.stdout, ended.stderr)
    assert "Traceback" not in done.err, done.err
    return done


class Job:
    """A command that runs beside the test."""

    def __init__(self, folder, *arguments, env=None):
        self.out, self.err = (Path(tempfile.mkstemp(name, dir=folder)[1]) for name in (".out", ".err"))
        with self.out.open("w") as out, self.err.open("w") as err:
            self.process = subprocess.Popen([*NPUFUZZ, *map(str, arguments)], stdout=out, stderr=err, env=env)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def wait_to_say(self, text, times=1):
        wait_for(lambda: self.err.read_text().count(text) >= times, self)

    def stop(self):
        self.process.terminate()
        return self.wait()

    def wait(self):
        done = Done(self.process.wait(900), self.out.read_text(), self.err.read_text())
        assert "Traceback" not in done.err, done.err
        return done


def wait_for(condition, job=None):
    deadline = time.monotonic() + 300
    while not condition():
        is_hopeless = time.monotonic() > deadline or (job and job.process.poll() is not None and not condition())
        assert not is_hopeless, job and job.err.read_text()
        time.sleep(0.05)


def cases_so_far(corpus, target="%"):
    with closing(sqlite3.connect(corpus, timeout=60)) as db:
        return db.execute("SELECT total(cases) FROM run_targets WHERE name LIKE ?", [target]).fetchone()[0]


def fuzz(path, corpus, *options, cases=100, seed=1, full=()):
    return npufuzz(
        "run", path, "--corpus", corpus, "--cases", cases, "--seed", seed, "--jobs", 1, "--json", *options, full=full
    )


def write(path, source, header=HEADER):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(header + textwrap.dedent(source))
    return path


def load(*paths):
    """The targets of the last file. The import path is left as it was."""
    before, loader = list(sys.path), Loader()
    try:
        return [loader.load(path) for path in paths][-1]
    finally:
        sys.path[:] = before


def declare(inputs, keywords=""):
    """A target with these inputs, given as source text, that does nothing."""
    scope = {}
    exec(f"{HEADER}target(lambda: 0, dict({inputs}), {keywords})(lambda: 0)", scope)
    return scope["__npufuzz_targets__"][0]


def draw(target, count=300, landmarks=None, seed=0):
    cases = []
    for recipe in draw_recipes(target, random.Random(seed)):
        try:
            cases.append(expand(target, recipe, landmarks or Landmarks(), Limits().case_bytes).case)
        except Rejected:
            continue
        if len(cases) == count:
            break
    return cases

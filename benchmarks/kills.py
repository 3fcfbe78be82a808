"""Kills runs with SIGKILL at random moments, and checks what each leaves behind.

    python benchmarks/kills.py [--kills 200] [--at-once 1] [--backend emulator]

Each corpus takes ten kills in a row, so that most runs also resume one that was killed. After each kill the integrity
check must pass, no process may be left, and every finding that was announced must be there. After the tenth, all of
those must replay. Exits 1 otherwise.
"""

import argparse
import json
import os
import random
import re
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

from fuzzer.corpus.store import Corpus
from fuzzer.errors import CorpusError

NPUFUZZ = [sys.executable, "-m", "fuzzer"]
KILLS_FOR_A_CORPUS = 10
ANNOUNCEMENT = r"^\S+ \S+ ([0-9a-f]{12}) "
# The random wait begins at the start, when the search does, or at a finding. So a slow machine tries all three too.
CUES = ("", *["Fuzzing"] * 4, *[ANNOUNCEMENT] * 5)
# More bugs than ten short runs can shrink, so that every kill may land on a write.
TARGETS = """
import torch, triton
import triton.language as tl
from fuzzer import Int, Tensor, target

@triton.jit(do_not_specialize=["n", "wrong_from"])
def _copy(x, out, n, wrong_from):
    lanes = tl.arange(0, 256)
    values = tl.load(x + lanes, mask=lanes < n)
    tl.store(out + lanes, tl.where(lanes < wrong_from, values, -values), mask=lanes < n)
""" + "".join(
    f"""
@target(reference=lambda x: x, inputs=dict(N=Int(1, 256), x=Tensor("N", low=1, high=2)))
def wrong_from_{index}(x):
    out = torch.empty_like(x)
    _copy[(1,)](x, out, len(x), {index})
    return out
"""
    for index in range(40)
)


def family_of(mark: str) -> list[psutil.Process]:
    """By a variable that they inherit, since an orphan has another parent."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("KILLS_MARK") == mark:
                found.append(process)
    return found


def kill_one_run(folder: Path, backend: str, rng: random.Random, longest: float) -> tuple[set[str], bool]:
    """The IDs that it announced, and whether it left a process."""
    options = ["--backend", backend, "--time", "forever", "--jobs", "1", "--corpus", folder / "corpus.db"]
    env = {**os.environ, "KILLS_MARK": str(folder)}
    with subprocess.Popen(
        [*NPUFUZZ, "run", folder / "ops.py", *options], stderr=subprocess.PIPE, text=True, env=env
    ) as run:
        said, cue = "", rng.choice(CUES)
        while not re.search(cue, said, re.MULTILINE) and run.poll() is None:
            said += run.stderr.readline()
        time.sleep(rng.uniform(0, longest))
        assert run.poll() is None, said + run.stderr.read()
        run.kill()
        said += run.stderr.read()
    deadline = time.monotonic() + 30
    while (is_left := bool(family_of(str(folder)))) and time.monotonic() < deadline:
        time.sleep(0.2)
    return set(re.findall(ANNOUNCEMENT, said, re.MULTILINE)), is_left


def series(seed: int, backend: str, longest: float) -> Counter[str]:
    counts, announced, rng = Counter[str](), set[str](), random.Random(seed)
    with tempfile.TemporaryDirectory() as name:
        folder, corpus = Path(name), Path(name, "corpus.db")
        (folder / "ops.py").write_text(TARGETS)
        for _ in range(KILLS_FOR_A_CORPUS):
            new, is_left = kill_one_run(folder, backend, rng, longest)
            announced |= new
            counts += Counter({"kills": 1, "FAILED: left a process": is_left})
            with closing(sqlite3.connect(corpus)) as db:
                is_whole = db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
                counts["FAILED: damaged"] += not is_whole or bool(db.execute("PRAGMA foreign_key_check").fetchall())
            with closing(Corpus(corpus)) as store:
                counts["kills inside an investigation"] += not all(each.investigated for each in store.findings())
                for identifier in announced:
                    try:
                        store.look_up(identifier)
                    except CorpusError:
                        counts["FAILED: lost"] += 1
        if announced:
            done = subprocess.run([*NPUFUZZ, "replay", *announced, "--corpus", corpus, "--json"], capture_output=True)
            replayed = sum(each["reproduced"] for each in json.loads(done.stdout)["findings"])
            counts += Counter({"announced": len(announced), "replayed": replayed})
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--at-once", type=int, default=1, help="corpora")
    parser.add_argument("--longest", type=float, default=4, help="the most seconds between a cue and its kill")
    parser.add_argument("--backend", default="emulator")
    arguments = parser.parse_args()
    seeds = range(-(-arguments.kills // KILLS_FOR_A_CORPUS))
    counts = Counter[str]()
    with ThreadPoolExecutor(arguments.at_once) as pool:
        for more in pool.map(lambda seed: series(seed, arguments.backend, arguments.longest), seeds):
            counts += more
            print(", ".join(f"{what}: {count}" for what, count in counts.items()), flush=True)
    return any(what.startswith("FAILED") for what in counts) or not 0 < counts["announced"] == counts["replayed"]


if __name__ == "__main__":
    sys.exit(main())

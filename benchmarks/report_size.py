"""How long `npufuzz report` takes on a large corpus.

    python benchmarks/report_size.py [--findings 10000]

The corpus is made of copies of the bundled findings, each with its file's source, both pictures and a kept text.
Each ten share a version of the source. Exits 1 if 10,000 findings would take over a minute.
"""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from pathlib import Path

from fuzzer.corpus import triaged
from fuzzer.corpus.records import Picture, Sample, SizeGrid, Survey, finding_id
from fuzzer.corpus.store import Corpus

MOST_SECONDS_EACH = 60 / 10_000
RUNS, SAMPLES = 20, 100
SHARING_A_SOURCE = 10


def survey(chance: random.Random) -> Survey:
    start = chance.randrange(64)
    rows = ["." * start + "x" * (64 - start)] * 32
    sizes = [1, 2, 3, 31, 32, 33, 63, 64, 65, 127, 128, 129]
    grid = SizeGrid({"N": sizes, "M": sizes[:8]}, ["".join(chance.choices("x.?", k=len(sizes))) for _ in range(8)])
    return Survey(Picture("result", [32, 256], {"M": 32, "N": 256}, [1, 4], rows, [16, 64]), grid)


def fill(path: Path, count: int) -> None:
    chance, known = random.Random(0), cycle(triaged.bundled_findings().values())
    with closing(Corpus(path)) as corpus:
        for seed in range(RUNS):
            run = corpus.start_run("emulator", seed, {})
            for second in range(1, SAMPLES + 1):
                corpus.add_sample(run, Sample(second, 900 * second, second, second // 10))
        for number in range(count):
            if number % SHARING_A_SOURCE == 0:
                finding, reproducer = next(known)
                source = f"# Version {number}.\n{reproducer.source or reproducer.path.read_text()}"
                fault = replace(reproducer.fault, artifacts={"ttir": "%0 = arith.addi %1, %2 : tensor<64xi32>\n" * 100})
            copy = replace(reproducer, source=source, fault=fault, survey=survey(chance))
            corpus.record(run, replace(finding, id=finding_id(number)), copy)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--findings", type=int, default=10_000)
    count = parser.parse_args().findings
    with tempfile.TemporaryDirectory() as folder:
        corpus, output = Path(folder, "corpus.db"), Path(folder, "report")
        fill(corpus, count)
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "fuzzer", "report", "--corpus", corpus, "--output", output], check=True)
        seconds, usage = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
        size = sum(path.stat().st_size for path in output.rglob("*.*"))
    print(
        f"{count:,} findings: {seconds:.1f} s, of which {usage.ru_utime + usage.ru_stime:.1f} s of CPU; "
        f"{usage.ru_maxrss / 1024:.0f} MiB of memory; {size / 1e6:.0f} MB written"
    )
    return int(seconds > MOST_SECONDS_EACH * max(count, 10_000))


if __name__ == "__main__":
    sys.exit(main())

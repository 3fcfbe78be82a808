"""Times `list`, `show` and `triage` as a user runs them, on a corpus of many findings.

    python benchmarks/large_corpus.py [--findings N] [--repeats N] [--corpus FILE]

Prints a table of medians.
"""

import argparse
import os
import random
import resource
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from fuzzer.corpus import triaged
from fuzzer.corpus.records import Status, finding_id
from fuzzer.corpus.store import Corpus
from fuzzer.faults import Kind


def build(path: Path, count: int) -> None:
    """Copies of the bundled findings, each with its reproducer and history, under other IDs, kinds and statuses."""
    with closing(Corpus(path)) as corpus:
        for finding, reproducer in triaged.bundled_findings().values():
            if finding.elements <= 256:  # Larger tensors would only fill the disk.
                corpus.record(None, finding, reproducer)
        originals = [finding.id for finding in corpus.findings()]
    rng, kinds, statuses = random.Random(0), list(Kind), [*Status, *[Status.NEW] * 6]
    copies = [
        (finding_id(n), rng.choice(originals), rng.choice(kinds), rng.choice(statuses), rng.randrange(1, 9999))
        for n in range(count - len(originals))
    ]
    with closing(sqlite3.connect(path)) as db, db:
        db.execute("PRAGMA cache_size = -500000")
        db.execute("CREATE TEMP TABLE copies (copy, original, new_kind, new_status, new_hits)")
        db.executemany("INSERT INTO copies VALUES (?, ?, ?, ?, ?)", copies)
        for table in ("findings", "reproducers", "tensors", "history"):
            key = "id" if table == "findings" else "finding_id"
            changed = {key: "copy", "kind": "new_kind", "status": "new_status", "hits": "new_hits"}
            names = [name for (name,) in db.execute("SELECT name FROM pragma_table_info(?)", [table])]
            columns = ", ".join(changed.get(name, name) for name in names)
            db.execute(f"INSERT INTO {table} SELECT {columns} FROM copies CROSS JOIN {table} ON {key} = original")


def measure(arguments: list[str], corpus: Path) -> tuple[float, float]:
    """Wall and CPU seconds, from the start of Python until all of the output has come through a pipe."""
    before, started = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run([sys.executable, "-m", "fuzzer", *arguments, "--corpus", corpus], check=True, stdout=subprocess.PIPE)
    wall, after = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    return wall, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--findings", type=int, default=100_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--corpus", type=Path, help="Keep the corpus here, or use the one that an earlier run kept.")
    options = parser.parse_args()
    commands = {
        "list": ["list"],
        "list --kind limit --status fixed": ["list", "--kind", "limit", "--status", "fixed"],
        "list --search TEXT": ["list", "--search", "matches nothing"],
        "list --json": ["list", "--json"],
        "list --json --search TEXT": ["list", "--json", "--search", "result"],
        "show ID": ["show", finding_id(0)[:9]],
        "triage ID confirmed": ["triage", finding_id(0)[:9], "confirmed"],
        "triage, 100 IDs": ["triage", *map(finding_id, range(100)), "wontfix", "--note", "in bulk"],
    }
    with tempfile.TemporaryDirectory() as folder:
        # As when it is installed, whatever this shell says: the first command compiles the source for the others.
        os.environ.update(PYTHONPYCACHEPREFIX=folder, PYTHONDONTWRITEBYTECODE="")
        corpus = options.corpus or Path(folder) / "corpus.db"
        if not corpus.exists():
            build(corpus, options.findings)
        measure(commands["show ID"], corpus)
        print(f"{corpus.stat().st_size >> 20} MiB; medians of {options.repeats}; load {os.getloadavg()[0]:.1f}\n")
        print("| Command | Wall seconds | CPU seconds |\n| --- | --- | --- |")
        for name, arguments in commands.items():
            timings = [measure(arguments, corpus) for _ in range(options.repeats)]
            wall, cpu = map(statistics.median, zip(*timings, strict=True))
            print(f"| `{name}` | {wall:.2f} | {cpu:.2f} |", flush=True)


if __name__ == "__main__":
    main()

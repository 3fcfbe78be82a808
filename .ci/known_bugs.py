"""The check of `other-python`. Installing has changed neither torch nor NumPy, and known bugs are the kernel's."""

import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path

assert (metadata.version("torch"), metadata.version("numpy")) == ("2.10.0", "1.26.4")
kinds = {"draft_counts.py": "out-of-bounds", "index_add.py": "race", "row_softmax.py": "mismatch"}
files = [Path(sys.argv[1], name) for name in kinds]
options = ["--cases=100", "--seed=3", "--json"]
done = subprocess.run([sys.executable, "-m", "fuzzer", "run", *files, *options], stdout=subprocess.PIPE, check=False)
findings = [each for each in json.loads(done.stdout)["findings"] if each["kind"] != "imprecise"]
found = sorted((Path(each["file"]).name, each["target"], each["kind"], each["blame"]) for each in findings)
assert (done.returncode, found) == (1, [(name, "buggy", kind, "kernel") for name, kind in kinds.items()]), found

"""Exports findings, and runs what is exported."""

import re
import subprocess
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from typer.testing import CliRunner

from fuzzer.cases.case import Case
from fuzzer.cli.app import app
from fuzzer.corpus.records import Finding, Reproducer
from fuzzer.corpus.store import Corpus
from fuzzer.faults import Blame, Fault, Kind

SUBJECTS = Path(__file__).with_name("subjects")


def export(identifier, corpus, output, *options):
    """The text written. An error that the command would print is raised."""
    arguments = ["export", identifier, "--corpus", corpus, "--output", output, *options]
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return output.read_text()


def store(path, target, inputs, text="wrong", seed=0, soc="", **fields):
    """A corpus beside `path` with one finding, `abc`, whose every free text is `text`."""
    corpus = path.with_name("corpus.db")
    fault = Fault(Kind.EXCEPTION, text, text, artifacts={text: text})
    finding = Finding("abc", target, path.name, fault.kind, Blame.KERNEL, text, 1, "emulator", text, note=text)
    reproducer = Reproducer(Case(inputs, seed), fault, path, path.read_text(), soc, {text: text})
    with closing(Corpus(corpus)) as opened:
        opened.record(None, replace(finding, **fields), reproducer)
    return corpus


def fixed(text):
    def fix(line):
        return line["code"].replace(line["old"], line["new"])

    return re.sub(r"(?m)^(?P<code>.*)# fix: (?P<old>.*) => (?P<new>.*)$", fix, text)


def run_tests(folder, *options):
    """What each file's test said, by the file's stem: nothing, if it passed."""
    report = folder / "junit.xml"
    # Plain assertions and short tracebacks spare pytest from parsing each file twice more.
    cheaply = ["--assert=plain", "--tb=native", "-p", "no:cacheprovider"]
    command = [
        sys.executable,
        "-m",
        "pytest",
        *options,
        *cheaply,
        "--continue-on-collection-errors",
        f"--junitxml={report}",
    ]
    subprocess.run(command, cwd=folder, capture_output=True, timeout=900)
    return {
        case.get("classname") or case.get("name"): "".join(f"{each.get('message')}\n{each.text}" for each in case)
        for case in ElementTree.parse(report).iter("testcase")
    }

"""`list`, `show`, `triage`, `save`, `load` and `merge`, on corpora that are filled by hand."""

import json
import shutil
import subprocess
import sys
from contextlib import closing

import pytest
from commands import ROOT, Done, fuzz, npufuzz, write
from stocking import dump, hit, stock

from fuzzer.cli.app import main
from fuzzer.corpus.queries import GRAVEST_FIRST, Query
from fuzzer.corpus.records import Status
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.faults import Blame, Kind

HOSTILE = "a\x1b[2J\x9b1m\u202e[red]\r\nforged"


@pytest.fixture
def corpus(tmp_path):
    with closing(Corpus(tmp_path / "corpus.db")) as opened:
        stock(opened, "a1", kind=Kind.IMPRECISE, hits=99)
        stock(opened, "b2", kind=Kind.LIMIT, target="mul", summary="100% full", backend="npu")
        stock(opened, "c3", kind=Kind.OUT_OF_BOUNDS, blame=Blame.COMPILER, file="more.py", conditions=["needs N > 1"])
        stock(opened, "d4", reruns=20, returns=5)
        stock(opened, "e5", status=Status.WONTFIX)
        yield opened


@pytest.fixture
def cli(corpus, monkeypatch, capsys):
    """In this process, which saves starting one for each command."""

    def run(*arguments, on=corpus.path):
        monkeypatch.setattr(sys, "argv", ["npufuzz", *map(str, arguments), "--corpus", str(on)])
        with pytest.raises(SystemExit) as ended:
            main()
        done = Done(ended.value.code, *capsys.readouterr())
        assert "Traceback" not in done.err
        return done

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", "d4 c3 b2 a1 e5"),
        ("--kind limit,MISMATCH", "d4 b2 e5"),
        ("--kind mismatch --status new --status fixed", "d4"),
        ("--status wontfix,new --kind mismatch,imprecise", "d4 a1 e5"),
        ("--status fixed", ""),
        ("--target mul --target more.py", "c3 b2"),
        ("--target more.py::add", "c3"),
        ("--blame compiler", "c3"),
        ("--backend npu", "b2"),
        ("--search %", "b2"),
        ("--limit 2 --offset 1", "c3 b2"),
        ("--target nothing", ""),
    ],
)
def test_list_filters_and_puts_the_worst_first(cli, options, expected):
    assert [each["id"] for each in cli("list", "--json", *options.split()).json["findings"]] == expected.split()
    rows = cli("list", *options.split()).out.splitlines()
    assert [row[:2] for row in rows if row[1:2].isdigit()] == expected.split()


def test_new_findings_come_before_graver_known_ones(cli):
    cli("triage", "d4", "confirmed")
    assert [each["id"] for each in cli("list", "--json").json["findings"]] == ["c3", "b2", "a1", "d4", "e5"]


def test_list_gives_every_field_and_says_when_it_leaves_findings_out(cli, corpus):
    expected = [finding.to_json() for finding in corpus.select(Query())]
    assert json.dumps(cli("list", "--json").json["findings"]) == json.dumps(expected)
    assert "Findings 1 to 2 of 5" in cli("list", "--limit", 2).out
    assert cli("list", "--limit", 2, "--json").json["total"] == 5
    assert sorted(GRAVEST_FIRST) == sorted(Kind)


def test_show_has_the_hit_rate_the_history_and_the_duplicates(cli):
    assert cli("triage", "a", "b", "duplicate", "--duplicate-of", "d", "--note", "one cause").code == 0
    shown = cli("show", "d").out
    assert "25%: came back in 5 of 20 reruns" in shown
    assert "duplicates a1, b2" in shown
    shown = cli("show", "a").out
    assert "duplicate of d4" in shown
    assert "by triage (emulator, source " in shown.splitlines()[-1]
    assert [change["status"] for change in cli("show", "a", "--json").json["history"]] == ["new", "duplicate"]
    cli("triage", "a", "confirmed")
    assert cli("show", "d", "--json").json["duplicates"] == ["b2"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("list --kind mismach", "did you mean 'mismatch'?"),
        ("list --limit -1", "--limit"),
        ("triage a b 99999 fixed", "there is no finding '99999'"),
        ("triage a b", "'b' is not one of"),
        ("triage a duplicate", "with --duplicate-of ID"),
        ("triage a fixed --duplicate-of b", "has the status duplicate"),
        ("triage a b duplicate --duplicate-of b", "b2 cannot be a duplicate of itself"),
        ("triage d duplicate --duplicate-of e", "by way of e5"),
        ("merge missing.db", "missing.db: no such corpus"),
        ("load missing.json", "cannot read missing.json"),
    ],
)
def test_bad_input_changes_nothing(cli, corpus, arguments, said):
    corpus.triage("e5", Status.DUPLICATE, None, "d4")
    before, done = dump(corpus.path), cli(*arguments.split())
    assert (done.code, said in done.err) == (2, True), done.err
    assert dump(corpus.path) == before


def test_a_refused_triage_leaves_no_new_corpus(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert (cli("triage", "zz", "fixed", on=DEFAULT_PATH).code, DEFAULT_PATH.parent.exists()) == (2, False)
    assert cli("triage", "ef7f", "wontfix", on=DEFAULT_PATH).code == 0
    assert cli("show", "ef7f", "--json", on=DEFAULT_PATH).json["status"] == "wontfix"


def test_the_support_map_is_not_saved_over_the_corpus(cli, corpus):
    hit(corpus, "d4")
    before = dump(corpus.path)
    assert (cli("support", "--output", corpus.path).code, dump(corpus.path)) == (2, before)


@pytest.mark.parametrize("state", ["write-protected", "left by a killed run", "empty"])
def test_commands_that_read_leave_a_corpus_as_it_is(cli, corpus, tmp_path, state):
    (folder := tmp_path / "copy").mkdir()
    cli("triage", "ef7f", "wontfix"), hit(corpus, "d4")
    if state != "left by a killed run":  # Which has all of that in its log.
        corpus.close()
    for file in tmp_path.glob("corpus.db*"):
        (folder / file.name).write_bytes(b"" if state == "empty" else file.read_bytes())
    if state == "write-protected":
        (folder / "corpus.db").chmod(0o444), folder.chmod(0o555)

    def files():
        return {file.name: file.read_bytes() for file in folder.iterdir() if file.suffix != ".db-shm"}

    before, out = files(), tmp_path / "out"
    for arguments in (["list"], ["show", "ef7f"], ["export", "ef7f", "-o", out / "a.py"], ["report", "--output", out]):
        assert (cli(*arguments, on=folder / "corpus.db").code, files()) == (0, before), arguments


def test_control_characters_stay_inert(cli, corpus):
    stock(corpus, "f6", target=HOSTILE, summary=HOSTILE, evidence=HOSTILE)
    commands = [
        ("triage", "f", "confirmed", "--note", HOSTILE + "\udcff"),
        ("show", "f"),
        ("list",),
        ("list", "--json"),
    ]
    for done in (cli(*arguments) for arguments in commands):
        assert "[red]" in done.out
        assert not set(done.out) & set("\x1b\x9b\u202e\r")
        assert "\nforged" not in done.out
    assert cli("list", "--json", "--status", "confirmed").json["findings"][0]["summary"] == HOSTILE


def test_triage_goes_through_files_and_the_later_wins(cli, corpus, tmp_path):
    folder, other = tmp_path / "saved", tmp_path / "other.db"

    def standing(on):
        shown = cli("show", "d4", "--json", on=on).json
        return shown["status"], shown["note"]

    cli("triage", "d", "confirmed", "--note", "née")
    cli("save", folder)
    assert sorted(path.name for path in folder.iterdir()) == ["d4.json", "e5.json"]
    saved = (file := folder / "d4.json").read_bytes()
    file.write_bytes(b"\xef\xbb\xbf" + saved.replace(b"\n", b"\r\n"))
    assert "2 added" in cli("load", folder, on=other).out
    before = dump(other)
    cli("load", folder, on=other), cli("save", folder, on=other)
    assert (dump(other), file.read_bytes(), standing(other)) == (before, saved, ("confirmed", "née"))

    cli("triage", "d", "wontfix")
    file.write_bytes(saved.replace(b'"confirmed"', b'"fixed"'))
    cli("load", folder), cli("load", folder, on=other)
    assert (standing(corpus.path), standing(other)) == (("wontfix", "née"), ("fixed", "née"))


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[:200], "line"),
        (lambda text: "[]", "not a JSON object"),
        (lambda text: text.replace("{\n", "{\n<<<<<<< HEAD\n", 1), "conflict marks"),
        (lambda text: text.replace('"soc"', '"chip"'), "'soc' is missing"),
        (lambda text: text.replace('"note": ""', '"note": 1'), "'note' is of the wrong type"),
        (lambda text: text.replace("0000803f", "", 1), "reshape"),
        (lambda text: text.replace('"e5"', '"../e5"'), "no finding's ID"),
        (lambda text: text.replace('"ops.py"', '"../ops.py"'), "not within a project"),
    ],
)
def test_a_damaged_file_is_named_and_nothing_is_loaded(cli, tmp_path, damage, said):
    cli("save", folder := tmp_path / "saved", "d", "e")
    (folder / "e5.json").write_text(damage((folder / "e5.json").read_text()))
    done = cli("load", folder, on=tmp_path / "other.db")
    assert (done.code, "e5.json is damaged" in done.err, said in done.err) == (2, True, True), done.err
    assert not (tmp_path / "other.db").exists()


def test_the_bundled_findings_load_and_yield_to_a_decision(cli, corpus):
    files = sorted((ROOT / "corpus" / "triaged").glob("*.json"))
    cli("triage", files[0].stem, "new")
    assert f"{len(files) - 1} added, 0 updated" in cli("load", files[0].parent).out
    assert [corpus.finding(file.stem).status == "new" for file in files] == [True] + [False] * (len(files) - 1)


def test_a_loaded_finding_replays_in_another_checkout(cli, tmp_path):
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    source = "@target(reference=lambda x: x, inputs=dict(x=Tensor('4', low=1, high=2)))\ndef off(x): return x * 2"
    file = write(ours / "kernels" / "add.py", source)  # A bundled file has the same name.
    (ours / "pyproject.toml").touch()
    identifier = fuzz(file, tmp_path / "first.db", cases=2).only("off")["id"]
    cli("triage", identifier, "confirmed", "--save", ours / "findings", on=tmp_path / "first.db")
    shutil.move(ours, theirs)
    cli("load", theirs / "findings", on=tmp_path / "second.db")
    assert npufuzz("replay", "--json", "--corpus", tmp_path / "second.db").only("off")["reproduced"]


def test_merge_says_what_it_did(cli, tmp_path):
    with closing(Corpus(other := tmp_path / "other.db")) as opened:
        hit(opened, "d4"), hit(opened, "f6")
    assert "1 finding and 2 runs added, 1 finding updated" in cli("merge", other).out
    assert cli("merge", other, "--json").json["merged"] == [{"corpus": str(other), "added": 0, "updated": 0, "runs": 0}]


@pytest.mark.parametrize(
    ("arguments", "needed"), [("list --json", set()), ("show d", {"rich", "numpy"}), ("triage d fixed", {"rich"})]
)
def test_no_torch_is_imported_nor_any_other_slow_library_without_need(corpus, arguments, needed):
    command = [sys.executable, "-X", "importtime", "-m", "fuzzer", *arguments.split(), "--corpus", corpus.path]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in imports}
    assert imported & {"torch", "triton", "numpy", "rich", "sqlite_utils", "sqlite3"} == {"sqlite3", *needed}

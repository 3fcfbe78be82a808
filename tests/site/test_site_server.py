import json
import re
import socket
from contextlib import closing
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from commands import ROOT
from site_corpus import REPRODUCER, SOURCE, WRONG, fill, stored
from stocking import sql

from fuzzer.corpus.records import Sample
from fuzzer.corpus.store import DEFAULT_PATH, Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.reports.site import access, server
from fuzzer.reports.site.guard import Guard
from fuzzer.reports.site.server import create_app, guard_for

TRIAGE = "/api/findings/aa/triage"


@pytest.fixture
def client(corpus):
    return create_app(corpus, Guard()).test_client()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", "aa01 ee05 cc03 bb02 dd04"),
        ("q=UPSTREAM", "bb02"),
        ("q=%25", ""),
        ("kind=race&kind=imprecise&blame=", "cc03 dd04"),
        ("target=argmax&status=fixed", "dd04"),
        ("backend=emulator&blame=compiler", "bb02"),
        ("per_page=2&page=2", "cc03 bb02"),
        ("q=argmax+race", "dd04"),
        ("q=%22upstream+sent%22", ""),
    ],
)
def test_the_page_and_the_api_find_the_same(client, query, expected):
    assert [each["id"] for each in client.get(f"/api/findings?{query}").json["findings"]] == expected.split()
    assert re.findall(r'href="findings/(\w+)', client.get(f"/?{query}").text) == expected.split()


def test_past_the_last_page_the_api_has_none_and_the_pages_lead_back(client):
    assert client.get("/api/findings?page=9").json["findings"] == []
    assert client.get("/?per_page=2&page=9").location == "index.html?page=3&per_page=2"
    assert client.get("/runs.html?before=1").location == "runs.html"


def test_the_api_gives_findings_runs_and_support(client):
    finding = client.get("/api/findings/AA").json
    assert (finding["source"], finding["inputs"]["x"]["values"]) == (SOURCE, [1.5, "nan"])
    assert (finding["survey"]["grid"]["rows"], finding["history"][0]["status"]) == (["x.x", "x.?"], "new")
    assert list(finding["survey"]["grid"]["axes"]) == ["N", "M"]
    assert client.get("/api/summary").json["findings"]["new or regressed"] == 2
    assert client.get("/api/runs").json["runs"][0]["seed"] == 7
    assert client.get("/api/runs/1").json["samples"][-1]["cases"] == 1500
    assert {cell["verdict"] for cell in client.get("/api/support").json["cells"]} == {"wrong", "passes", "refused"}


def test_every_route_of_the_api_is_documented(client):
    manual = (ROOT / "docs" / "operations.md").read_text()
    for rule in client.application.url_map.iter_rules():
        if rule.rule.startswith("/api/"):
            assert rule.rule.replace("<prefix>", "ID").replace("<int:number>", "N") + "`" in manual


@pytest.mark.parametrize(
    ("path", "code", "cause"),
    [
        ("/api/findings?kind=rase", 400, "did you mean 'race'"),
        ("/api/findings?staus=new", 400, "did you mean 'status'"),
        ("/api/findings?page=0", 400, "page must be"),
        ("/api/findings?per_page=many", 400, "per_page must be"),
        pytest.param("/?q=" + "a+" * 600, 400, "at most 1,000", id="a long search"),
        ("/findings/aa01.py", 422, "aa01 cannot be exported"),
        ("/api/findings/zz", 404, "no finding 'zz'"),
        ("/api/runs/99999999999999999999", 404, "no run"),
        ("/findings/<b>.html", 404, "&lt;b&gt;"),
        ("/assets/../pages.py", 404, "Not Found"),
    ],
)
def test_a_bad_request_names_its_cause(client, path, code, cause):
    response = client.get(path)
    assert (response.status_code, response.is_json) == (code, path.startswith("/api/"))
    assert cause in response.text
    assert "default-src 'none'" in response.headers["Content-Security-Policy"]


def test_triage_through_the_api(client, corpus):
    client.post(TRIAGE, json={"status": "confirmed", "note": "mine \ud800"})
    answer = client.post(TRIAGE, json={"status": "duplicate", "duplicate_of": "bb"}).json
    finding = stored(corpus, WRONG.id)
    assert (finding.status, finding.note, finding.duplicate_of) == ("duplicate", r"mine \ud800", "bb02")
    assert answer["duplicate_of"] == "bb02"


def test_the_api_refuses_a_triage_of_an_old_revision(client, corpus):
    first = client.get("/api/findings/aa").json["revision"]
    second = client.post(TRIAGE, json={"status": "new", "note": "mine", "revision": first}).json["revision"]
    refused = client.post(TRIAGE, json={"status": "fixed", "note": "", "revision": first})
    assert refused.status_code == 409
    assert refused.json["current"] == {"status": "new", "note": "mine", "duplicate_of": "", "revision": second}
    assert client.post(TRIAGE, json={"status": "fixed", "revision": second}).json["note"] == "mine"


def test_without_a_script_a_note_outlasts_any_refusal(client):
    form = {"status": "new", "note": "my <note>", "revision": "old"}
    for name, code in (("aa01", 409), ("gone", 404)):
        answer = client.post(f"/findings/{name}.html", data=form, headers={"Origin": "http://localhost"})
        assert (answer.status_code, "my &lt;note&gt;" in answer.text) == (code, True)


def test_a_request_reads_the_corpus_as_of_one_moment(client, store):
    with client.application.test_request_context():
        before = access.stored_finding(WRONG.id)
        store.record(None, replace(WRONG, summary="later"), replace(REPRODUCER, source="later"))
        assert (before.summary, access.corpus().reproducer(WRONG.id).source) == (WRONG.summary, SOURCE)
    assert client.get("/api/findings/aa").json["source"] == "later"


@pytest.mark.parametrize(
    ("minutes_ago", "sampled_minutes", "state"),
    [(1, 0, "running"), (60, 2, "stopped"), (60, 59, "running"), (6000, 5950, "running"), (6000, 5000, "stopped")],
)
def test_another_machines_run_is_judged_by_its_last_sample(client, store, corpus, minutes_ago, sampled_minutes, state):
    store.add_sample(store.start_run("emulator", 2, {}), Sample(60 * sampled_minutes, 1, 1, 0))
    started = (datetime.now(timezone.utc) - timedelta(minutes=minutes_ago)).isoformat()
    sql(corpus, f"UPDATE runs SET process = 'elsewhere 1 1', started = '{started}' WHERE id = 2")
    assert [run["state"] for run in client.get("/api/runs").json["runs"]] == [state, "finished"]


def test_a_process_with_the_number_of_a_dead_runs_is_not_taken_for_it(client, store, corpus):
    store.start_run("emulator", 2, {})
    assert client.get("/api/runs/2").json["state"] == "running"
    sql(corpus, "UPDATE runs SET process = process || '0'")
    assert client.get("/api/runs/2").json["state"] == "stopped"


def test_older_runs_are_paged_by_age_whatever_their_numbers(client, corpus):
    with closing(Corpus(corpus)) as store:
        store.start_run("emulator", 2, {})
    sql(corpus, "UPDATE runs SET key = '1999' WHERE id = 2")  # As a merge of an old corpus leaves it.
    pages = [client.get(f"/runs.html{query}").text for query in ("", "?before=1")]
    assert [re.findall(r">Run (\d)<", page) for page in pages] == [["1", "2"], ["2"]]


def test_a_write_protected_corpus_is_served_and_its_triage_refused(client, corpus):
    corpus.chmod(0o444)
    before = corpus.read_bytes()
    for path in ("/", "/findings/aa01.html", "/runs/1.html", "/support.html", "/api/findings/aa"):
        assert client.get(path).status_code == 200
    assert "write-protected" in client.post(TRIAGE, json={"status": "fixed"}).json["error"]
    assert [file.read_bytes() for file in corpus.parent.iterdir()] == [before]


@pytest.mark.parametrize(
    "body",
    [
        [],
        {},
        {"status": "done"},
        {"status": "fixed", "note": 3},
        {"status": "fixed", "notes": "x"},
        {"status": "fixed", "duplicate_of": "bb"},
        {"status": "duplicate", "duplicate_of": "aa"},
        {"status": "duplicate", "duplicate_of": "zz"},
    ],
)
def test_a_bad_triage_changes_nothing(client, corpus, body):
    assert client.post(TRIAGE, json=body).status_code == 400
    assert stored(corpus, WRONG.id).status == "new"


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.invalid"},
        {"Origin": "http://localhost:81"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ],
)
def test_writes_from_other_sites_are_refused(client, corpus, headers):
    assert client.post(TRIAGE, json={"status": "fixed"}, headers=headers).status_code == 403
    assert client.post("/findings/aa01.html", data={"status": "fixed"}, headers=headers).status_code == 403
    assert client.post(TRIAGE, data='{"status": "fixed"}', content_type="text/plain").status_code == 403
    assert stored(corpus, WRONG.id).status == "new"


@pytest.mark.parametrize(
    ("bound", "host", "code"),
    [
        ("127.0.0.1", "localhost:9", 200),
        ("127.0.0.1", "[::1]:9", 200),
        ("127.0.0.1", "proxy.invalid", 200),
        ("127.0.0.1", "localhost.other.invalid", 400),
        ("127.0.0.1", "other.invalid@localhost", 400),
        ("127.0.0.1", "192.0.2.1", 400),
        ("0.0.0.0", "192.0.2.1", 200),
        ("0.0.0.0", "other.invalid", 400),
    ],
)
def test_only_the_servers_own_hosts_are_answered(corpus, bound, host, code):
    client = create_app(corpus, guard_for(bound, "secret", ["Proxy.invalid"])).test_client()
    assert client.get("/api/runs", headers={"Host": host, "Authorization": "Bearer secret"}).status_code == code


@pytest.mark.parametrize(
    ("host", "token", "names"),
    [("0.0.0.0", None, []), ("", None, []), ("::", "", []), ("127.0.0.1", None, ["proxy.invalid"])],
)
def test_anything_past_loopback_needs_a_token(host, token, names):
    with pytest.raises(NpufuzzError, match="token"):
        guard_for(host, token, names)


def test_a_token_guards_every_path(corpus):
    client = create_app(corpus, Guard("secret")).test_client()
    for path in ("/", "/api/findings", "/assets/npufuzz.css"):
        assert client.get(path).status_code == client.get(path, auth=("me", "sécret")).status_code == 401
        assert client.get(path, auth=("me", "secret")).status_code == 200
    assert client.post(TRIAGE, json={"status": "fixed"}).status_code == 401


def test_a_corpus_that_appears_later_is_seen_and_one_that_breaks_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    client = create_app(DEFAULT_PATH, Guard()).test_client()
    assert [client.get(path).status_code for path in ("/", "/runs.html", "/support.html")] == [200] * 3
    fill(DEFAULT_PATH)
    assert client.get("/api/findings").json["total"] == 5
    DEFAULT_PATH.write_text("not a corpus")
    assert client.get("/api/findings").status_code == 503


def test_the_command_listens_on_loopback_and_says_where(serve):
    address = urlsplit(serve("--token", "secret"))
    assert address.hostname == "127.0.0.1"
    with closing(HTTPConnection(address.netloc, timeout=60)) as connection:
        connection.request("GET", "/api/findings", headers={"Authorization": "Bearer secret"})
        assert json.load(connection.getresponse())["total"] == 5
        connection.request("GET", "/api/findings")
        assert connection.getresponse().status == 401


def test_a_busy_port_is_named(corpus):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        with pytest.raises(NpufuzzError, match=f"port {port}"):
            server.serve(corpus, "127.0.0.1", port, Guard(), print)

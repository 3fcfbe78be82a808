import shutil
import subprocess
import threading
from contextlib import closing

import pytest
from commands import NPUFUZZ
from site_browser import Tab, chromium_problem, firefox_problem, start_chromium, start_firefox
from site_corpus import fill
from werkzeug.serving import make_server

from fuzzer.corpus.store import Corpus
from fuzzer.reports.site.guard import Guard
from fuzzer.reports.site.server import create_app
from fuzzer.reports.site.static import write_report

_BROWSERS = {"chromium": (chromium_problem, start_chromium), "firefox": (firefox_problem, start_firefox)}


@pytest.fixture(scope="session")
def filled_corpus(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("site") / "corpus.db")


@pytest.fixture
def corpus(filled_corpus, tmp_path):
    return shutil.copyfile(filled_corpus, tmp_path / "corpus.db")


@pytest.fixture
def store(corpus):
    with closing(Corpus(corpus)) as opened:
        yield opened


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.long)])
def browser(request, downloads):
    problem, start = _BROWSERS[request.param]
    if problem():
        pytest.skip(problem())
    with start(downloads) as driver:
        yield driver


@pytest.fixture
def tab(browser):
    first = Tab(browser)
    yield first
    first.close_others()


@pytest.fixture
def server(corpus):
    """In this process, which is quicker to start than the command."""
    listening = make_server("127.0.0.1", 0, create_app(corpus, Guard()), threaded=True)
    threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
    yield listening
    listening.shutdown()


@pytest.fixture
def live(server):
    return f"http://127.0.0.1:{server.port}/"


@pytest.fixture(params=["served", "written"])
def publish(request, store, tmp_path):
    """Gives the address of the pages, as the corpus is by then."""

    def written():
        write_report(store, tmp_path / "out")
        return f"{(tmp_path / 'out').as_uri()}/"

    return written if request.param == "written" else lambda: request.getfixturevalue("live")


@pytest.fixture
def serve(corpus):
    """Starts the real command, and gives its address. It must end cleanly on SIGTERM."""
    servers = []

    def start(*options):
        command = [*NPUFUZZ, "serve", "--corpus", corpus, "--port", "0", *options]
        servers.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return servers[-1].stdout.readline().split()[-1]

    yield start
    for server in servers:
        server.terminate()
        assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)

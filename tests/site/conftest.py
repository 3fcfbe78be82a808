import shutil
import subprocess

import pytest
from commands import NPUFUZZ
from site_corpus import fill


@pytest.fixture(scope="session")
def filled_corpus(tmp_path_factory):
    return fill(tmp_path_factory.mktemp("site") / "corpus.db")


@pytest.fixture
def corpus(filled_corpus, tmp_path):
    return shutil.copyfile(filled_corpus, tmp_path / "corpus.db")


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

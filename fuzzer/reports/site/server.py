"""Puts the application on a socket."""

import logging
import socket
from collections.abc import Callable, Sequence
from pathlib import Path

from waitress.server import create_server

from fuzzer.corpus.store import Corpus
from fuzzer.errors import NpufuzzError
from fuzzer.reports.site.app import LARGEST_REQUEST, create_app
from fuzzer.reports.site.guard import Guard, is_loopback

_EVERY_ADDRESS = ("0.0.0.0", "::", "")


def guard_for(host: str, token: str | None, allowed_hosts: Sequence[str]) -> Guard:
    if token is not None and not (token and all("!" <= character <= "~" for character in token)):
        raise NpufuzzError("the token must be printable ASCII, with no spaces, and not empty")
    for name in (host, *allowed_hosts):
        if token is None and not is_loopback(name):
            raise NpufuzzError(
                f"'{name}' is not a loopback address, so it needs a token: set NPUFUZZ_TOKEN or give --token"
            )
    everywhere = host in _EVERY_ADDRESS
    names = {name.lower() for name in (socket.gethostname() if everywhere else host, *allowed_hosts)}
    return Guard(token, frozenset(names), any_address=everywhere)


def serve(corpus: Path, host: str, port: int, guard: Guard, announce: Callable[[str], None]) -> None:
    """Until KeyboardInterrupt. `announce` gets the address once connections are accepted."""
    Corpus.existing(corpus, read_only=True).close()
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        raise NpufuzzError(f"cannot listen on {host} port {port}: {error}; try another --host or --port") from None
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns whenever a request has to wait.
    server = create_server(
        create_app(corpus, guard), sockets=[listener], ident="npufuzz", max_request_body_size=2 * LARGEST_REQUEST
    )
    name = socket.gethostname() if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
    announce(f"http://{name}:{listener.getsockname()[1]}/")
    server.run()

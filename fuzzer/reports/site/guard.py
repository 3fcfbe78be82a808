"""Who may ask the server what. Any page that a user's browser has open can send requests to loopback."""

import hmac
import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from flask import Response, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import BadRequest, Forbidden, Unauthorized

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # Under no-referrer, a browser hides the Origin of our own forms.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


@dataclass(frozen=True)
class Guard:
    token: str | None = None
    names: frozenset[str] = frozenset()  # The host names that it answers to, in lower case, besides loopback's.
    any_address: bool = False  # DNS rebinding needs a name, so a server on every address may answer to any number.

    def check(self) -> None:
        self._check_host()
        self._check_token()
        if request.method not in ("GET", "HEAD", "OPTIONS"):
            _check_origin()

    def _check_host(self) -> None:
        header = request.headers.get("Host", "")
        host = "" if "@" in header or "/" in header else _parts(f"//{header}")[0]
        if not (is_loopback(host) or host in self.names or (self.any_address and _address(host))):
            raise BadRequest(f"this server does not answer to the host '{header}': start it with --allow-host NAME")

    def _check_token(self) -> None:
        if self.token is None:
            return
        given = request.authorization
        offered = (given.password if given.type == "basic" else request.headers["Authorization"][7:]) if given else ""
        if not hmac.compare_digest((offered or "").encode(), self.token.encode()):
            raise Unauthorized(
                "give the server's token: as the password, with any user name, or as 'Authorization: Bearer TOKEN'",
                www_authenticate=WWWAuthenticate("basic", {"realm": "npufuzz"}),
            )


def add_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response


def _check_origin() -> None:
    """Browsers name the origin of each write. Scripts do not, and send JSON, which no page may send us unasked."""
    origin = request.headers.get("Origin")
    is_ours = request.is_json if origin is None else _parts(origin)[1] == request.headers["Host"].lower()
    if not is_ours or request.headers.get("Sec-Fetch-Site", "same-origin") not in ("same-origin", "none"):
        raise Forbidden("a write must come from this server's own pages, or from a script as application/json")


def _parts(url: str) -> tuple[str, str]:
    """The host, without and with its port."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return "", ""
    return parts.hostname or "", parts.netloc.lower()


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None

"""The errors that stop a command. Each message names the cause, and is printed without a traceback."""

import difflib
from collections.abc import Iterable

OWN_FAILURE = "npufuzz itself failed; please report this"


class NpufuzzError(Exception):
    """The command cannot do its job: exit code 2."""


class TargetError(NpufuzzError):
    """A target file, a spec or a reference is wrong."""


class ReferenceRaised(TargetError):
    """The reference refuses a case that the specs allow."""

    reason = ""  # Its error, without the line or the case.


class BackendUnavailable(NpufuzzError):
    """The back end cannot run on this machine. The message gives the remedy."""


class CorpusError(NpufuzzError):
    """The corpus cannot be opened or written, or lacks what was asked for."""


class Unsupported(BaseException):
    """A back end cannot run this case, through no fault of the kernel: never a finding and never a pass.

    It is no `Exception`, so that neither Triton nor a launcher's own `except` takes it for a compile error.
    """


def suggestion(word: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the one that was probably meant, or all that are known."""
    by_lower_case = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(str(word).lower(), by_lower_case, n=1):
        return f"; did you mean '{by_lower_case[close[0]]}'?"
    return f" (there are: {', '.join(by_lower_case.values())})" if by_lower_case else ""

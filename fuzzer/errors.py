"""The errors that stop a command. Each message names the cause, and is printed without a traceback."""


class NpufuzzError(Exception):
    """The command cannot do its job: exit code 2."""


class TargetError(NpufuzzError):
    """A target file, a spec or a reference is wrong."""


class BackendUnavailable(NpufuzzError):
    """The back end cannot run on this machine. The message gives the remedy."""


class CorpusError(NpufuzzError):
    """The corpus cannot be opened or written, or lacks what was asked for."""


class Unsupported(BaseException):
    """A back end cannot run this case, through no fault of the kernel: never a finding and never a pass.

    It is no `Exception`, so that neither Triton nor a launcher's own `except` takes it for a compile error.
    """

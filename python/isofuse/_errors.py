class Error(Exception):
    """A call failed. The message is one line that names the cause."""


class InvalidInputError(Error, ValueError):
    """An option, a prompt or a file is wrong, or the call is out of turn."""


class NotFoundError(Error, FileNotFoundError):
    """A file does not exist."""


class DownloadError(Error, OSError):
    """The hub did not give a model, or has one that cannot run."""


class UnsupportedError(Error):
    """This build, device or model cannot do it."""


class OutOfMemoryError(Error, MemoryError):
    """Memory or disk space ran out."""


class SystemFailureError(Error, OSError):
    """The device or the operating system failed."""

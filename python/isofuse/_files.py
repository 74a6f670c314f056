"""From a model's name to its files."""

import os
import subprocess
from typing import TypeAlias

import isofuse_programs
from isofuse._errors import DownloadError, NotFoundError

AnyPath: TypeAlias = str | os.PathLike[str]


def locate(name: AnyPath) -> AnyPath:
    """The local path of a model. An `hf:` name is downloaded unless it is cached."""
    if not isinstance(name, str) or os.path.exists(name):
        return name
    # A process of its own, so that Ctrl-C ends it. It also notices a forgotten "hf:".
    command = [isofuse_programs.path("fetch-model"), "--errors-on-stdout", name]
    fetched = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    line = os.fsdecode(fetched.stdout.removesuffix(b"\n"))
    if fetched.returncode == 0:
        return line
    kind = DownloadError if name.startswith("hf:") else NotFoundError
    raise kind(line or f"{name}: the download ended with status {fetched.returncode}")

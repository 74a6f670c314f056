"""isofuse's compiled programs. They are apart from the package so that they start without it."""

import os
import sys
from importlib.resources import files


def path(program: str) -> str:
    return str(files(__name__) / program)


def run_model() -> None:
    os.execv(path("run-model"), sys.argv)

"""Tests of the installed package. The small models' weights are random, so they write noise."""

import json
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest

import isofuse


@pytest.fixture(autouse=True)
def ctrl_c():
    """A shell's background job starts with SIGINT ignored, and Python leaves it so."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="session")
def llama(fixtures):
    return fixtures / "models/llama"


@pytest.fixture
def model(llama):
    return isofuse.Model(llama, backend="cpu", threads=1)


@pytest.fixture(scope="session")
def run_model():
    """Runs the command that the package installs, and gives its JSON."""

    def run(*arguments):
        program = Path(sysconfig.get_path("scripts"), "run-model")
        command = [program, *map(str, arguments), "--backend", "cpu", "--json"]
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

    return run

"""Times one piece of work in run-model or in llama-bench."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

PREFILL_CHUNK = 2048
REPEATS = 5


class Case(NamedTuple):
    model: str
    mix: str
    prompt: int = 0  # Tokens to prefill. With none, 128 are decoded.
    depth: int = 0

    @property
    def name(self) -> str:
        return f"{self.model} {self.mix}"

    @property
    def work(self) -> str:
        if self.prompt:
            return f"prefill {self.prompt:,}"
        return f"decode at depth {self.depth:,}" if self.depth else "decode"

    def options(self) -> list[str]:
        """Both programs spell these alike."""
        decoded = 0 if self.prompt else 128
        return f"-p {self.prompt} -n {decoded} -d {self.depth} -r {REPEATS}".split()


class Timing(NamedTuple):
    tokens_per_s: float
    device: str
    version: str = ""


def run_for_json(command: list[str]) -> Any:
    try:
        result = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if result.returncode != 0:
        sys.exit(f"{command[0]} ended with status {result.returncode}:\n{result.stderr.strip()}")
    return json.loads(result.stdout)


def time_isofuse(program: str, path: Path, case: Case, options: list[str]) -> Timing:
    report = run_for_json([program, "bench", str(path), "--json", *case.options(), *options])
    rate = report["prefill_tokens_per_s" if case.prompt else "decode_tokens_per_s"]
    return Timing(rate, report["device"])


def time_llama_cpp(program: str, path: Path, case: Case, options: list[str]) -> Timing:
    options = [*options, "-fa", "1", "-ub", str(PREFILL_CHUNK), "-o", "json", *case.options()]
    (report,) = run_for_json([program, "-m", str(path), *options])
    version = f"build {report['build_number']} ({report['backends']})"
    return Timing(statistics.median(report["samples_ts"]), report["gpu_info"], version)

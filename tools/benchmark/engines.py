"""Times work in run-model, and in llama.cpp's llama-bench and llama-batched-bench."""

import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any, NamedTuple

LLAMA_OPTIONS = ["-fa", "1", "-ub", "2048"]
DECODED = 128
REPEATS = 5


class Case(NamedTuple):
    model: str
    mix: str
    prompt: int = 0  # Tokens to prefill. With none, 128 are decoded.
    depth: int = 0
    batch: int = 1  # Sequences that decode at once.

    @property
    def name(self) -> str:
        return f"{self.model} {self.mix}"

    @property
    def work(self) -> str:
        if self.prompt:
            return f"prefill {self.prompt:,}"
        sequences = f" {self.batch} sequences" if self.batch > 1 else ""
        return f"decode{sequences}" + (f" at depth {self.depth:,}" if self.depth else "")


class Timing(NamedTuple):
    tokens_per_s: float
    device: str = ""
    version: str = ""


Timings = dict[Case, Timing]


def run(command: list[str]) -> str:
    try:
        result = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        sys.exit(f"cannot run {command[0]}: {error.strerror}")
    if result.returncode != 0:
        sys.exit(f"{command[0]} ended with status {result.returncode}:\n{result.stderr.strip()}")
    return result.stdout


def run_for_json(command: list[str]) -> Any:
    return json.loads(run(command))


def work_options(cases: list[Case], repeats: int) -> list[str]:
    """Both engines spell these alike. One process can time a prefill and a decoding."""
    prompt = max(case.prompt for case in cases)
    decoded = 0 if all(case.prompt for case in cases) else DECODED
    return f"-p {prompt} -n {decoded} -d {cases[0].depth} -r {repeats}".split()


def time_isofuse_cases(
    program: str, path: Path, cases: list[Case], options: list[str], repeats: int
) -> Timings:
    batch = ["--batch", str(cases[0].batch)] if cases[0].batch > 1 else []
    options = [*work_options(cases, repeats), *batch, *options]
    report = run_for_json([program, "bench", str(path), "--json", *options])
    prefill, decode = report["prefill_tokens_per_s"], report["decode_tokens_per_s"]
    return {case: Timing(prefill if case.prompt else decode, report["device"]) for case in cases}


def time_isofuse(program: str, path: Path, case: Case, options: list[str]) -> Timing:
    return time_isofuse_cases(program, path, [case], options, REPEATS)[case]


def time_llama_cpp_cases(
    program: str, path: Path, cases: list[Case], options: list[str], repeats: int
) -> Timings:
    options = ["-m", str(path), *LLAMA_OPTIONS, *options]
    if cases[0].batch > 1:
        return {case: time_llama_cpp_batch(program, case, options, repeats) for case in cases}
    by_prompt = {
        report["n_prompt"]: Timing(
            statistics.median(report["samples_ts"]),
            report["gpu_info"],
            f"build {report['build_number']} ({report['backends']})",
        )
        for report in run_for_json([program, *options, "-o", "json", *work_options(cases, repeats)])
    }
    return {case: by_prompt[case.prompt] for case in cases}


def time_llama_cpp_batch(llama_bench: str, case: Case, options: list[str], repeats: int) -> Timing:
    program = str(Path(llama_bench).with_name("llama-batched-bench"))
    batches = ",".join([str(case.batch)] * repeats)  # It has no option to repeat.
    cache = case.batch * (case.depth + DECODED)
    work = f"-c {cache} -npp {case.depth} -ntg {DECODED} -npl {batches}".split()
    lines = run([program, *options, *work, "--output-format", "jsonl"]).splitlines()
    rates = [json.loads(line)["speed_tg"] for line in lines if line.startswith("{")]
    if not rates:
        sys.exit(f"{program} timed nothing for {case.name}, {case.work}")
    return Timing(statistics.median(rates))

#!/usr/bin/env python3
"""Runs clang-tidy on each target's sources as one translation unit.

Most of clang-tidy's time goes into parsing library headers, which it then does once a target.
Sources whose private names clash are linted apart.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^#include "(.+)"$', re.MULTILINE)
COMPILE_ERROR = re.compile(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-error\]$", re.MULTILINE)


@dataclass(frozen=True)
class Target:
    clang_tidy: str
    folder: Path
    flags: tuple[str, ...]

    def run(self, sources: list[Path]) -> subprocess.CompletedProcess[str]:
        with tempfile.NamedTemporaryFile("w", suffix=".cc") as unit:
            unit.writelines(f'#include "{source}"\n' for source in sources)
            unit.flush()
            config = f"--config-file={ROOT / '.clang-tidy'}"
            command = [self.clang_tidy, "--quiet", config, unit.name, "--", *self.flags]
            return subprocess.run(command, cwd=self.folder, capture_output=True, text=True)

    def findings(self, sources: list[Path]) -> str:
        result = self.run(sources)
        errors = COMPILE_ERROR.findall(result.stdout)
        if not errors or len(sources) == 1:
            return (result.stdout or result.stderr) if result.returncode != 0 else ""
        clashing = [source for source in sources[1:] if str(source) in errors]
        clashing = clashing or sources[len(sources) // 2 :]
        others = [source for source in sources if source not in clashing]
        return self.findings(others) + self.findings(clashing)

    def lint(self, sources: list[Path]) -> bool:
        findings = self.findings(sources)
        print(findings, end="", flush=True)
        return not findings


def cuda_flags(nvcc: list[str]) -> tuple[str, ...]:
    """What clang needs to read a kernel file as it is compiled for Hopper."""
    toolkit = Path(nvcc[0]).resolve().parents[1]
    device = ("-xcuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90a", f"--cuda-path={toolkit}")
    return (*device, "-std=c++20", "-w", *(word for word in nvcc if word.startswith("-I")))


def read_targets(clang_tidy: str, build: Path) -> dict[Path, Target]:
    targets = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        words = shlex.split(entry["command"])
        flags = (*words[1 : words.index("-o")], "-w")  # Warnings are the compiler's job.
        if file.suffix == ".cu":
            targets[file.resolve()] = Target(clang_tidy, build.resolve(), cuda_flags(words))
        is_unity = file.parent.name == "Unity"
        for source in map(Path, INCLUDE.findall(file.read_text()) if is_unity else [file]):
            if source.suffix == ".cc" and build.resolve() not in source.resolve().parents:
                targets[source.resolve()] = Target(clang_tidy, build.resolve(), flags)
    return targets


def sources_for(files: list[Path], compiled: list[Path]) -> set[Path]:
    """The sources among `files`, and for each header one that includes it."""
    texts = {source: source.read_text() for source in compiled}
    chosen = {file for file in files if file in texts}
    for file in files:
        if file.suffix in (".cc", ".cu") and file not in texts:
            print(f"{file}: not in this build, so not linted", file=sys.stderr)
        if file.suffix in (".h", ".cuh"):
            users = [source for source in compiled if f'{file.relative_to(ROOT)}"' in texts[source]]
            if chosen.isdisjoint(users):
                chosen.update(users[:1])
    return chosen


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang-tidy", required=True)
    parser.add_argument("--build", type=Path, required=True)
    parser.add_argument("files", type=Path, nargs="+")
    args = parser.parse_args()

    targets = read_targets(args.clang_tidy, args.build)
    batches: dict[Target, list[Path]] = defaultdict(list)
    for source in sorted(sources_for([file.resolve() for file in args.files], list(targets))):
        batches[targets[source]].append(source)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(Target.lint, batches.keys(), batches.values()))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())

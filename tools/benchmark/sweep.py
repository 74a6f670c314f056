#!/usr/bin/env python3
"""Times decoding over widths, batch sizes and depths, and lists the cliffs. Any cliff is status 1.

A cell has tokens a second and, in brackets, the share of the device's measured bandwidth that the
weights and the cache take.
"""

import argparse
import dataclasses
import itertools
import math
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from engines import run_for_json
from make_model import write_model
from synthetic.mixes import MIXES, list_tensors
from synthetic.shapes import MODELS, Model

SHAPES = """llama-3.2-1b qwen3-4b llama-3.2-3b qwen2.5-7b llama-3.1-8b mistral-nemo-12b qwen3-14b
qwen3-32b codestral-22b yi-34b llama-3.3-70b qwen3-30b-a3b""".split()
# Kernels change just past powers of two.
BATCHES = [1, 2, 4, 8, 9, 16, 17, 32, 33, 64, 65, 128, 192, 256]
DEPTHS = [1024, 8192, 32768]
BATCH_DEPTH = 128

LARGE_PARAMETERS = 12e9
LARGE_SHARE = 0.75  # The least for one sequence of a large dense model.
DEPTH_SHARE = 0.85  # The least of its share that a model keeps from one depth to the next.
NOISE = 0.02


class Point(NamedTuple):
    batch: int
    depth: int
    tokens_per_s: float
    share: float | None  # Unknown for a batch of a mixture, whose routes decide what it reads.

    def __str__(self) -> str:
        share = "" if self.share is None else f" ({self.share:.0%})"
        return f"{self.tokens_per_s:,.0f}{share}"


def find_cliffs(model: Model, batches: list[Point], depths: list[Point]) -> Iterator[str]:
    """`depths` begins with the lone sequence that `batches` begins with."""
    parameters = sum(math.prod(tensor.shape) for tensor in list_tensors(model, "f16"))
    lone = batches[0]
    if parameters >= LARGE_PARAMETERS and not model.experts and (lone.share or 0) < LARGE_SHARE:
        yield f"one sequence gets {lone}, under {LARGE_SHARE:.0%} of the bandwidth"
    for few, more in itertools.pairwise(batches):
        if more.tokens_per_s < few.tokens_per_s * (1 - NOISE):
            yield f"{few.batch} sequences get {few}, but {more.batch} get {more}"
    for near, far in itertools.pairwise(depths):
        if (far.share or 0) < (near.share or 0) * DEPTH_SHARE:
            yield f"depth {near.depth:,} gets {near}, but {far.depth:,} gets {far}"


def measure(path: Path, model: Model, arguments: argparse.Namespace) -> list[Point]:
    def bench(*options: object) -> Any:
        command = [arguments.run_model, "bench", path, "--json", "--backend", arguments.backend]
        return run_for_json([str(word) for word in (*command, "-p", 0, *options)])

    bandwidth = bench("-n", 1, "-r", 1, "--profile")["bandwidth_gb_per_s"]

    def point(batch: int, depth: int) -> Point:
        report = bench("-n", arguments.n, "-r", arguments.r, "--batch", batch, "-d", depth)
        share = None if model.experts and batch > 1 else report["decode_gb_per_s"] / bandwidth
        return Point(batch, depth, report["decode_tokens_per_s"], share)

    return [point(batch, BATCH_DEPTH) for batch in arguments.batches] + [
        point(1, depth) for depth in arguments.depths
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("run_model", help="the run-model program")
    add("--backend", default="cuda")
    add("--models", type=Path, help="a folder to keep models in (default: one at a time)")
    add("--shapes", nargs="+", choices=MODELS, default=SHAPES, metavar="SHAPE")
    add("--mix", choices=MIXES, default="q4_k_m", metavar="MIX")
    add("--layers", type=int, help="cut each model to so many, for a quicker and rougher sweep")
    add("--batches", nargs="*", type=int, default=BATCHES, help=f"at depth {BATCH_DEPTH}")
    add("--depths", nargs="*", type=int, default=DEPTHS, help="of one sequence")
    add("-n", type=int, default=64, help="tokens to decode in a run")
    add("-r", type=int, default=3, help="timed runs")
    arguments = parser.parse_args()
    arguments.batches = sorted({1, *arguments.batches})
    arguments.depths.sort()
    return arguments


def main() -> None:
    arguments = parse_arguments()
    columns = [f"batch {batch}" for batch in arguments.batches]
    columns += [f"depth {depth:,}" for depth in arguments.depths]
    print("| shape | width |", *(f"{column} |" for column in columns))
    print("|---|--:|" + "--:|" * len(columns))
    cliffs = []
    for name in arguments.shapes:
        model = dataclasses.replace(MODELS[name], layers=arguments.layers or MODELS[name].layers)
        cut = f"-{arguments.layers}-layers" if arguments.layers else ""
        with tempfile.TemporaryDirectory() as scratch:
            path = (arguments.models or Path(scratch)) / f"{name}{cut}-{arguments.mix}.gguf"
            if not path.exists():
                write_model(name, model, arguments.mix, path)
            points = measure(path, model, arguments)
        print(f"| {name} | {model.width:,} |", *(f"{point} |" for point in points), flush=True)
        batches, depths = points[: len(arguments.batches)], points[len(arguments.batches) :]
        found = find_cliffs(MODELS[name], batches, [batches[0], *depths])
        cliffs += [f"- {name}: {cliff}" for cliff in found]
    print("\nCliffs:" if cliffs else "\nNo cliffs.", *cliffs, sep="\n")
    sys.exit(1 if cliffs else 0)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Compares decoding through the Python package with `run-model bench`, in alternating runs.

It takes the installed package.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable

import isofuse
import isofuse_programs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--backend", default="auto")
    parser.add_argument("--threads", type=int, default=0)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    model = isofuse.Model(
        args.model, backend=args.backend, threads=args.threads, context=args.tokens + 1
    )

    def bench() -> float:
        command = [isofuse_programs.path("run-model"), "bench", args.model, "--json"]
        command += ["--backend", args.backend, "--threads", str(args.threads), "--repeats", "1"]
        command += ["-p", "0", "-n", str(args.tokens)]
        return float(json.loads(subprocess.check_output(command))["decode_tokens_per_s"])

    def python(read: Callable[[isofuse.Reply], object]) -> float:
        session = model.session([1])
        start = time.perf_counter()
        read(session.generate(max_tokens=args.tokens, temperature=0, ignore_end_tokens=True))
        return int(args.tokens) / (time.perf_counter() - start)

    python(str)  # As bench does, the first run is not counted.
    rounds = [(bench(), python(str), python(list)) for _ in range(args.rounds)]
    for column, name in enumerate(("bench", "text", "pieces")):
        rate = statistics.median(rates[column] for rates in rounds)
        low, middle, high = statistics.quantiles(rates[column] / rates[0] for rates in rounds)
        print(
            f"{name:8}{rate:9.1f} tokens/s, {middle:.3f} of bench (quartiles {low:.2f}, {high:.2f})"
        )


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Times isofuse and llama.cpp in turn on the same files, and writes a table and a chart."""

import argparse
from pathlib import Path

import chart
from engines import Case, time_isofuse, time_llama_cpp
from make_model import ensure_model

SUITES = {
    "main": [
        Case("smollm2-135m", "q4_k_m"),
        Case("qwen3-0.6b", "q8_0"),
        Case("llama-3.2-1b", "q4_k_m"),
        Case("llama-3.2-1b", "bf16"),
        Case("qwen3-4b", "q4_k_m"),
        Case("llama-3.1-8b", "q4_0"),
        Case("llama-3.1-8b", "q4_k_m"),
        Case("llama-3.1-8b", "bf16"),
        Case("llama-3.1-8b", "q4_k_m", depth=8192),
        Case("llama-3.1-8b", "q4_k_m", depth=32768),
        Case("llama-3.1-8b", "q4_k_m", prompt=512),
        Case("llama-3.1-8b", "q4_k_m", prompt=4096),
        Case("llama-3.1-8b", "bf16", prompt=512),
    ],
    "formats": [
        Case("llama-3.1-8b", mix)
        for mix in "q2_k q3_k iq4_xs iq4_nl mxfp4 q4_1 q5_k q5_1 q6_k".split()
    ],
    "small-formats": [
        Case("llama-3.1-8b", mix)
        for mix in "iq3_s iq3_xxs iq2_s iq2_xs iq2_xxs iq1_m iq1_s q2_0 q1_0 nvfp4 f8_e4m3".split()
    ],
    "cpu": [
        Case(model, mix, prompt)
        for model, mix in (("qwen3-0.6b", "q8_0"), ("llama-3.2-1b", "q4_k_m"))
        for prompt in (0, 512)
    ],
    "experts": [Case("qwen3-30b-a3b", "q4_k_m"), Case("qwen3-30b-a3b", "q4_k_m", prompt=512)],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_model", help="the run-model program")
    parser.add_argument("llama_bench", help="llama.cpp's llama-bench, built for the same back end")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--suite", choices=SUITES, default="main")
    parser.add_argument("--threads", type=int, default=0, help="for both engines, on the CPU")
    parser.add_argument("--rounds", type=int, default=1, help="take the median of so many turns")
    parser.add_argument("--models", type=Path, required=True, help="a folder to keep models in")
    parser.add_argument("--out", type=Path, required=True, help="writes OUT.md and OUT.svg")
    arguments = parser.parse_args()

    threads = ["--threads", str(arguments.threads)] if arguments.threads else []
    lines = ["| model | work | isofuse | llama.cpp | ratio |", "|---|---|--:|--:|--:|"]
    print(*lines, sep="\n")
    pairs = []
    for case in SUITES[arguments.suite]:
        path = ensure_model(case.model, case.mix, arguments.models)
        turns = [
            (
                time_llama_cpp(arguments.llama_bench, path, case, threads),
                time_isofuse(
                    arguments.run_model, path, case, ["--backend", arguments.backend, *threads]
                ),
            )
            for _ in range(arguments.rounds)
        ]
        peer, _, version = sorted(turn[0] for turn in turns)[len(turns) // 2]
        ours, device, _ = sorted(turn[1] for turn in turns)[len(turns) // 2]
        lines.append(
            f"| {case.name} | {case.work} | {ours:,.0f} | {peer:,.0f} | {ours / peer:.2f} |"
        )
        print(lines[-1], flush=True)
        pairs.append(chart.Pair(f"{case.name}, {case.work}", ours, peer))

    title = f"Tokens a second on one {device}, through {arguments.backend}"
    table = "\n".join([f"{title}; llama.cpp {version}.\n", *lines, ""])
    Path(f"{arguments.out}.md").write_text(table, encoding="utf-8")
    Path(f"{arguments.out}.svg").write_text(chart.draw(title, pairs), encoding="utf-8")


if __name__ == "__main__":
    main()

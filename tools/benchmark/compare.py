#!/usr/bin/env python3
"""Times isofuse and llama.cpp in turn on the same files, and writes a table and a chart."""

import argparse
from pathlib import Path

import chart
from engines import REPEATS, Case, Timing, Timings, time_isofuse_cases, time_llama_cpp_cases
from make_model import ensure_model

SUITES = {
    "main": [
        Case("smollm2-135m", "q4_k_m"),
        Case("qwen3-0.6b", "q8_0"),
        Case("llama-3.2-1b", "q4_k_m"),
        Case("llama-3.2-1b", "bf16"),
        Case("qwen3-4b", "q4_k_m"),
        Case("qwen2.5-7b", "q4_k_m"),
        Case("llama-3.1-8b", "q4_0"),
        Case("llama-3.1-8b", "q4_k_m"),
        Case("llama-3.1-8b", "bf16"),
        Case("qwen3-32b", "q4_k_m"),
        Case("llama-3.1-8b", "q4_k_m", depth=8192),
        Case("llama-3.1-8b", "q4_k_m", depth=32768),
        Case("llama-3.1-8b", "q4_k_m", prompt=512),
        Case("llama-3.1-8b", "q4_k_m", prompt=4096),
        Case("llama-3.1-8b", "q4_k_m", prompt=32768),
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
        for model, mix, tokens in (
            ("qwen3-0.6b", "q8_0", 128),
            ("qwen3.5-0.8b", "q8_0", 128),
            ("llama-3.2-1b", "q4_k_m", 128),
            ("llama-3.1-8b", "q4_k_m", 512),
            ("qwen3-30b-a3b", "q4_k_m", 128),
        )
        for prompt in (0, tokens)
    ],
    "experts": [Case("qwen3-30b-a3b", "q4_k_m"), Case("qwen3-30b-a3b", "q4_k_m", prompt=512)],
    "families": [
        Case(model, mix, prompt)
        for prompt in (0, 512)
        for model, mix in (
            ("qwen3.5-0.8b", "q8_0"),
            ("qwen3.5-9b", "q4_k_m"),
            ("qwen3.5-27b", "q4_k_m"),
            ("gemma-4-e4b", "q4_k_m"),
            ("qwen3.5-35b-a3b", "q4_k_m"),
            ("gpt-oss-20b", "mxfp4"),
        )
    ],
    "batches": [
        Case(model, "q4_k_m", depth=128, batch=batch)
        for model, batches in (("llama-3.1-8b", (4, 8, 64, 256)), ("qwen3-30b-a3b", (8, 64)))
        for batch in batches
    ],
}


def share_processes(cases: list[Case]) -> list[list[Case]]:
    """Loading takes seconds, so a file's decoding and its short prefill go together."""
    groups: dict[Case, list[Case]] = {}
    for case in cases:
        groups.setdefault(case._replace(prompt=0) if case.prompt == 512 else case, []).append(case)
    return list(groups.values())


def measure(cases: list[Case], arguments: argparse.Namespace) -> dict[Case, tuple[Timing, Timing]]:
    """Gives isofuse's timing, then llama.cpp's."""
    path = ensure_model(cases[0].model, cases[0].mix, arguments.models)
    threads = ["--threads", str(arguments.threads)] if arguments.threads else []
    options, repeats = ["--backend", arguments.backend, *threads], arguments.repeats
    ours, peers = [], []
    for _ in range(arguments.rounds):
        peers.append(time_llama_cpp_cases(arguments.llama_bench, path, cases, threads, repeats))
        ours.append(time_isofuse_cases(arguments.run_model, path, cases, options, repeats))

    def median(turns: list[Timings], case: Case) -> Timing:
        return sorted(turn[case] for turn in turns)[len(turns) // 2]

    return {case: (median(ours, case), median(peers, case)) for case in cases}


def row_of(case: Case, ours: Timing, peer: Timing) -> chart.Row:
    ratio = ours.tokens_per_s / peer.tokens_per_s
    return chart.Row(case.name, case.work, ours.tokens_per_s, peer.tokens_per_s, ratio)


def save(results: dict[Case, tuple[Timing, Timing]], backend: str, out: Path) -> None:
    rows = [row_of(case, *timings) for case, timings in results.items()]
    device = next(ours.device for ours, _ in results.values())
    version = max(peer.version for _, peer in results.values())  # Batches do not tell it.
    title = f"Tokens a second on one {device}, through {backend}"
    caption = f"{title}; llama.cpp {version}." if version else f"{title}."
    table = "\n".join([caption, "", chart.HEADER, *map(str, rows), ""])
    Path(f"{out}.md").write_text(table, encoding="utf-8")
    Path(f"{out}.svg").write_text(chart.draw(title, rows), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("run_model", help="the run-model program")
    add("llama_bench", help="llama-bench for the same back end, with llama-batched-bench beside it")
    add("--backend", default="cuda")
    add("--suite", nargs="+", action="extend", choices=SUITES, help="default: main")
    add("--only", nargs="+", action="extend", metavar="SUBSTRING", help="of a row's 'MODEL, WORK'")
    add("--threads", type=int, default=0, help="for both engines, on the CPU")
    add("-r", "--repeats", type=int, default=REPEATS, help="timed runs in a turn")
    add("--rounds", type=int, default=1, help="take the median of so many turns")
    add("--models", type=Path, required=True, help="a folder to keep models in")
    add("--out", type=Path, required=True, help="writes OUT.md and OUT.svg after every row")
    arguments = parser.parse_args()
    if min(arguments.repeats, arguments.rounds) < 1:
        parser.error("--repeats and --rounds must be at least 1")

    cases = [
        case
        for case in dict.fromkeys(c for suite in arguments.suite or ["main"] for c in SUITES[suite])
        if any(part in f"{case.name}, {case.work}" for part in arguments.only or [""])
    ]
    if not cases:
        parser.error("--only matches no row of the chosen suites")

    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    print(chart.HEADER, flush=True)
    results: dict[Case, tuple[Timing, Timing]] = {}
    for group in share_processes(cases):
        results |= measure(group, arguments)
        in_order = {case: results[case] for case in cases if case in results}
        save(in_order, arguments.backend, arguments.out)
        print(*(row_of(case, *results[case]) for case in group), sep="\n", flush=True)


if __name__ == "__main__":
    main()

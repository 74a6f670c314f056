#!/usr/bin/env python3
"""Prints a table of kernel-bench's cases beside the same ops in PyTorch, in microseconds."""

import argparse
import time
from collections.abc import Callable

import torch
from engines import run_for_json
from torch.nn import functional

CALLS = 10
ROUNDS = 5


def torch_op(op: str, first: int, second: int, device: str) -> Callable[[], object]:
    if op == "attention":
        queries, keys, values = (
            torch.randn(1, 32, rows, 64, device=device, dtype=torch.float16)
            for rows in (first, second, second)
        )
        return lambda: functional.scaled_dot_product_attention(queries, keys, values)
    if op == "im2col":
        image = torch.randn(1, first, second, second, device=device)
        return lambda: functional.unfold(image, 3, padding=1)
    x = torch.randn(first, second, device=device)
    ones = torch.ones(second, device=device)
    if op == "softmax":
        return lambda: x.softmax(-1)
    if op == "layer_norm":
        return lambda: functional.layer_norm(x, (second,), ones, ones)
    term = torch.randn_like(x)
    return lambda: functional.rms_norm(x + term, (second,), ones)


def microseconds(call: Callable[[], object], device: str) -> float:
    def calls() -> None:
        for _ in range(CALLS):
            call()

    calls()
    if device == "cpu":
        start = time.perf_counter()
        calls()
        return (time.perf_counter() - start) * 1e6 / CALLS
    # Replaying a graph leaves Python's overhead out.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        calls()
    begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    graph.replay()
    begin.record()
    for _ in range(ROUNDS):
        graph.replay()
    end.record()
    end.synchronize()
    return float(begin.elapsed_time(end)) * 1e3 / (CALLS * ROUNDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernel_bench", help="the kernel-bench program")
    parser.add_argument("--backends", nargs="+", default=["cuda", "vulkan"])
    parser.add_argument("--cases", default="", help="a regular expression for OP/SHAPE")
    arguments = parser.parse_args()
    device = "cpu" if arguments.backends == ["cpu"] else "cuda"

    pattern = f"--benchmark_filter=({arguments.cases or '.'}).*/({'|'.join(arguments.backends)})/"
    report = run_for_json([arguments.kernel_bench, "--benchmark_format=json", pattern])
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for run in report["benchmarks"]:
        op, shape, backend = run["name"].split("/")[:3]
        cell = run.get("error_message") or f"{run['real_time']:,.1f} ({run['share']:.0%})"
        rows.setdefault((op, shape), {})[backend] = cell

    print("| op | shape | PyTorch |", *(f"{backend} |" for backend in arguments.backends))
    print("|---|---|--:|" + "--:|" * len(arguments.backends))
    for (op, shape), cells in rows.items():
        first, second = map(int, shape.split("x"))
        theirs = microseconds(torch_op(op, first, second, device), device)
        ours = (f"{cells.get(backend, 'no device')} |" for backend in arguments.backends)
        print(f"| {op} | {shape} | {theirs:,.1f} |", *ours, flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prints a table of tokens a second with each fusion rule turned off in turn."""

import argparse
from pathlib import Path

from engines import Case, time_isofuse
from make_model import ensure_model

CASES = [
    Case("qwen3-0.6b", "q8_0"),
    Case("llama-3.1-8b", "q4_k_m"),
    Case("llama-3.1-8b", "q4_k_m", prompt=512),
]
RULES = "attention qkv_rope_cache gated_product product_residual add_rms_norm norm_product".split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_model", help="the run-model program")
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--models", type=Path, required=True, help="a folder to keep models in")
    arguments = parser.parse_args()

    def rate(case: Case, options: list[str]) -> str:
        path = ensure_model(case.model, case.mix, arguments.models)
        options = ["--backend", arguments.backend, *options]
        return f"{time_isofuse(arguments.run_model, path, case, options).tokens_per_s:,.0f}"

    print("| turned off |", *(f"{case.name}, {case.work} |" for case in CASES))
    print("|---|" + "--:|" * len(CASES))
    rules = {f"`{rule}`": ["--disable-rule", rule] for rule in RULES}
    # That rule would take over half of the other's work.
    rules["`gated_product`"] += ["--disable-rule", "product_activation"]
    for name, options in {"nothing": [], **rules, "all": ["--no-fusion"]}.items():
        print(f"| {name} |", *(f"{rate(case, options)} |" for case in CASES), flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Prints a table of decoding speed with each way of sampling, and its share of greedy decoding."""

import argparse
import json
import tempfile
from pathlib import Path

from engines import Case, time_isofuse
from make_model import make_model

CASE = Case("qwen3-0.6b", "q8_0")
RECORD = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 40}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
SCHEMA = {"type": "array", "items": RECORD, "minItems": 100}  # It outlasts a run.
WAYS = {
    "greedy": "",
    "temperature alone": "--temperature 1",
    "top-k 40 and top-p": "--top-k 40 --top-p 0.95",
    "top-p alone": "--top-p 0.9",
    "a penalty": "--repetition-penalty 1.1",
    "top 5 log-probabilities": "--top-logprobs 5",
    "top-k, top-p, a penalty and top 5": (
        "--top-k 40 --top-p 0.95 --repetition-penalty 1.1 --top-logprobs 5"
    ),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_model", help="the run-model program")
    parser.add_argument("--backends", nargs="+", default=["cuda"])
    parser.add_argument("--batch", default="1", help="sequences at once")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        path, schema = Path(folder, "model.gguf"), Path(folder, "schema.json")
        make_model(CASE.model, CASE.mix, path, vocabulary=True)
        schema.write_text(json.dumps(SCHEMA))
        ways = {name: options.split() for name, options in WAYS.items()}
        ways["a schema"] = ["--json-schema", str(schema)]
        print("| back end | sampling | tokens/s | of greedy |\n|---|---|--:|--:|")
        for backend in arguments.backends:
            common = ["--backend", backend, "--batch", arguments.batch]
            greedy = 0.0
            for name, options in ways.items():
                rate = time_isofuse(arguments.run_model, path, CASE, common + options).tokens_per_s
                greedy = greedy or rate
                print(f"| {backend} | {name} | {rate:,.0f} | {rate / greedy:.0%} |", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Compares run-model's logits on a text with those of transformers in float32.

Needs torch, transformers and gguf, but no network. Exits with 1 if any run misses a bound.
"""

import argparse
import itertools
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import gguf
import numpy as np
import reference_model
import torch
import transformers

MAX_KL_DIVERGENCE = 1e-3
MIN_TOP1_AGREEMENT = 0.98


class Agreement(NamedTuple):
    kl_divergence: float  # Of ours from the reference, in nats, averaged over positions.
    top1: float
    perplexities: tuple[float, float]  # The reference's, and ours.

    def is_enough(self) -> bool:
        return self.kl_divergence < MAX_KL_DIVERGENCE and self.top1 >= MIN_TOP1_AGREEMENT

    def __str__(self) -> str:
        perplexities = "perplexity {1:.4f} against {0:.4f}".format(*self.perplexities)
        return f"KL {self.kl_divergence:.2e}  top-1 {self.top1:.2%}  {perplexities}"


def perplexity(logits: reference_model.Floats, tokens: list[int]) -> float:
    rows, following = torch.from_numpy(logits[:-1]), torch.tensor(tokens[1:], dtype=torch.long)
    return float(torch.nn.functional.cross_entropy(rows, following).exp())


def compare(
    reference: reference_model.Floats, ours: reference_model.Floats, tokens: list[int]
) -> Agreement:
    divergences = []
    for reference_row, our_row in zip(reference, ours, strict=True):
        log_p = torch.from_numpy(reference_row).double().log_softmax(0)
        log_q = torch.from_numpy(our_row).double().log_softmax(0)
        divergences.append(float((log_p.exp() * (log_p - log_q)).sum()))
    top1 = np.mean(reference.argmax(1) == ours.argmax(1))
    perplexities = perplexity(reference, tokens), perplexity(ours, tokens)
    return Agreement(float(np.mean(divergences)), float(top1), perplexities)


def run(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(result.stderr.strip() or f"{command[0]} ended with status {result.returncode}")


def score(
    program: Path, model: Path, tokens: list[int], options: list[str]
) -> reference_model.Floats:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch) / "logits.npy"
        command = [str(program.resolve()), "score", str(model), "--logits-out", str(output)]
        run([*command, "--token-ids", ",".join(map(str, tokens)), *options])
        logits: reference_model.Floats = np.load(output)
    return logits


def score_with_llama_cpp(
    command: str, model: Path, text: str, tokens: list[int]
) -> reference_model.Floats:
    with tempfile.TemporaryDirectory() as scratch:
        output, size = Path(scratch) / "results.gguf", str(len(tokens))
        options = ["-m", str(model), "-o", str(output), "-c", size, "-b", size, "-p", text]
        run([*shlex.split(command), *options])
        results = {tensor.name: tensor.data for tensor in gguf.GGUFReader(output).tensors}
        if results["tokens"].tolist() != tokens:
            sys.exit("llama.cpp cuts the text into other tokens")
        logits: reference_model.Floats = np.array(results["logits"]).reshape(len(tokens), -1)
    return logits


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_model", type=Path, help="the run-model program")
    parser.add_argument("folder", type=Path, help="a Hugging Face folder")
    parser.add_argument("text", type=Path, help="a UTF-8 text file")
    parser.add_argument("--gguf", type=Path, help="test this file, made from the folder, instead")
    parser.add_argument("--backends", nargs="+", default=["cpu"], help="default: cpu")
    parser.add_argument("--kv-cache", default="f16", help="passed on to run-model")
    parser.add_argument("--tokens", type=int, default=1024, help="use at most so many (1024)")
    parser.add_argument(
        "--llama-results", metavar="COMMAND", help="llama.cpp's tool, to run on --gguf as well"
    )
    arguments = parser.parse_args()
    if arguments.llama_results and not arguments.gguf:
        parser.error("--llama-results needs --gguf")
    for path in (arguments.run_model, arguments.folder, arguments.text, arguments.gguf):
        if path is not None and not path.exists():
            parser.error(f"{path} does not exist")
    return arguments


def main() -> int:
    arguments = parse_arguments()
    tokenizer = transformers.AutoTokenizer.from_pretrained(arguments.folder)
    text = arguments.text.read_text(encoding="utf-8-sig")
    tokens = tokenizer.encode(text, truncation=True, max_length=arguments.tokens)
    if not tokens:
        sys.exit(f"{arguments.text} has no tokens")
    reference = reference_model.logits(
        reference_model.load(arguments.folder, arguments.gguf), tokens
    )

    model = arguments.gguf or arguments.folder
    print(f"{model}: {len(tokens)} tokens")
    passed = True
    for backend, fused in itertools.product(arguments.backends, (True, False)):
        options = ["--backend", backend, "--context", str(len(tokens))]
        options += ["--kv-cache", arguments.kv_cache]
        options += [] if fused else ["--no-fusion"]
        result = compare(reference, score(arguments.run_model, model, tokens, options), tokens)
        passed &= result.is_enough()
        verdict = "ok" if result.is_enough() else "FAILED"
        print(f"{backend:6} {'fused' if fused else 'unfused':7}  {result}  {verdict}", flush=True)
    if arguments.llama_results:
        prompt = tokenizer.decode(tokens, skip_special_tokens=True)
        theirs = score_with_llama_cpp(arguments.llama_results, model, prompt, tokens)
        print(f"{'llama.cpp':14}  {compare(reference, theirs, tokens)}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

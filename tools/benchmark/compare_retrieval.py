#!/usr/bin/env python3
"""Compares an embedder's or a reranker's folder in isofuse and in sentence-transformers.

It fails unless cosines are above 0.99999 and scores within 0.02, against float32 on the CPU. With
--time it also embeds that many texts of mixed lengths in each, on the GPU in f16 for the reference.
Neither time includes loading, and both include tokenising.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sentence_transformers import CrossEncoder, SentenceTransformer

WORDS = Path("/usr/share/common-licenses/GPL-3").read_text().split()
QUERY = "Où est le café? 咖啡馆在哪里 ☕"
TEXTS = [
    "Le café est à côté de l'hôtel, près de la forêt.",
    "Äpfel, Straße, İstanbul, Tiếng Việt, Ελλάδα, привет",
    "咖啡馆在酒店旁边，离森林不远。",
    "こんにちは、世界。한국어 ＡＢＣ ½ ﬁne",
    "Great coffee ☕😀 👍🏽 👩\u200d👩\u200d👧 🇩🇪!",
    "  e\u0301 \t tabs\r\nand\u00a0spaces\u200b ",
    "",
    " ".join(WORDS[:900]),
]


def mixed_texts(count: int) -> list[str]:
    """Half have under 30 words, and a few have hundreds."""
    rng = random.Random(0)
    starts = [rng.randrange(len(WORDS) - 400) for _ in range(count)]
    lengths = [min(400, 1 + int(rng.lognormvariate(3.4, 1))) for _ in range(count)]
    return [" ".join(WORDS[at : at + size]) for at, size in zip(starts, lengths, strict=True)]


def run(args: argparse.Namespace, texts: list[str], *words: str) -> tuple[list[Any], str]:
    """The lines of JSON that a command writes, and its standard error."""
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(texts, file)
        file.flush()
        options = ["--backend", args.backend, "--truncate", "--json"]
        command = [args.program, *words, file.name, args.gguf or args.folder, *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def vectors_agree(args: argparse.Namespace, texts: list[str]) -> bool:
    theirs = SentenceTransformer(args.folder, device="cpu").float().encode(texts).astype(float)
    ours = np.array([line["embedding"] for line in run(args, texts, "embed", "--texts")[0]])
    lengths = np.linalg.norm(ours, axis=1) * np.linalg.norm(theirs, axis=1)
    least = float(((ours * theirs).sum(axis=1) / lengths).min())
    print(f"{len(texts)} texts: the least cosine is {least:.9f}")
    return least > 0.99999


def scores_agree(args: argparse.Namespace, texts: list[str]) -> bool:
    model = CrossEncoder(args.folder, device="cpu", activation_fn=torch.nn.Identity()).float()
    most = 0.0
    for query in (QUERY, "May I sell copies of the program?"):
        theirs = model.predict([(query, text) for text in texts])
        ours = run(args, texts, "rerank", "-p", query, "--documents")[0][0]["scores"]
        most = max(most, float(np.abs(theirs - ours).max()))
    print(f"{2 * len(texts)} pairs: scores differ by at most {most:.5f}")
    return most <= 0.02


def compare_times(args: argparse.Namespace) -> None:
    texts = mixed_texts(args.time)
    on_cpu = args.backend == "cpu"
    model = SentenceTransformer(args.folder, device="cpu" if on_cpu else "cuda")
    model = model.float() if on_cpu else model.half()
    model.encode(texts[:256])
    note = run(args, texts, "embed", "--texts")[1]
    ours = float(re.findall(r" in ([0-9.]+) s", note)[0])
    print(f"isofuse: {note.strip()}")
    for size in args.batch_sizes:
        started = time.perf_counter()
        model.encode(texts, batch_size=size)
        theirs = time.perf_counter() - started
        print(f"sentence-transformers, batches of {size}: {theirs:.3f} s, {theirs / ours:.2f}x")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--gguf", help="run this conversion of the folder in isofuse")
    parser.add_argument("--program", default=Path(__file__).parents[2] / "build/bin/run-model")
    parser.add_argument("--backend", default="cpu")
    parser.add_argument("--rerank", action="store_true")
    parser.add_argument("--texts", type=int, default=100, help="to compare, beside the fixed ones")
    parser.add_argument("--time", type=int, metavar="TEXTS")
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[32])
    args = parser.parse_args()
    agrees = (scores_agree if args.rerank else vectors_agree)(args, TEXTS + mixed_texts(args.texts))
    if args.time:
        compare_times(args)
    return 0 if agrees else 1


if __name__ == "__main__":
    sys.exit(main())

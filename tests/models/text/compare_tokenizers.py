"""Compares `run-model tokenize` with the `tokenizers` package on seeded strings."""

import argparse
import json
import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path

from sample_texts import sample_texts
from tokenizers import Tokenizer


def split(ids, separator):
    parts = [[]]
    for token in ids:
        if token == separator:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a model folder or GGUF file")
    parser.add_argument("tokenizer_json", help="the reference")
    parser.add_argument("--program", default=Path(__file__).parents[3] / "build/bin/run-model")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    # A special token parts the strings, so that one run of the program encodes them all.
    reference = Tokenizer.from_file(args.tokenizer_json)
    added = reference.get_added_tokens_decoder()
    separator = max(i for i, token in added.items() if token.special)
    others = [token.content for i, token in sorted(added.items()) if i != separator]
    texts = ["", *sample_texts(args.count, args.seed, others[:8])]
    text = added[separator].content.join(texts)

    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(text.encode())
        command = [args.program, "tokenize", args.model, "-f", file.name, "--json"]
        ours = json.loads(subprocess.check_output(command))["tokens"]
    theirs = reference.encode(text).ids

    rows = zip_longest(texts, split(ours, separator), split(theirs, separator))
    different = [row for row in rows if row[1] != row[2]]
    for string, our_ids, their_ids in different[:5]:
        print(f"{string!a}\n  ours:   {our_ids}\n  theirs: {their_ids}")
    print(f"{len(different)} of {args.count} strings differ ({len(theirs)} tokens)")
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())

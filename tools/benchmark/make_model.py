#!/usr/bin/env python3
"""Writes a GGUF file with a real model's shapes and formats and random weights, for timing.

It has no vocabulary unless one is asked for. Needs numpy, and the gguf package of llama.cpp 1.0.0.
"""

import argparse
import math
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from synthetic.families import family_of
from synthetic.mixes import MIXES, list_tensors
from synthetic.shapes import MODELS, Model
from synthetic.weights import byte_shape, format_named, write_weights
from vocabulary import add_vocabulary


def add_tokenizer(writer: Any, model: Model, vocabulary: bool | Path) -> None:
    if isinstance(vocabulary, Path):
        for key, field in gguf.GGUFReader(vocabulary).fields.items():
            if key.startswith("tokenizer."):
                writer.add_key_value(key, field.contents(), *field.types)
    elif vocabulary:
        add_vocabulary(writer, model.vocabulary)
    else:
        writer.add_tokenizer_model("none")


def write_header(name: str, model: Model, mix: str, path: Path, vocabulary: bool | Path) -> None:
    writer = gguf.GGUFWriter(path, model.architecture)
    writer.add_name(f"{name} {mix}, random weights")
    add_tokenizer(writer, model, vocabulary)
    adders = {
        int: writer.add_uint32,
        float: writer.add_float32,
        str: writer.add_string,
        list: writer.add_array,
    }
    for key, value in family_of(model).metadata().items():
        adders[type(value)](f"{model.architecture}.{key}", value)
    for tensor in list_tensors(model, mix):
        shape, format = byte_shape(tensor), format_named(tensor.format)
        writer.add_tensor_info(tensor.name, shape, np.dtype(np.uint8), math.prod(shape), format)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()


def write_model(
    name: str, model: Model, mix: str, path: Path, vocabulary: bool | Path = False
) -> None:
    """A vocabulary is made up for `True`, and copied from the GGUF file at a path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    write_header(name, model, mix, partial, vocabulary)
    random = np.random.default_rng(0)
    with partial.open("ab") as file:

        def align() -> None:
            file.write(bytes(-file.tell() % gguf.GGUF_DEFAULT_ALIGNMENT))

        align()
        for tensor in list_tensors(model, mix):
            write_weights(tensor, random, file)
            align()
    partial.rename(path)


def make_model(name: str, mix: str, path: Path, vocabulary: bool | Path = False) -> None:
    write_model(name, MODELS[name], mix, path, vocabulary)


def ensure_model(name: str, mix: str, folder: Path, vocabulary: bool = False) -> Path:
    path = folder / f"{name}-{mix}{'-words' if vocabulary else ''}.gguf"
    if not path.exists():
        make_model(name, mix, path, vocabulary)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("path", type=Path)
    parser.add_argument("--vocabulary", type=Path, help="a GGUF file whose tokenizer to copy")
    arguments = parser.parse_args()
    make_model(arguments.model, arguments.mix, arguments.path, arguments.vocabulary or False)

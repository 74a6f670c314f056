#!/usr/bin/env python3
"""Writes a GGUF file with a real model's shapes and formats and random weights, for timing.

It has no vocabulary unless one is given. Needs numpy, and the gguf package of llama.cpp 1.0.0.
"""

import argparse
import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import numpy as np


def format_named(name: str) -> Any:
    return getattr(gguf.GGMLQuantizationType, name.upper())


@dataclass(frozen=True)
class Model:
    architecture: str
    vocabulary: int
    layers: int
    width: int
    hidden: int
    heads: int
    cache_heads: int
    head_size: int
    has_output: bool = False
    experts: int = 0
    experts_used: int = 0
    value_heads: int = 0  # Of Qwen3.5's delta nets, which three layers in four have.
    draft_layers: int = 0


MODELS = {
    "smollm2-135m": Model("llama", 49152, 30, 576, 1536, 9, 3, 64),
    "qwen3-0.6b": Model("qwen3", 151936, 28, 1024, 3072, 16, 8, 128),
    "llama-3.2-1b": Model("llama", 128256, 16, 2048, 8192, 32, 8, 64),
    "qwen3-4b": Model("qwen3", 151936, 36, 2560, 9728, 32, 8, 128),
    "llama-3.2-3b": Model("llama", 128256, 28, 3072, 8192, 24, 8, 128),
    # Less the biases of its queries, keys and values.
    "qwen2.5-7b": Model("llama", 152064, 28, 3584, 18944, 28, 4, 128, True),
    "llama-3.1-8b": Model("llama", 128256, 32, 4096, 14336, 32, 8, 128, True),
    "mistral-nemo-12b": Model("llama", 131072, 40, 5120, 14336, 32, 8, 128, True),
    "qwen3-14b": Model("qwen3", 151936, 40, 5120, 17408, 40, 8, 128, True),
    "qwen3-32b": Model("qwen3", 151936, 64, 5120, 25600, 64, 8, 128, True),
    "codestral-22b": Model("llama", 32768, 56, 6144, 16384, 48, 8, 128, True),
    "yi-34b": Model("llama", 64000, 60, 7168, 20480, 56, 8, 128, True),
    "llama-3.3-70b": Model("llama", 128256, 80, 8192, 28672, 64, 8, 128, True),
    "qwen3-30b-a3b": Model("qwen3moe", 151936, 48, 2048, 768, 32, 4, 128, True, 128, 8),
    "qwen3.5-0.8b-mtp": Model("qwen35", 248320, 24, 1024, 3584, 8, 2, 256, False, 0, 0, 16, 1),
    "qwen3.5-9b-mtp": Model("qwen35", 248320, 32, 4096, 12288, 16, 4, 256, True, 0, 0, 32, 1),
    "qwen3.5-27b-mtp": Model("qwen35", 248320, 64, 5120, 17408, 24, 4, 256, True, 0, 0, 48, 1),
}

DELTA_KEY_HEADS, DELTA_HEAD_SIZE, DELTA_TAPS = 16, 128, 4

# Formats that gguf cannot write get random bytes. These are their f16 fields, by offset, in the
# proportions that centre the weights on zero.
SCALE_FIELDS = {
    "q2_k": {80: 1.0, 82: 1.5},
    "q3_k": {108: 1.0},
    "q4_k": {0: 1.0, 2: 7.5},
    "q5_k": {0: 1.0, 2: 15.5},
    "q6_k": {208: 1.0},
    "iq4_nl": {0: 1.0},
    "iq4_xs": {0: 1.0},
    **{name: {0: 1.0} for name in "iq3_s iq3_xxs iq2_s iq2_xs iq2_xxs iq1_s".split()},
}
# Nor can it write these, whose scales are no whole f16. These bytes, by offset, keep the bits of a
# mask and get others set, which gives weights of a few hundredths.
MASKED_BYTES = {
    "iq1_m": {53: (0x0F, 0x00), 55: (0x0F, 0x10)},
    "nvfp4": dict.fromkeys(range(4), (0x03, 0x01)),
    "f8_e4m3": {0: (0x8F, 0x00)},
}
MIXES = [
    *"q4_k_m f16 bf16 q8_0 q5_1 q5_0 q4_1 q4_0 mxfp4 q2_0 q1_0 tq2_0 tq1_0".split(),
    *SCALE_FIELDS,
    *MASKED_BYTES,
]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]
    format: str = "f32"
    mean: float = 1  # Of a vector.
    suffix: str = ".weight"

    @property
    def byte_shape(self) -> tuple[int, ...]:
        return tuple(gguf.quant_shape_to_byte_shape(self.shape, format_named(self.format)))


def list_tensors(model: Model, mix: str) -> Iterator[Tensor]:
    """Chooses formats as llama.cpp's quantiser does for Q4_K_M, and one throughout otherwise."""
    usual = mix.removesuffix("_m")
    head = mix if mix in ("f16", "bf16", "q8_0") else "q6_k"

    def matrix(name: str, shape: tuple[int, ...], wanted: str = usual) -> Tensor:
        if shape[-1] % gguf.GGML_QUANT_SIZES[format_named(wanted)][0]:
            wanted = "q8_0" if wanted == "q6_k" else "q5_0"
        return Tensor(name, shape, wanted)

    width, queries = model.width, model.heads * model.head_size
    cached = model.cache_heads * model.head_size

    def attention(block: str, finer: str) -> Iterator[Tensor]:
        gates = queries if model.value_heads else 0
        yield matrix(block + "attn_q", (queries + gates, width))
        yield matrix(block + "attn_k", (cached, width))
        yield matrix(block + "attn_v", (cached, width), finer)
        if model.architecture != "llama":
            yield Tensor(block + "attn_q_norm", (model.head_size,))
            yield Tensor(block + "attn_k_norm", (model.head_size,))
        yield matrix(block + "attn_output", (width, queries))

    def delta_net(block: str, finer: str) -> Iterator[Tensor]:
        values = model.value_heads * DELTA_HEAD_SIZE
        channels = 2 * DELTA_KEY_HEADS * DELTA_HEAD_SIZE + values
        yield matrix(block + "attn_qkv", (channels, width), finer)
        yield matrix(block + "attn_gate", (values, width))
        yield matrix(block + "ssm_alpha", (model.value_heads, width))
        yield matrix(block + "ssm_beta", (model.value_heads, width))
        yield matrix(block + "ssm_out", (width, values))
        yield Tensor(block + "ssm_conv1d", (channels, DELTA_TAPS))
        yield Tensor(block + "ssm_dt", (model.value_heads,), mean=-2, suffix=".bias")
        yield Tensor(block + "ssm_a", (model.value_heads,), mean=-1, suffix="")
        yield Tensor(block + "ssm_norm", (DELTA_HEAD_SIZE,))

    yield matrix("token_embd", (model.vocabulary, width), usual if model.has_output else head)
    for layer in range(model.layers + model.draft_layers):
        eighth = model.layers // 8
        in_middle = eighth <= layer < 7 * model.layers // 8
        finer = "q6_k" if mix != usual and (not in_middle or (layer - eighth) % 3 == 2) else usual
        block = f"blk.{layer}."
        yield Tensor(block + "attn_norm", (width,))
        recurrent = model.value_heads and layer < model.layers and layer % 4 != 3
        yield from (delta_net if recurrent else attention)(block, finer)
        yield Tensor(block + ("post_attention_norm" if model.value_heads else "ffn_norm"), (width,))
        experts, suffix = ((model.experts,), "_exps") if model.experts else ((), "")
        if model.experts:
            yield Tensor(block + "ffn_gate_inp", (model.experts, width))
        yield matrix(block + "ffn_gate" + suffix, (*experts, model.hidden, width))
        yield matrix(block + "ffn_up" + suffix, (*experts, model.hidden, width))
        yield matrix(block + "ffn_down" + suffix, (*experts, width, model.hidden), finer)
        if layer >= model.layers:
            yield matrix(block + "nextn.eh_proj", (width, 2 * width))
            for norm in ("enorm", "hnorm", "shared_head_norm"):
                yield Tensor(block + "nextn." + norm, (width,))
    yield Tensor("output_norm", (width,))
    if model.has_output:
        yield matrix("output", (model.vocabulary, width), head)


@functools.cache
def block_pool(name: str, depth: int) -> Any:
    """Blocks of weights that keep the size of their inputs. A prime count makes all rows differ."""
    random, format = np.random.default_rng(depth), format_named(name)
    block_weights, block_bytes = gguf.GGML_QUANT_SIZES[format]
    count = {1: 2_000_003, 32: 65_537, 64: 32_749, 128: 16_381, 256: 8_191}[block_weights]
    if name not in SCALE_FIELDS | MASKED_BYTES:
        weights = random.normal(0, depth**-0.5, (count, block_weights)).astype(np.float32)
        return gguf.quantize(weights, format).view(np.uint8).reshape(count, block_bytes)

    blocks = random.integers(0, 256, (count, block_bytes), np.uint8)
    if name in MASKED_BYTES:
        for offset, (kept, added) in MASKED_BYTES[name].items():
            blocks[:, offset] = blocks[:, offset] & kept | added
        return blocks

    def set_scales(factor: float) -> None:
        for offset, value in SCALE_FIELDS[name].items():
            blocks[:, offset : offset + 2] = np.array([value * factor], "<f2").view(np.uint8)

    set_scales(1)
    set_scales(depth**-0.5 / float(gguf.dequantize(blocks, format).std()))
    return blocks


def make_data(tensor: Tensor, random: Any) -> Any:
    if len(tensor.shape) == 1:
        return random.normal(tensor.mean, 0.1, tensor.shape).astype(np.float32).view(np.uint8)
    pool = block_pool(tensor.format, tensor.shape[-1])
    turned = np.roll(pool, random.integers(len(pool)), axis=0).ravel()
    return np.resize(turned, tensor.byte_shape)


def copy_tokenizer(source: Path, writer: Any) -> None:
    for key, field in gguf.GGUFReader(source).fields.items():
        if key.startswith("tokenizer."):
            writer.add_key_value(key, field.contents(), *field.types)


def write_model(
    name: str, model: Model, mix: str, path: Path, vocabulary: Path | None = None
) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, model.architecture)
    writer.add_name(f"{name} {mix}, random weights")
    if vocabulary:
        copy_tokenizer(vocabulary, writer)
    else:
        writer.add_tokenizer_model("none")
    writer.add_vocab_size(model.vocabulary)
    writer.add_context_length(1 << 17)
    writer.add_block_count(model.layers + model.draft_layers)
    writer.add_embedding_length(model.width)
    writer.add_feed_forward_length(model.hidden)
    writer.add_head_count(model.heads)
    writer.add_head_count_kv(model.cache_heads)
    writer.add_key_length(model.head_size)
    writer.add_value_length(model.head_size)
    writer.add_rope_freq_base(500_000)
    writer.add_layer_norm_rms_eps(1e-6)
    if model.experts:
        writer.add_expert_count(model.experts)
        writer.add_expert_used_count(model.experts_used)
        writer.add_expert_feed_forward_length(model.hidden)
    if model.value_heads:
        writer.add_rope_dimension_count(model.head_size // 4)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_full_attention_interval(4)
        writer.add_ssm_conv_kernel(DELTA_TAPS)
        writer.add_ssm_state_size(DELTA_HEAD_SIZE)
        writer.add_ssm_group_count(DELTA_KEY_HEADS)
        writer.add_ssm_time_step_rank(model.value_heads)
        writer.add_ssm_inner_size(model.value_heads * DELTA_HEAD_SIZE)
    if model.draft_layers:
        writer.add_nextn_predict_layers(model.draft_layers)

    tensors = list(list_tensors(model, mix))
    for tensor in tensors:
        shape, format = tensor.byte_shape, format_named(tensor.format)
        writer.add_tensor_info(
            tensor.name + tensor.suffix, shape, np.dtype(np.uint8), math.prod(shape), format
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    random = np.random.default_rng(0)
    for tensor in tensors:
        writer.write_tensor_data(make_data(tensor, random))
    writer.close()
    partial.rename(path)


def ensure_model(name: str, mix: str, folder: Path) -> Path:
    path = folder / f"{name}-{mix}.gguf"
    if not path.exists():
        write_model(name, MODELS[name], mix, path)
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("mix", choices=MIXES)
    parser.add_argument("path", type=Path)
    parser.add_argument("--vocabulary", type=Path, help="a GGUF file whose tokenizer to copy")
    arguments = parser.parse_args()
    shape = MODELS[arguments.model]
    write_model(arguments.model, shape, arguments.mix, arguments.path, arguments.vocabulary)

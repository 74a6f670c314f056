"""Random weights in each format."""

import functools
import math
from typing import Any, BinaryIO

import gguf
import numpy as np

from .families import Tensor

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
FORMATS = [
    *"f16 bf16 q8_0 q5_1 q5_0 q4_1 q4_0 mxfp4 q2_0 q1_0 tq2_0 tq1_0".split(),
    *SCALE_FIELDS,
    *MASKED_BYTES,
]


def format_named(name: str) -> Any:
    return getattr(gguf.GGMLQuantizationType, name.upper())


def block_size(name: str) -> tuple[int, int]:
    """In weights, and in bytes."""
    weights, size = gguf.GGML_QUANT_SIZES[format_named(name)]
    return weights, size


def byte_shape(tensor: Tensor) -> tuple[int, ...]:
    return tuple(gguf.quant_shape_to_byte_shape(tensor.shape, format_named(tensor.format)))


@functools.cache
def block_pool(name: str, depth: int) -> Any:
    """Blocks of weights that keep the size of their inputs. A prime count makes all rows differ."""
    random, format = np.random.default_rng(depth), format_named(name)
    block_weights, block_bytes = block_size(name)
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


def write_weights(tensor: Tensor, random: Any, file: BinaryIO) -> None:
    if tensor.mean:
        file.write(random.normal(tensor.mean, 0.1, tensor.shape).astype("<f4").tobytes())
        return
    # Goes round the pool from a random block, so that the only copy is the one into the file.
    pool = block_pool(tensor.format, tensor.shape[-1])
    start, left = random.integers(len(pool)), math.prod(byte_shape(tensor))
    while left:
        left -= file.write(pool[start:].ravel()[:left].data)
        start = 0

"""Gives each matrix of a model its format."""

from dataclasses import replace

from .families import MIXED, Tensor, family_of
from .shapes import Model
from .weights import FORMATS, block_size

MIXES = ["q4_k_m", *FORMATS]


def is_head(name: str, model: Model) -> bool:
    head = "output" if model.has_output else "token_embd"
    return name.removesuffix(".weight") in (head, "per_layer_token_embd")


def gets_more_bits(name: str, model: Model) -> bool:
    """As llama.cpp's quantiser decides for Q4_K_M."""
    if not any(part in name for part in (".attn_v.", ".attn_qkv.", ".ffn_down")):
        return False
    layer, eighth = int(name.split(".")[1]), model.layers // 8
    in_middle = eighth <= layer < 7 * model.layers // 8
    return not in_middle or (layer - eighth) % 3 == 2


def wanted_format(name: str, model: Model, mix: str) -> str:
    if mix == "mxfp4" and model.experts:
        return mix if "_exps" in name else "q8_0"
    if mix == "q4_k_m":
        return "q6_k" if is_head(name, model) or gets_more_bits(name, model) else "q4_k"
    return "q6_k" if is_head(name, model) and mix not in ("f16", "bf16", "q8_0") else mix


def list_tensors(model: Model, mix: str) -> list[Tensor]:
    def formatted(tensor: Tensor) -> Tensor:
        format = wanted_format(tensor.name, model, mix)
        if tensor.shape[-1] % block_size(format)[0]:
            format = "q8_0" if format == "q6_k" else "q5_0"
        return replace(tensor, format=format)

    tensors = family_of(model).tensors()
    return [formatted(tensor) if tensor.format == MIXED else tensor for tensor in tensors]

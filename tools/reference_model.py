"""The reference for all logits: transformers in float32."""

from pathlib import Path
from typing import TypeAlias

import gguf
import numpy as np
import numpy.typing as npt
import torch
import transformers

Floats: TypeAlias = npt.NDArray[np.float32]


def load(folder: Path, gguf_file: Path | None = None) -> transformers.PreTrainedModel:
    """The model in `folder`; with `gguf_file`, holding that file's dequantised weights instead."""
    model: transformers.PreTrainedModel = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, attn_implementation="eager"
    )
    if gguf_file is not None:
        _take_weights(model, gguf.GGUFReader(gguf_file))
    return model


def logits(model: transformers.PreTrainedModel, tokens: list[int]) -> Floats:
    """One row for each token."""
    with torch.no_grad():
        rows: Floats = model(torch.tensor([tokens])).logits[0].numpy()
    return rows


def _take_weights(model: transformers.PreTrainedModel, reader: gguf.GGUFReader) -> None:
    architectures = {name: value for value, name in gguf.MODEL_ARCH_NAMES.items()}
    architecture = reader.fields["general.architecture"].contents()
    names = gguf.get_tensor_name_map(architectures[architecture], model.config.num_hidden_layers)
    tensors = {tensor.name: tensor for tensor in reader.tensors}
    for name, parameter in model.named_parameters():
        tensor = tensors[names.get_name(name, try_suffixes=(".weight", ".bias")) or name]
        values = torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            # These files interleave the two halves of each head.
            values = values.unflatten(0, (-1, model.config.head_dim // 2, 2)).transpose(1, 2)
        parameter.data.copy_(values.reshape(parameter.shape))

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

    def read(name: str) -> torch.Tensor:
        tensor = tensors[names.get_name(name, try_suffixes=(".weight", ".bias")) or name]
        return torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))

    for name, parameter in model.named_parameters():
        if name.endswith("experts.gate_up_proj"):
            parts = [name.replace("gate_up_proj", f"{part}_proj.weight") for part in ("gate", "up")]
            values = torch.cat([read(part) for part in parts], dim=1)
        else:
            values = read(f"{name}.weight" if name.endswith("experts.down_proj") else name)
        # Undo what the converter does.
        if architecture == "llama" and ("q_proj" in name or "k_proj" in name):
            values = values.unflatten(0, (-1, model.config.head_dim // 2, 2)).transpose(1, 2)
        elif architecture.startswith("gemma") and name.endswith("norm.weight"):
            values = values - 1
        elif architecture == "gpt2" and ".c_" in name and name.endswith(".weight"):
            values = values.T
        parameter.data.copy_(values.reshape(parameter.shape))

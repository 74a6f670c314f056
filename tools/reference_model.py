"""The reference for all logits: transformers in float32."""

import re
from pathlib import Path
from typing import Any, TypeAlias

import gguf
import numpy as np
import numpy.typing as npt
import torch
import transformers

Floats: TypeAlias = npt.NDArray[np.float32]


def auto_class(config: transformers.PreTrainedConfig) -> Any:
    if hasattr(config, "vision_config"):
        return transformers.AutoModelForImageTextToText
    return transformers.AutoModelForCausalLM


def load(folder: Path, gguf_file: Path | None = None) -> transformers.PreTrainedModel:
    """The model in `folder`; with `gguf_file`, holding that file's dequantised matrices instead."""
    config = transformers.AutoConfig.from_pretrained(folder)
    if hasattr(config, "quantization_config"):
        config.quantization_config["dequantize"] = True
    model: transformers.PreTrainedModel = auto_class(config).from_pretrained(
        folder, config=config, dtype=torch.float32, attn_implementation="eager"
    )
    model.float()
    if gguf_file is not None:
        _take_matrices(model, gguf_file)
    return model


def logits(model: transformers.PreTrainedModel, tokens: list[int]) -> Floats:
    """One row for each token."""
    with torch.no_grad():
        rows: Floats = model(torch.tensor([tokens])).logits[0].numpy()
    return rows


class _Matrices:
    """A GGUF's matrices under transformers' names, with what the converter did to them undone."""

    def __init__(self, path: Path, config: transformers.PreTrainedConfig) -> None:
        reader = gguf.GGUFReader(path)
        self.config = config
        self.architecture: str = reader.fields["general.architecture"].contents()
        architectures = {name: value for value, name in gguf.MODEL_ARCH_NAMES.items()}
        layers = config.num_hidden_layers
        self.names = gguf.get_tensor_name_map(architectures[self.architecture], layers)
        self.tensors = {tensor.name: tensor for tensor in reader.tensors}

    @property
    def head_size(self) -> int:
        usual: int = self.config.hidden_size // self.config.num_attention_heads
        return getattr(self.config, "head_dim", None) or usual

    def __getitem__(self, name: str) -> torch.Tensor:
        values = self._experts(name) if ".experts." in name else self._stored(name)
        if self.architecture in ("llama", "mistral3", "smollm3") and re.search("[qk]_proj", name):
            return values.unflatten(0, (-1, self.head_size // 2, 2)).transpose(1, 2)
        if "linear_attn" in name:
            return self._regrouped(name, values)
        return values.T if ".c_" in name else values

    def _decoded(self, key: str) -> torch.Tensor:
        tensor = self.tensors[key]
        return torch.tensor(gguf.dequantize(tensor.data, tensor.tensor_type))

    def _stored(self, name: str) -> torch.Tensor:
        key = self.names.get_name(name, try_suffixes=(".weight",)) or name
        if key in self.tensors:
            return self._decoded(key)
        block, part = key.removesuffix(".weight").rsplit(".", 1)
        if part in ("ssm_beta", "ssm_alpha"):
            return self._decoded(f"{block}.ssm_beta_alpha.weight").chunk(2)[part == "ssm_alpha"]
        if part in ("attn_qkv", "attn_gate"):
            joined = self._decoded(f"{block}.attn_qkv_gate.weight")
            gates = self.config.linear_num_value_heads * self.config.linear_value_head_dim
            return joined[-gates:] if part == "attn_gate" else joined[:-gates]
        keys = self.config.num_key_value_heads * self.head_size
        joined = self._decoded(f"{block}.attn_qkv.weight")
        return joined.split([len(joined) - 2 * keys, keys, keys])["qkv".index(part[-1])]

    def _experts(self, name: str) -> torch.Tensor:
        def stack(part: str) -> torch.Tensor:
            return self._decoded(f"blk.{name.split('.')[2]}.ffn_{part}_exps.weight")

        if self.architecture == "gpt-oss":
            if name.endswith("down_proj"):
                return stack("down").mT
            return torch.stack([stack("gate"), stack("up")], dim=2).flatten(1, 2).mT
        if name.endswith("down_proj"):
            return stack("down")
        if any("ffn_gate_up_exps" in key for key in self.tensors):
            return stack("gate_up")
        return torch.cat([stack("gate"), stack("up")], dim=1)

    def _regrouped(self, name: str, values: torch.Tensor) -> torch.Tensor:
        """GGUF lists the first value head of every key head, then the second, and so on."""
        keys, heads = self.config.linear_num_key_heads, self.config.linear_num_value_heads

        def regroup(rows: torch.Tensor) -> torch.Tensor:
            return rows.unflatten(0, (heads // keys, keys, -1)).transpose(0, 1).flatten(0, 2)

        if "out_proj" in name:
            return regroup(values.T).T
        first = 2 * keys * self.config.linear_key_head_dim if "qkv" in name else 0
        return torch.cat([values[:first], regroup(values[first:])])


def _take_matrices(model: transformers.PreTrainedModel, path: Path) -> None:
    """Vectors and filters stay the folder's: no quantiser touches them."""
    matrices = _Matrices(path, model.config.get_text_config())
    for name, parameter in model.named_parameters():
        if parameter.ndim < 2 or re.search(r"bias$|conv1d|conv\.conv|vis|audio|projector", name):
            continue
        values = matrices[name.replace("language_model.", "")]
        parameter.data.copy_(values.reshape(parameter.shape))

"""The tensors and the metadata that a GGUF file of each architecture has."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from .shapes import Model

Metadata = dict[str, int | float | str | list[int] | list[bool]]


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: tuple[int, ...]  # Ends with the length of a row.
    format: str = "f32"
    mean: float = 0


Tensors = Iterator[Tensor]
MIXED = "as the mix says"


def matrix(name: str, *shape: int) -> Tensor:
    return Tensor(f"{name}.weight", shape, MIXED)


def bias(name: str, *shape: int) -> Tensor:
    return Tensor(f"{name}.bias", shape)


def scales(size: int, *names: str) -> Tensors:
    return (Tensor(f"{name}.weight", (size,), mean=1) for name in names)


class Llama:
    """The other families say how they differ from this one."""

    layer_norms: tuple[str, ...] = ("attn_norm", "ffn_norm")
    head_norms: tuple[str, ...] = ()

    def __init__(self, model: Model) -> None:
        self.model = model
        self.queries = model.heads * model.head_size
        self.keys = model.cache_heads * model.head_size

    def metadata(self) -> Metadata:
        """Its keys go after the architecture's name."""
        model = self.model
        mixture: Metadata = {
            "expert_count": model.experts,
            "expert_used_count": model.experts_used,
            "expert_feed_forward_length": model.hidden,
        }
        return {
            "vocab_size": model.vocabulary,
            "context_length": 1 << 17,
            "block_count": model.layers + model.draft_layers,
            "embedding_length": model.width,
            "feed_forward_length": model.hidden,
            "attention.head_count": model.heads,
            "attention.head_count_kv": model.cache_heads,
            "attention.key_length": model.head_size,
            "attention.value_length": model.head_size,
            "attention.layer_norm_rms_epsilon": 1e-6,
            "rope.dimension_count": model.head_size,
            "rope.freq_base": 1e6,
            **(mixture if model.experts else {}),
        }

    def tensors(self) -> Tensors:
        model = self.model
        yield matrix("token_embd", model.vocabulary, model.width)
        for index in range(model.layers + model.draft_layers):
            for tensor in self.layer(index):
                yield replace(tensor, name=f"blk.{index}.{tensor.name}")
        yield from scales(model.width, "output_norm")
        if model.has_output:
            yield matrix("output", model.vocabulary, model.width)

    def layer(self, index: int) -> Tensors:
        model = self.model
        yield from scales(model.width, *self.layer_norms)
        yield from self.attention(index)
        if model.experts:
            yield Tensor("ffn_gate_inp.weight", (model.experts, model.width))
            yield from self.feed_forward("_exps", model.experts)
        else:
            yield from self.feed_forward()

    def attention(self, index: int) -> Tensors:
        yield self.query_matrix()
        yield matrix("attn_k", self.keys, self.model.width)
        yield matrix("attn_v", self.keys, self.model.width)
        yield from scales(self.model.head_size, *self.head_norms)
        yield matrix("attn_output", self.model.width, self.queries)

    def query_matrix(self) -> Tensor:
        return matrix("attn_q", self.queries, self.model.width)

    def feed_forward(self, suffix: str = "", *experts: int) -> Tensors:
        width, hidden = self.model.width, self.model.hidden
        yield matrix(f"ffn_gate{suffix}", *experts, hidden, width)
        yield matrix(f"ffn_up{suffix}", *experts, hidden, width)
        yield matrix(f"ffn_down{suffix}", *experts, width, hidden)


class Qwen2(Llama):
    def attention(self, index: int) -> Tensors:
        yield from super().attention(index)
        yield bias("attn_q", self.queries)
        yield bias("attn_k", self.keys)
        yield bias("attn_v", self.keys)


class Qwen3(Llama):
    head_norms = ("attn_q_norm", "attn_k_norm")


class Qwen35(Qwen3):
    """Three layers in four have a delta net in place of attention."""

    layer_norms = ("attn_norm", "post_attention_norm")
    PERIOD, KEY_HEADS, STATE_SIZE, TAPS = 4, 16, 128, 4

    def metadata(self) -> Metadata:
        model = self.model
        metadata = super().metadata()
        metadata |= {
            "rope.dimension_count": model.head_size // 4,
            "rope.dimension_sections": [11, 11, 10, 0],
            "full_attention_interval": self.PERIOD,
            "ssm.conv_kernel": self.TAPS,
            "ssm.state_size": self.STATE_SIZE,
            "ssm.group_count": self.KEY_HEADS,
            "ssm.time_step_rank": model.value_heads,
            "ssm.inner_size": model.value_heads * self.STATE_SIZE,
        }
        if model.experts:
            metadata["expert_shared_feed_forward_length"] = model.hidden
        if model.draft_layers:
            metadata["nextn_predict_layers"] = model.draft_layers
        return metadata

    def layer(self, index: int) -> Tensors:
        width = self.model.width
        yield from super().layer(index)
        if self.model.experts:
            yield Tensor("ffn_gate_inp_shexp.weight", (width,))
            yield from self.feed_forward("_shexp")
        if index >= self.model.layers:
            yield matrix("nextn.eh_proj", width, 2 * width)
            yield from scales(width, "nextn.enorm", "nextn.hnorm", "nextn.shared_head_norm")

    def attention(self, index: int) -> Tensors:
        attends = (index + 1) % self.PERIOD == 0 or index >= self.model.layers
        return super().attention(index) if attends else self.delta_net()

    def query_matrix(self) -> Tensor:
        """Each query has a gate beside it."""
        return matrix("attn_q", 2 * self.queries, self.model.width)

    def delta_net(self) -> Tensors:
        width, heads = self.model.width, self.model.value_heads
        values = heads * self.STATE_SIZE
        channels = 2 * self.KEY_HEADS * self.STATE_SIZE + values
        yield matrix("attn_qkv", channels, width)
        yield matrix("attn_gate", values, width)
        yield matrix("ssm_alpha", heads, width)
        yield matrix("ssm_beta", heads, width)
        yield matrix("ssm_out", width, values)
        yield Tensor("ssm_conv1d.weight", (channels, self.TAPS))
        # These means make the state decay slowly.
        yield Tensor("ssm_dt.bias", (heads,), mean=-2)
        yield Tensor("ssm_a", (heads,), mean=-1)
        yield from scales(self.STATE_SIZE, "ssm_norm")


class Gemma3(Qwen3):
    layer_norms: tuple[str, ...] = (*Llama.layer_norms, "post_attention_norm", "post_ffw_norm")

    def metadata(self) -> Metadata:
        return super().metadata() | {"attention.sliding_window": 1024}


class Gemma4(Gemma3):
    """Five layers in six see a window, through smaller heads. Each has an embedding of its own."""

    layer_norms = (*Gemma3.layer_norms, "post_norm")
    WINDOW_HEAD_SIZE, LAYER_INPUT = 256, 256

    def has_window(self, index: int) -> bool:
        return (index + 1) % 6 != 0

    def metadata(self) -> Metadata:
        layers = self.model.layers
        return super().metadata() | {
            "attention.sliding_window": 512,
            "attention.sliding_window_pattern": [self.has_window(i) for i in range(layers)],
            "attention.shared_kv_layers": max(0, layers - self.model.cache_layers),
            "attention.key_length_swa": self.WINDOW_HEAD_SIZE,
            "attention.value_length_swa": self.WINDOW_HEAD_SIZE,
            "rope.dimension_count_swa": self.WINDOW_HEAD_SIZE,
            "rope.freq_base_swa": 1e4,
            "embedding_length_per_layer_input": self.LAYER_INPUT,
            "final_logit_softcapping": 30.0,
        }

    def tensors(self) -> Tensors:
        model = self.model
        inputs = model.layers * self.LAYER_INPUT
        yield from super().tensors()
        yield matrix("per_layer_token_embd", model.vocabulary, inputs)
        yield matrix("per_layer_model_proj", inputs, model.width)
        yield from scales(self.LAYER_INPUT, "per_layer_proj_norm")
        yield from scales(model.head_size // 2, "rope_freqs")

    def layer(self, index: int) -> Tensors:
        yield from super().layer(index)
        yield matrix("inp_gate", self.LAYER_INPUT, self.model.width)
        yield matrix("proj", self.model.width, self.LAYER_INPUT)
        yield from scales(1, "layer_output_scale")

    def attention(self, index: int) -> Tensors:
        size = self.WINDOW_HEAD_SIZE if self.has_window(index) else self.model.head_size
        for tensor in Gemma3(replace(self.model, head_size=size)).attention(index):
            if index < self.model.cache_layers or not tensor.name.startswith(("attn_k", "attn_v")):
                yield tensor


class GptOss(Qwen2):
    layer_norms = ("attn_norm", "post_attention_norm")

    def metadata(self) -> Metadata:
        return super().metadata() | {
            "attention.sliding_window": 128,
            "rope.freq_base": 1.5e5,
            "rope.scaling.type": "yarn",
            "rope.scaling.factor": 32.0,
            "rope.scaling.original_context_length": 4096,
        }

    def layer(self, index: int) -> Tensors:
        model = self.model
        yield from super().layer(index)
        yield from scales(model.heads, "attn_sinks")
        yield bias("attn_output", model.width)
        yield bias("ffn_gate_inp", model.experts)
        yield bias("ffn_gate_exps", model.experts, model.hidden)
        yield bias("ffn_up_exps", model.experts, model.hidden)
        yield bias("ffn_down_exps", model.experts, model.width)


FAMILIES = {
    "llama": Llama,
    "qwen2": Qwen2,
    "qwen3": Qwen3,
    "qwen3moe": Qwen3,
    "qwen35": Qwen35,
    "qwen35moe": Qwen35,
    "gemma3": Gemma3,
    "gemma4": Gemma4,
    "gpt-oss": GptOss,
}


def family_of(model: Model) -> Llama:
    return FAMILIES[model.architecture](model)

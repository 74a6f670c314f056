"""The sizes of real models."""

from dataclasses import dataclass, replace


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
    has_output: bool = False  # Otherwise the embedding table gives the logits too.
    experts: int = 0
    experts_used: int = 0
    value_heads: int = 0  # Of Qwen3.5's delta nets.
    draft_layers: int = 0
    cache_layers: int = 0  # Gemma 4's layers after so many read the caches of earlier ones.


MODELS = {
    "smollm2-135m": Model("llama", 49152, 30, 576, 1536, 9, 3, 64),
    "llama-3.2-1b": Model("llama", 128256, 16, 2048, 8192, 32, 8, 64),
    "llama-3.2-3b": Model("llama", 128256, 28, 3072, 8192, 24, 8, 128),
    "llama-3.1-8b": Model("llama", 128256, 32, 4096, 14336, 32, 8, 128, True),
    "mistral-nemo-12b": Model("llama", 131072, 40, 5120, 14336, 32, 8, 128, True),
    "codestral-22b": Model("llama", 32768, 56, 6144, 16384, 48, 8, 128, True),
    "yi-34b": Model("llama", 64000, 60, 7168, 20480, 56, 8, 128, True),
    "llama-3.3-70b": Model("llama", 128256, 80, 8192, 28672, 64, 8, 128, True),
    "qwen2.5-7b": Model("qwen2", 152064, 28, 3584, 18944, 28, 4, 128, True),
    "qwen3-0.6b": Model("qwen3", 151936, 28, 1024, 3072, 16, 8, 128),
    "qwen3-4b": Model("qwen3", 151936, 36, 2560, 9728, 32, 8, 128),
    "qwen3-14b": Model("qwen3", 151936, 40, 5120, 17408, 40, 8, 128, True),
    "qwen3-32b": Model("qwen3", 151936, 64, 5120, 25600, 64, 8, 128, True),
    "qwen3-30b-a3b": Model("qwen3moe", 151936, 48, 2048, 768, 32, 4, 128, True, 128, 8),
    "qwen3.5-0.8b": Model("qwen35", 248320, 24, 1024, 3584, 8, 2, 256, value_heads=16),
    "qwen3.5-9b": Model("qwen35", 248320, 32, 4096, 12288, 16, 4, 256, True, value_heads=32),
    "qwen3.5-27b": Model("qwen35", 248320, 64, 5120, 17408, 24, 4, 256, True, value_heads=48),
    "qwen3.5-35b-a3b": Model("qwen35moe", 248320, 40, 2048, 512, 16, 2, 256, True, 256, 8, 32),
    "gemma-3-4b": Model("gemma3", 262208, 34, 2560, 10240, 8, 4, 256),
    "gemma-4-e4b": Model("gemma4", 262144, 42, 2560, 10240, 8, 2, 512, cache_layers=24),
    "gpt-oss-20b": Model("gpt-oss", 201088, 24, 2880, 2880, 64, 8, 64, True, 32, 4),
}
MODELS |= {
    f"{name}-mtp": replace(MODELS[name], draft_layers=1)
    for name in ("qwen3.5-0.8b", "qwen3.5-9b", "qwen3.5-27b")
}

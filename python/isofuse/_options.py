"""The keyword arguments that several calls share. The C++ headers describe each."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

from isofuse._files import AnyPath
from isofuse._schemas import json_schema
from isofuse._tools import Tool, describe


class LoadOptions(TypedDict, total=False):
    backend: str
    device: int
    threads: int
    context: int
    cache_tokens: int
    prefill_chunk: int
    share_prefixes: bool
    fusion: bool
    disabled_rules: Sequence[str]
    device_settings: str
    portable: bool
    kv_cache: str
    long_rope: bool
    lora: AnyPath | None
    draft: AnyPath | None
    device_memory: int
    memory_budget: int


class UnseededOptions(TypedDict, total=False):
    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    logit_bias: Mapping[int, float]
    repetition_penalty: float | None
    presence_penalty: float
    frequency_penalty: float
    schema: Any  # A JSON Schema, or a type that pydantic knows.
    regex: str
    stop: str | Sequence[str]
    ignore_end_tokens: bool
    top_logprobs: int
    speculate: int
    ignore_model_settings: bool
    tool_choice: str
    parallel_tool_calls: bool
    reasoning_budget: int | None


class GenerateOptions(UnseededOptions, total=False):
    seed: int


class ChatFormat(TypedDict, total=False):
    tools: Sequence[Tool]
    chat_template: str
    template_arguments: Mapping[str, Any]
    parse_special_tokens: bool
    date: str


class BatchOptions(UnseededOptions, ChatFormat, total=False):
    pass


class RerankOptions(TypedDict, total=False):
    prompt: str | None
    truncate: bool


class EmbedOptions(RerankOptions, total=False):
    prompt_name: str | None
    normalize: bool | None
    dimensions: int | None


def native_options(options: Mapping[str, Any]) -> dict[str, Any]:
    native = dict(options)
    if isinstance(stop := options.get("stop"), str):
        native["stop"] = [stop]
    if (schema := options.get("schema")) is not None:
        native["schema"] = json_schema(schema)
    return native


def native_format(chat_format: Mapping[str, Any]) -> dict[str, Any]:
    native = dict(chat_format)
    if tools := native.pop("tools", None):
        native["tools"] = json.dumps(describe(tools))
    if arguments := native.pop("template_arguments", None):
        native["template_arguments"] = json.dumps(dict(arguments))
    return native

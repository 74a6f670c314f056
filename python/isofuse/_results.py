"""What calls give back: plain data, which can be compared and pickled."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from isofuse._errors import InvalidInputError
from isofuse._schemas import parse

FinishReason: TypeAlias = Literal["stop", "length", "tool_calls", "cancelled"]


@dataclass(frozen=True)
class ToolCall:
    id: str  # For the "tool_call_id" of the message that has its result.
    name: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Completion:
    """Generated text. `content`, `reasoning` and `tool_calls` are the parts of `text`."""

    text: str
    content: str
    reasoning: str
    tool_calls: list[ToolCall]
    finish_reason: FinishReason
    tokens: list[int] = field(repr=False)
    logprobs: list[float] = field(repr=False)  # Before temperature, filters, bias and penalties.
    top_logprobs: list[dict[int, float]] = field(repr=False)  # Likeliest first; empty unless asked.
    # Guesses that were checked, those that were right, and the mean time of a step that had some.
    drafted: int = field(default=0, repr=False, compare=False)
    accepted: int = field(default=0, repr=False, compare=False)
    round_seconds: float = field(default=0.0, repr=False, compare=False)
    schema: Any = field(default=None, repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @cached_property
    def parsed(self) -> Any:
        """The content as an instance of `schema`, or as plain data if that is a JSON Schema."""
        if self.schema is None:
            raise InvalidInputError("nothing is parsed without schema=")
        if self.finish_reason != "stop":
            raise InvalidInputError(
                f"the JSON is not whole: the reply's finish_reason is {self.finish_reason!r}"
            )
        return parse(self.content, self.schema)


@dataclass(frozen=True)
class Device:
    backend: str
    index: int
    name: str
    memory_bytes: int
    details: str


@dataclass(frozen=True)
class ModelInfo:
    """What was loaded, with the defaults filled in."""

    architecture: str
    device: Device
    vocabulary_size: int
    end_tokens: list[int]
    trained_context: int
    context: int
    cache_tokens: int
    prefill_chunk: int
    parameters: int
    weight_bytes: int
    generates: bool
    reranks: bool
    embedding_size: int  # 0 unless it embeds.
    placement: str  # What went where; empty if all is on the device.
    step_sequences: int  # The most that generate in one step.


@dataclass(frozen=True)
class Statistics:
    """Counts since the model was loaded, over all sessions."""

    steps: int
    computed_tokens: int
    shared_tokens: int
    evictions: int
    drafted_tokens: int
    accepted_tokens: int
    cache_tokens_in_use: int
    peak_device_bytes: int
    fetched_bytes: int


@dataclass(frozen=True)
class Segment:
    """A phrase or a sentence, with its times in seconds."""

    start: float
    end: float
    text: str
    tokens: list[int] = field(repr=False)


@dataclass(frozen=True)
class Transcript:
    text: str
    language: str  # Empty if there was no speech to tell it by.
    segments: list[Segment]

    def __str__(self) -> str:
        return self.text


def to_completion(fields: dict[str, Any], schema: Any) -> Completion:
    calls = [ToolCall(id, name, json.loads(text)) for id, name, text in fields.pop("tool_calls")]
    return Completion(**fields, tool_calls=calls, schema=schema)


def to_info(fields: dict[str, Any]) -> ModelInfo:
    return ModelInfo(device=Device(**fields.pop("device")), **fields)


def to_transcript(fields: dict[str, Any]) -> Transcript:
    return Transcript(segments=[Segment(**each) for each in fields.pop("segments")], **fields)

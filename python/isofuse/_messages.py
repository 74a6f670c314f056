"""Between messages in OpenAI's shape and the engine's."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias, TypeVar

Message: TypeAlias = Mapping[str, Any]
MessageParts: TypeAlias = tuple[str, str, str]  # The role, the content, other fields as JSON.

Item = TypeVar("Item")


def checked_text(text: object, name: str) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} has to be a str, not {type(text).__name__}")
    text.encode()  # Refuses half of a surrogate pair.
    return text


def checked_list(items: Iterable[Item], name: str) -> list[Item]:
    """Refuses what would be taken apart into its letters or its keys."""
    if isinstance(items, str | bytes | Mapping):
        raise TypeError(f"{name} has to be a list, not {type(items).__name__}")
    return list(items)


def checked_texts(texts: Iterable[str], name: str) -> list[str]:
    items = enumerate(checked_list(texts, name))
    return [checked_text(text, f"{name}[{index}]") for index, text in items]


def to_parts(message: Message | str) -> MessageParts:
    """Text alone is the user's."""
    if isinstance(message, str):
        message = {"role": "user", "content": message}
    if not isinstance(message, Mapping):
        raise TypeError(f"a message has to be a str or a dict, not {type(message).__name__}")
    fields = dict(message)
    role = checked_text(fields.pop("role", None), "a message's role")
    content = fields.pop("content") if isinstance(fields.get("content"), str) else ""
    return role, checked_text(content, "content"), json.dumps(fields) if fields else ""


def to_conversation(messages: Iterable[Message | str], system: str | None) -> list[MessageParts]:
    turns = [to_parts(message) for message in checked_list(messages, "messages")]
    if not system:
        return turns
    return [("system", checked_text(system, "system"), ""), *turns]


def from_parts(parts: MessageParts) -> dict[str, Any]:
    role, content, fields = parts
    return {"role": role, "content": content, **json.loads(fields or "{}")}

"""A prompt is text, messages or token ids."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from isofuse import _native
from isofuse._errors import InvalidInputError
from isofuse._messages import Message, checked_list, to_conversation
from isofuse._options import native_format
from isofuse._tokenizer import TokenIds, to_tokens

Prompt: TypeAlias = str | Iterable[Message] | TokenIds


class PromptEncoder:
    """Text is a user's message if the model has a chat template, unless it is `raw`."""

    def __init__(
        self, model: _native.Model, raw: bool, system: str | None, chat_format: Mapping[str, Any]
    ) -> None:
        self._model = model
        self._raw = raw
        self._system = system
        self._format = native_format(chat_format)
        self._needs_template = bool(system or self._format.keys() - {"date"})
        self._trial = _native.Session.start(model, "")

    def encode(self, prompt: Prompt) -> _native.Prompt:
        """Refuses now what would fail in the middle of a batch."""
        encoded = self._encode(prompt)
        if not encoded.tokens:
            raise InvalidInputError("the prompt has no tokens")
        self._trial.assign(encoded.tokens)
        return encoded

    def _encode(self, prompt: Prompt) -> _native.Prompt:
        if isinstance(prompt, str):
            if self._raw or not (self._needs_template or self._has_template()):
                return self._plain(prompt)
            return self._chat([prompt])
        items: list[Any] = checked_list(prompt, "a prompt that is not text")
        return self._chat(items) if items and isinstance(items[0], Mapping) else self._plain(items)

    def _has_template(self) -> bool:
        return self._model.tokenizer().has_chat_template()

    def _chat(self, messages: Iterable[Message | str]) -> _native.Prompt:
        turns = to_conversation(messages, self._system)
        return self._model.tokenizer().encode_chat(turns, self._format, False)

    def _plain(self, given: str | TokenIds) -> _native.Prompt:
        if self._needs_template:
            raise InvalidInputError("raw text and token ids take no system message or chat format")
        return _native.Prompt(to_tokens(self._model, given, starts=True))

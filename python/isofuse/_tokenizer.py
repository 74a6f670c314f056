import operator
from collections.abc import Iterable
from typing import SupportsIndex, TypeAlias, Unpack

from isofuse import _native
from isofuse._errors import InvalidInputError
from isofuse._messages import Message, checked_list, checked_text, to_conversation
from isofuse._options import ChatFormat, native_format

TokenIds: TypeAlias = Iterable[SupportsIndex]


class Tokenizer:
    """A model's tokenizer and chat template, from `Model.tokenizer`."""

    def __init__(self, native: _native.Tokenizer) -> None:
        self._native = native

    def encode(self, text: str, *, add_special_tokens: bool = True) -> list[int]:
        """Special tokens that `text` spells are recognised. Those added are such as BOS."""
        return self._native.encode(checked_text(text, "text"), add_special_tokens)

    def encode_chat(
        self,
        messages: Iterable[Message],
        *,
        continue_final_message: bool = False,
        **chat_format: Unpack[ChatFormat],
    ) -> list[int]:
        """Applies the chat template and opens the assistant's turn."""
        turns, given = to_conversation(messages, None), native_format(chat_format)
        return self._native.encode_chat(turns, given, continue_final_message).tokens

    def decode(self, tokens: TokenIds) -> str:
        """Special tokens are spelled out, and bytes that are not UTF-8 become U+FFFD."""
        return self._native.decode(checked_ids(tokens))


def checked_ids(tokens: TokenIds) -> list[int]:
    ids = [operator.index(token) for token in checked_list(tokens, "tokens")]
    if beyond := [token for token in ids if token.bit_length() > 31]:
        raise InvalidInputError(f"token {beyond[0]} is outside the vocabulary")
    return ids


def to_tokens(model: _native.Model, given: str | TokenIds, *, starts: bool) -> list[int]:
    """Text that `starts` a sequence gets what the tokenizer puts there. Ids need no tokenizer."""
    if isinstance(given, str):
        return Tokenizer(model.tokenizer()).encode(given, add_special_tokens=starts)
    return checked_ids(given)

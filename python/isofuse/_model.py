import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal, SupportsIndex, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from isofuse import _native
from isofuse._batch import generate_all
from isofuse._chat import Chat
from isofuse._errors import Error, InvalidInputError
from isofuse._files import AnyPath, locate
from isofuse._messages import Message, checked_list, checked_text, checked_texts, to_conversation
from isofuse._options import (
    BatchOptions,
    ChatFormat,
    EmbedOptions,
    LoadOptions,
    RerankOptions,
    native_format,
)
from isofuse._progress import progress_bar
from isofuse._prompts import Prompt, PromptEncoder
from isofuse._results import Completion, ModelInfo, Statistics, to_info
from isofuse._session import Session
from isofuse._tokenizer import TokenIds, Tokenizer, to_tokens
from isofuse._tools import Toolbox


class Model:
    """A model on a device. Threads may share it, and their work runs in shared steps.

    It is unloaded when it and its chats, sessions and replies are gone.
    """

    def __init__(
        self, name: AnyPath, *, progress: bool | None = None, **options: Unpack[LoadOptions]
    ) -> None:
        """Loads a GGUF file, a Hugging Face folder or `hf:owner/repo`."""
        if options.get("lora") == "":  # As from a variable that is not set.
            raise InvalidInputError("lora is empty; give None for no adapter")
        if options.get("draft") == "":
            raise InvalidInputError("draft is empty; give 'off' for no draft")
        path = locate(name)
        if (draft := options.get("draft")) not in (None, "off", "mtp"):
            options["draft"] = locate(draft)
        with progress_bar(progress, "Loading") as report:
            self._native = _native.Model.load(path, dict(options), report)

    def __repr__(self) -> str:
        info = self.info
        return f"<isofuse.Model {info.architecture} on {info.device.backend}: {info.device.name}>"

    @cached_property
    def info(self) -> ModelInfo:
        return to_info(self._native.info())

    @cached_property
    def tokenizer(self) -> Tokenizer:
        """An error says why there is none. Token ids work regardless."""
        return Tokenizer(self._native.tokenizer())

    def statistics(self) -> Statistics:
        return Statistics(**self._native.statistics())

    def fingerprint(self) -> str:
        """Stands for all that decides the bits. The first call reads every weight."""
        return self._native.fingerprint()

    def chat(
        self,
        *,
        system: str | None = None,
        messages: Iterable[Message] = (),
        max_tool_rounds: int = 8,
        cache_scope: str = "",
        **chat_format: Unpack[ChatFormat],
    ) -> Chat:
        """Starts a conversation. Tools that are functions run when the model calls them."""
        turns = to_conversation(messages, system)
        chat = _native.Chat.start(self._native, turns, native_format(chat_format), cache_scope)
        return Chat(chat, Toolbox(chat_format.get("tools") or (), max_tool_rounds))

    def restore_chat(
        self,
        path: AnyPath,
        *,
        max_tool_rounds: int = 8,
        cache_scope: str = "",
        **chat_format: Unpack[ChatFormat],
    ) -> Chat:
        """Goes on from `Chat.save`. For functions to run, give them as `tools` again."""
        chat = _native.Chat.restore(self._native, path, native_format(chat_format), cache_scope)
        return Chat(chat, Toolbox(chat_format.get("tools") or (), max_tool_rounds))

    def session(self, start: str | TokenIds = (), *, cache_scope: str = "") -> Session:
        """Starts a sequence of tokens."""
        session = Session(_native.Session.start(self._native, cache_scope), self._native)
        session.append(start)
        return session

    def restore_session(self, path: AnyPath, *, cache_scope: str = "") -> Session:
        """Goes on from `Session.save`."""
        return Session(_native.Session.restore(self._native, path, cache_scope), self._native)

    @overload
    def generate(  # type: ignore[overload-overlap]
        self,
        prompts: str,
        *,
        system: str | None = None,
        raw: bool = False,
        seed: SupportsIndex = 0,
        cache_scope: str = "",
        progress: bool | None = None,
        **options: Unpack[BatchOptions],
    ) -> Completion: ...

    @overload
    def generate(
        self,
        prompts: Iterable[Prompt],
        *,
        system: str | None = None,
        raw: bool = False,
        seed: SupportsIndex | Iterable[SupportsIndex] = 0,
        cache_scope: str = "",
        progress: bool | None = None,
        return_exceptions: Literal[False] = False,
        **options: Unpack[BatchOptions],
    ) -> list[Completion]: ...

    @overload
    def generate(
        self,
        prompts: Iterable[Prompt],
        *,
        system: str | None = None,
        raw: bool = False,
        seed: SupportsIndex | Iterable[SupportsIndex] = 0,
        cache_scope: str = "",
        progress: bool | None = None,
        return_exceptions: bool,
        **options: Unpack[BatchOptions],
    ) -> list[Completion | Error]: ...

    def generate(
        self,
        prompts: str | Iterable[Prompt],
        *,
        system: str | None = None,
        raw: bool = False,
        seed: SupportsIndex | Iterable[SupportsIndex] = 0,
        cache_scope: str = "",
        progress: bool | None = None,
        return_exceptions: bool = False,
        **options: Unpack[BatchOptions],
    ) -> Completion | list[Completion] | list[Completion | Error]:
        """Answers one text, or many prompts in shared steps. None depends on the others.

        Text is a user's message if the model has a chat template, unless it is `raw`. `seed` is one
        for all prompts or one for each. With `return_exceptions`, a prompt that fails gives its
        error in place of a completion.
        """
        given: dict[str, Any] = dict(options)
        chat_format = {
            name: given.pop(name) for name in options if name in ChatFormat.__annotations__
        }
        outcomes = generate_all(
            self._native,
            PromptEncoder(self._native, raw, system, chat_format),
            [prompts] if isinstance(prompts, str) else checked_list(prompts, "prompts"),
            seed,
            given,
            cache_scope=cache_scope,
            progress=progress,
            return_exceptions=return_exceptions,
        )
        return outcomes[0] if isinstance(prompts, str) else outcomes

    def score(
        self,
        prompt: Prompt,
        continuations: Iterable[str | TokenIds],
        *,
        progress: bool | None = None,
    ) -> NDArray[np.float64]:
        """The log-probability of each continuation: the sums of `score_tokens`."""
        rows = self.score_tokens(prompt, continuations, progress=progress)
        return np.array([math.fsum(row) for row in rows], dtype=np.float64)

    def score_tokens(
        self,
        prompt: Prompt,
        continuations: Iterable[str | TokenIds],
        *,
        progress: bool | None = None,
    ) -> list[NDArray[np.float32]]:
        """For each continuation, the log-probability of each of its tokens after `prompt`.

        The prompt is computed once, and the rest in shared steps. Text is taken as it is, and each
        is tokenized by itself; only messages go through the chat template.
        """
        start = PromptEncoder(self._native, raw=True, system=None, chat_format={}).encode(prompt)
        endings = [
            to_tokens(self._native, continuation, starts=False)
            for continuation in checked_list(continuations, "continuations")
        ]
        with progress_bar(progress, "Scoring", len(endings)) as report:
            return self._native.score(start.tokens, endings, report)

    def embed(
        self,
        texts: str | Iterable[str],
        *,
        progress: bool | None = None,
        **options: Unpack[EmbedOptions],
    ) -> NDArray[np.float32]:
        """A row for each text, or the vector of one. A text's bits do not depend on the others.

        One that is too long is an error, unless `truncate` is set.
        """
        items = checked_texts([texts] if isinstance(texts, str) else texts, "texts")
        with progress_bar(progress, "Embedding", len(items)) as report:
            values, width = self._native.embed(items, dict(options), report)
        return values if isinstance(texts, str) else values.reshape(len(items), width)

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        *,
        progress: bool | None = None,
        **options: Unpack[RerankOptions],
    ) -> NDArray[np.float32]:
        """A raw logit for each document, in their order. Higher is more relevant."""
        items = checked_texts(documents, "documents")
        with progress_bar(progress, "Reranking", len(items)) as report:
            return self._native.rerank(checked_text(query, "query"), items, dict(options), report)

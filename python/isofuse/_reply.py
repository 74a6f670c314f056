import asyncio
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeAlias

from isofuse import _native
from isofuse._results import Completion, FinishReason, ToolCall, to_completion

# Starts the round that follows a completion, if one does.
Sequel: TypeAlias = Callable[[Completion], _native.Reply | None]


class Piece(str):
    """What a token added to a reply's text, and to two of its parts."""

    content: str
    reasoning: str


class Reply:
    """Generation in progress. Loop over its pieces, or wait for the whole by asking for a field.

    `async for` and `await` do the same. Leaving a loop, or Ctrl-C, cancels the reply.
    """

    def __init__(self, native: _native.Reply, schema: Any, sequel: Sequel | None = None) -> None:
        self._native = native
        self._schema = schema
        self._sequel = sequel
        self._completion: Completion | None = None
        self._begun = False
        self._cancelled = False

    def collect(self) -> Completion:
        """Reads to the end. If tools ran, this is what the model wrote after the last of them."""
        with self._reading():
            while self._completion is None:
                self._end_round()
            return self._completion

    def cancel(self) -> None:
        """Ends generation within one step, from any thread. What has been read stays."""
        self._begun = self._cancelled = True
        self._native.cancel()

    @property
    def text(self) -> str:
        return self.collect().text

    @property
    def content(self) -> str:
        return self.collect().content

    @property
    def reasoning(self) -> str:
        return self.collect().reasoning

    @property
    def tool_calls(self) -> list[ToolCall]:
        return self.collect().tool_calls

    @property
    def finish_reason(self) -> FinishReason:
        return self.collect().finish_reason

    @property
    def tokens(self) -> list[int]:
        return self.collect().tokens

    @property
    def logprobs(self) -> list[float]:
        return self.collect().logprobs

    @property
    def top_logprobs(self) -> list[dict[int, float]]:
        return self.collect().top_logprobs

    @property
    def drafted(self) -> int:
        return self.collect().drafted

    @property
    def accepted(self) -> int:
        return self.collect().accepted

    @property
    def round_seconds(self) -> float:
        return self.collect().round_seconds

    @property
    def parsed(self) -> Any:
        return self.collect().parsed

    def __str__(self) -> str:
        return self.text

    def __iter__(self) -> Iterator[Piece]:
        return _Pieces(self)

    def __aiter__(self) -> AsyncIterator[Piece]:
        return _Pieces(self)

    def __await__(self) -> Generator[Any, None, Completion]:
        return self._collect_in_turns().__await__()

    async def _collect_in_turns(self) -> Completion:
        # Piece by piece, so that a few threads keep any number of replies in shared steps.
        async for _ in self:
            pass
        return self.collect()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        self._begun = True
        try:
            yield
        except BaseException:
            self.cancel()
            raise

    def _next_piece(self) -> Piece | None:
        while self._completion is None:
            added = self._native.next()
            if added is None:
                self._end_round()
            elif any(added):
                piece = Piece(added[0])
                piece.content, piece.reasoning = added[1:]
                return piece
        return None

    def _end_round(self) -> None:
        completion = to_completion(self._native.collect(), self._schema)
        if self._sequel and not self._cancelled and (following := self._sequel(completion)):
            self._native = following
            if self._cancelled:  # While a tool ran.
                following.cancel()
        else:
            self._completion = completion


class _Pieces:
    """A loop over a reply. An async generator would not notice a `break` until later."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        reply._begun = True

    def __del__(self) -> None:
        if self._reply._completion is None:
            self._reply.cancel()

    def __iter__(self) -> Self:
        return self

    def __aiter__(self) -> Self:
        return self

    def __next__(self) -> Piece:
        with self._reply._reading():
            piece = self._reply._next_piece()
        if piece is None:
            raise StopIteration
        return piece

    async def __anext__(self) -> Piece:
        with self._reply._reading():
            piece = await asyncio.to_thread(self._reply._next_piece)
        if piece is None:
            raise StopAsyncIteration
        return piece


class LastReply:
    """A chat's or a session's. One that nobody has begun to read ends before its owner goes on."""

    def __init__(self) -> None:
        self._reply: Reply | None = None

    def keep(self, reply: Reply) -> Reply:
        self._reply = reply
        return reply

    def settle(self) -> None:
        if self._reply is not None and not self._reply._begun:
            self._reply.collect()

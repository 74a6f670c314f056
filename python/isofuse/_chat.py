from collections.abc import Callable
from itertools import count
from typing import Any, Unpack

from isofuse import _native
from isofuse._files import AnyPath
from isofuse._messages import Message, from_parts, to_parts
from isofuse._options import GenerateOptions, native_options
from isofuse._reply import LastReply, Reply
from isofuse._results import Completion
from isofuse._tools import Toolbox


class Chat:
    """A conversation, from `Model.chat`. Only what differs from the turn before is computed."""

    def __init__(self, native: _native.Chat, toolbox: Toolbox) -> None:
        self._native = native
        self._toolbox = toolbox
        self._last = LastReply()

    def send(self, message: str | Message, **options: Unpack[GenerateOptions]) -> Reply:
        """Answers the user's text, or a message in any role. A turn that fails changes nothing."""
        parts = to_parts(message)
        return self._reply(lambda given: self._native.send(parts, given), options)

    def answer(self, **options: Unpack[GenerateOptions]) -> Reply:
        """Answers the messages as they stand."""
        return self._reply(self._native.answer, options)

    def resume(self, **options: Unpack[GenerateOptions]) -> Reply:
        """Goes on with the final message, which is the assistant's. The reply is what it adds."""
        return self._reply(self._native.resume, options)

    def add(self, message: str | Message) -> None:
        """Adds a message and leaves it unanswered."""
        self._settled().add(to_parts(message))

    @property
    def messages(self) -> list[dict[str, Any]]:
        """A copy of the conversation so far."""
        return [from_parts(parts) for parts in self._settled().messages()]

    @property
    def tokens(self) -> list[int]:
        """The last turn's prompt and answer, as the model saw them."""
        return self._settled().tokens()

    def save(self, path: AnyPath) -> None:
        """Writes a snapshot for `Model.restore_chat`. A file of another kind is never replaced."""
        self._settled().save(path)

    def _settled(self) -> _native.Chat:
        self._last.settle()
        return self._native

    def _reply(
        self, start: Callable[[dict[str, Any]], _native.Reply], options: GenerateOptions
    ) -> Reply:
        given = native_options(options)
        # The reply must not refer to this object: a cycle would keep the model's memory.
        chat, toolbox, rounds = self._settled(), self._toolbox, count()

        def answer_calls(completion: Completion) -> _native.Reply | None:
            calls = completion.tool_calls
            can_run = completion.finish_reason == "tool_calls" and toolbox.has_all(calls)
            if not can_run or next(rounds) >= toolbox.max_rounds:
                return None
            for call in calls:
                chat.add(to_parts(toolbox.run(call)))
            return chat.answer({**given, "tool_choice": "auto"})  # A forced call has been made.

        return self._last.keep(Reply(start(given), options.get("schema"), answer_calls))

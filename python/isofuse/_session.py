from typing import Unpack

import numpy as np
from numpy.typing import NDArray

from isofuse import _native
from isofuse._files import AnyPath
from isofuse._options import GenerateOptions, native_options
from isofuse._reply import LastReply, Reply
from isofuse._tokenizer import TokenIds, to_tokens


class Session:
    """A sequence of tokens, from `Model.session`. Every result depends on the tokens alone.

    Text is taken as it is, without a chat template. A call that fails changes nothing.
    """

    def __init__(self, native: _native.Session, model: _native.Model) -> None:
        self._native = native
        self._model = model
        self._last = LastReply()

    @property
    def tokens(self) -> list[int]:
        """A copy of everything appended, scored or generated so far."""
        return self._settled().tokens()

    def append(self, more: str | TokenIds) -> None:
        """Adds tokens. The model runs on them when a result is needed."""
        self._settled().append(self._following(more))

    def assign(self, whole: str | TokenIds) -> None:
        """Replaces all tokens, keeping the cache up to the first that differs."""
        self._settled().assign(to_tokens(self._model, whole, starts=True))

    def rewind(self, length: int) -> None:
        """Keeps the first `length` tokens."""
        self._settled().rewind(length)

    def prefill(self) -> None:
        """Runs the model on the tokens now, so that later calls start at once."""
        self._settled().prefill()

    def logits(self) -> NDArray[np.float32]:
        """Those that follow the last token."""
        return self._settled().logits()

    def score(self, more: str | TokenIds) -> NDArray[np.float32]:
        """Adds tokens and gives the log-probability of each but the session's very first."""
        return self._settled().score(self._following(more))

    def generate(self, **options: Unpack[GenerateOptions]) -> Reply:
        """Goes on after the last token. The session gains the tokens that are read."""
        started = self._settled().generate(native_options(options))
        return self._last.keep(Reply(started, options.get("schema")))

    def fork(self) -> "Session":
        """An independent session with the same tokens, which shares their cache."""
        return Session(self._settled().fork(), self._model)

    def save(self, path: AnyPath) -> None:
        """Writes a snapshot for `Model.restore_session`."""
        self._settled().save(path)

    def _settled(self) -> _native.Session:
        self._last.settle()
        return self._native

    def _following(self, more: str | TokenIds) -> list[int]:
        return to_tokens(self._model, more, starts=not self.tokens)

"""An inference engine that gives the same bits every time. Start at Model or SpeechModel."""

import logging

from isofuse import _native
from isofuse._chat import Chat
from isofuse._devices import backends, devices
from isofuse._errors import (
    DownloadError,
    Error,
    InvalidInputError,
    NotFoundError,
    OutOfMemoryError,
    SystemFailureError,
    UnsupportedError,
)
from isofuse._messages import Message
from isofuse._model import Model
from isofuse._options import ChatFormat, EmbedOptions, GenerateOptions, LoadOptions, RerankOptions
from isofuse._reply import Piece, Reply
from isofuse._results import (
    Completion,
    Device,
    ModelInfo,
    Segment,
    Statistics,
    ToolCall,
    Transcript,
)
from isofuse._session import Session
from isofuse._speech import SpeechModel
from isofuse._tokenizer import Tokenizer

__version__ = _native.version()

__all__ = [
    "Chat",
    "ChatFormat",
    "Completion",
    "Device",
    "DownloadError",
    "EmbedOptions",
    "Error",
    "GenerateOptions",
    "InvalidInputError",
    "LoadOptions",
    "Message",
    "Model",
    "ModelInfo",
    "NotFoundError",
    "OutOfMemoryError",
    "Piece",
    "Reply",
    "RerankOptions",
    "Segment",
    "Session",
    "SpeechModel",
    "Statistics",
    "SystemFailureError",
    "Tokenizer",
    "ToolCall",
    "Transcript",
    "UnsupportedError",
    "backends",
    "devices",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

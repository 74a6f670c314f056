"""Answers one question, from Python through ctypes: answer.py MODEL QUESTION"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from ctypes import CDLL, Structure, byref, c_bool, c_char_p, c_int32, c_size_t, c_void_p, sizeof

library = CDLL("libisofuse.so.0.1")
library.isofuse_error_message.restype = c_char_p
library.isofuse_reply_next.restype = c_bool
library.isofuse_reply_piece.restype = c_char_p


class GenerateOptions(Structure):
    """The start of isofuse_generate_options. Fields past `size` bytes take their defaults."""

    _fields_ = (("size", c_size_t), ("max_tokens", c_int32))


def call(name: str, *arguments: object) -> None:
    """Calls a function that returns an error or NULL."""
    function = getattr(library, name)
    function.restype = c_void_p
    if error := c_void_p(function(*arguments)):
        message = library.isofuse_error_message(error).decode(errors="replace")
        library.isofuse_error_free(error)
        raise RuntimeError(message)


def answer(path: str, question: str) -> Iterator[str]:
    model, chat, reply = c_void_p(), c_void_p(), c_void_p()
    options = GenerateOptions(size=sizeof(GenerateOptions), max_tokens=200)
    with ExitStack() as handles:
        handles.callback(library.isofuse_model_free, model)
        handles.callback(library.isofuse_chat_free, chat)
        handles.callback(library.isofuse_reply_free, reply)
        call("isofuse_model_load", os.fsencode(path), None, byref(model))
        call("isofuse_chat_start", model, None, byref(chat))
        call("isofuse_chat_send", chat, b"user", question.encode(), byref(options), byref(reply))
        while library.isofuse_reply_next(reply):
            yield library.isofuse_reply_piece(reply, None).decode()
        call("isofuse_reply_error", reply)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        for piece in answer(sys.argv[1], sys.argv[2]):
            print(piece, end="", flush=True)
    except RuntimeError as failure:
        sys.exit(str(failure))
    print()

import os
from functools import cached_property
from typing import Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from isofuse import _native
from isofuse._errors import InvalidInputError, NotFoundError
from isofuse._files import AnyPath, locate
from isofuse._options import LoadOptions
from isofuse._progress import progress_bar
from isofuse._results import ModelInfo, Transcript, to_info, to_transcript


class SpeechModel:
    """Whisper on a device. Threads may share it, and their windows run in shared steps."""

    def __init__(
        self, name: AnyPath, *, progress: bool | None = None, **options: Unpack[LoadOptions]
    ) -> None:
        """Loads a Hugging Face folder or `hf:owner/repo`."""
        path = locate(name)
        with progress_bar(progress, "Loading") as report:
            self._native = _native.SpeechModel.load(path, dict(options), report)

    @cached_property
    def info(self) -> ModelInfo:
        return to_info(self._native.info())

    @property
    def languages(self) -> list[str]:
        return self._native.languages()

    def transcribe(
        self,
        audio: AnyPath | bytes | ArrayLike,
        *,
        language: str | None = None,
        translate: bool = False,
        timestamps: bool = True,
        skip_silence: bool = True,
        max_tokens: int | None = None,
        progress: bool | None = None,
    ) -> Transcript:
        """`audio` is a file, a file's bytes, or one channel at 16 kHz as floats from -1 to 1."""
        samples = _samples(audio)
        options = {
            "language": language,
            "translate": translate,
            "timestamps": timestamps,
            "skip_silence": skip_silence,
            "max_tokens": max_tokens,
        }
        with progress_bar(progress, "Transcribing") as report:
            return to_transcript(self._native.transcribe(samples, options, report))


def _samples(audio: AnyPath | bytes | ArrayLike) -> NDArray[np.float32]:
    if isinstance(audio, bytes):
        return _native.decode_audio(audio)
    if isinstance(audio, str | os.PathLike):
        if not os.path.exists(audio):
            raise NotFoundError(f"{audio}: no such file")
        return _native.read_audio(os.path.join(os.curdir, audio))  # "-" is a file like any other.
    samples = np.asarray(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise InvalidInputError(
            f"samples are one channel of floats, not {samples.dtype} of shape {samples.shape}"
        )
    return np.ascontiguousarray(samples, dtype=np.float32)

import json

import numpy as np
import pytest

import isofuse


@pytest.fixture
def whisper(fixtures):
    return isofuse.SpeechModel(fixtures / "models/whisper", backend="cpu")


def test_transcribes_a_file_or_its_bytes_as_transformers_does(whisper, fixtures):
    expected = json.loads((fixtures / "speech/whisper.json").read_text())[0]
    audio = fixtures / "speech" / expected["audio"]
    transcript = whisper.transcribe(audio, skip_silence=False)
    assert transcript.language == expected["language"]
    starts = [segment.start for segment in transcript.segments]
    assert starts[:3] == pytest.approx([segment["start"] for segment in expected["segments"][:3]])
    for segment, other in zip(transcript.segments[:3], expected["segments"], strict=False):
        assert set(other["text_tokens"]) < set(segment.tokens)
    assert whisper.transcribe(audio.read_bytes(), skip_silence=False) == transcript


def test_takes_samples(whisper):
    assert whisper.transcribe(np.zeros(32000)[::2]).segments == []
    for wrong in (np.zeros(16000, np.int16), np.zeros((16000, 2))):
        with pytest.raises(ValueError, match="one channel of floats"):
            whisper.transcribe(wrong)


def test_refuses_what_is_not_audio(whisper):
    with pytest.raises(FileNotFoundError):
        whisper.transcribe("absent.mp3")
    with pytest.raises(isofuse.InvalidInputError, match="cannot be read as audio"):
        whisper.transcribe(b"Some text")

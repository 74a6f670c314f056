#!/usr/bin/env python3
"""Times Whisper's encoder and 100 decoded tokens in isofuse and in transformers.

The model has whisper-small's shape and random weights. Neither time includes the spectrogram.
"""

import argparse
import math
import re
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path

import tokenizers
import torch
import transformers

TOKENS = 100
WINDOWS = 6  # The first warms up.
TEXT_TOKENS = 50257
MARKERS = "endoftext startoftranscript en translate transcribe nospeech notimestamps".split()


def write_model(folder: Path) -> transformers.PreTrainedModel:
    """It can write nothing but text, so it never ends early."""
    stack = {"layers": 12, "attention_heads": 12, "ffn_dim": 3072}
    config = transformers.WhisperConfig(
        d_model=768,
        **{f"{name}_{key}": size for name in ("encoder", "decoder") for key, size in stack.items()},
    )
    model = transformers.WhisperForConditionalGeneration(config).half().eval()
    ids = {marker: TEXT_TOKENS + index for index, marker in enumerate(MARKERS)}
    model.generation_config = transformers.GenerationConfig(
        decoder_start_token_id=ids["startoftranscript"],
        eos_token_id=ids["endoftext"],
        pad_token_id=ids["endoftext"],
        no_timestamps_token_id=ids["notimestamps"],
        suppress_tokens=list(ids.values()),
    )
    model.save_pretrained(folder)
    words = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    words += [str(number) for number in range(len(words), TEXT_TOKENS)]
    bpe = tokenizers.ByteLevelBPETokenizer({word: index for index, word in enumerate(words)}, [])
    bpe.add_special_tokens([f"<|{marker}|>" for marker in MARKERS])
    bpe.save(str(folder / "tokenizer.json"))
    return model


def time_isofuse(program: str, folder: Path, backend: str) -> list[float]:
    audio = folder / "silence.wav"
    with wave.open(str(audio), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(bytes(2 * 16000 * 30 * WINDOWS))
    options = f"--backend {backend} -n {TOKENS} --no-timestamps --keep-silence --verbose".split()
    command = [program, "transcribe", str(folder), str(audio), *options]
    log = subprocess.run(command, capture_output=True, text=True).stderr
    times = re.findall(rf"encoded in (\S+) ms, {TOKENS} tokens in (\S+) ms", log)
    if len(times) != WINDOWS:
        sys.exit(log)
    return [math.fsum(map(float, pair)) for pair in times]


def time_transformers(model: transformers.PreTrainedModel, device: str) -> list[float]:
    dtype = torch.float32 if device == "cpu" else torch.float16
    model.to(device, dtype)
    features = torch.randn(1, 80, 3000, device=device, dtype=dtype)
    times = []
    for _ in range(WINDOWS):
        start = time.perf_counter()
        model.generate(features, max_new_tokens=TOKENS, force_unique_generate_call=True).cpu()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run_model", help="the run-model program")
    parser.add_argument("--backend", default="cuda")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        model = write_model(Path(folder))
        our_times = time_isofuse(arguments.run_model, Path(folder), arguments.backend)
    their_times = time_transformers(model, "cpu" if arguments.backend == "cpu" else "cuda")
    ours, theirs = statistics.median(our_times[1:]), statistics.median(their_times[1:])
    print(f"isofuse {ours:,.1f} ms, transformers {theirs:,.1f} ms, ratio {theirs / ours:.2f}")


if __name__ == "__main__":
    main()

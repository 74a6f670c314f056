"""A made-up vocabulary, for servers that will not run a model without one."""

from typing import Any

import gguf


def add_vocabulary(writer: Any, size: int) -> None:
    """All bytes, then words that each start with a space, and an end token."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    # GPT-2's alphabet moves the other bytes past 255, which makes a space Ġ.
    alphabet = [chr(code) for code in (*visible, *range(256, 512 - len(visible)))]
    words = ["Ġw", *(f"Ġw{index}" for index in range(size - len(alphabet) - 2))]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list([*alphabet, *words, "<|endoftext|>"])
    writer.add_token_types([gguf.TokenType.NORMAL] * (size - 1) + [gguf.TokenType.CONTROL])
    writer.add_token_merges(["Ġ w"])
    writer.add_bos_token_id(size - 1)
    writer.add_eos_token_id(size - 1)

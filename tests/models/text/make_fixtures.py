"""Writes tests/fixtures/tokenizers: a tiny tokenizer in each family's style, and what it gives.

Needs the `tokenizers` and `gguf` packages.
"""

import json
from pathlib import Path

import gguf
from sample_texts import sample_texts
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

FOLDER = Path(__file__).parents[2] / "fixtures" / "tokenizers"
MERGES = 220
SPECIAL = ["<s>", "</s>", "<|turn|>"]
ADDED = ["<think>", "<think>>"]
TEXTS = [
    *["", " ", "unreachable", "a unreachable", "<s>the</s> the<|turn|>\n the <|turn|><s>"],
    *["\n\n\n", "\t\t\tx", "        x  ", "cafe\u0301", "café", "<think>>><think <think>the"],
    *sample_texts(40, seed=1, extra_pieces=SPECIAL + ADDED),
]

LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
NEMO = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
O200K = NEMO.replace(f"{LOWER}+", f"{LOWER}+{CONTRACTION}?")
O200K = O200K.replace(f"{LOWER}*", f"{LOWER}*{CONTRACTION}?").replace(r"|\p{N}|", r"|\p{N}{1,3}|")
QWEN35 = (
    CONTRACTION + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}"
    r"| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
# Llama 3's pattern as tiktoken spells it.
CL100K = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]++[\r\n]*|\s*[\r\n]|\s+(?!\S)|\s"
)


def train(pre_tokenizer, vocab_size, **options):
    """Trains on uncut texts, so that a word cut in the wrong place changes the ids."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=vocab_size, show_progress=False, **options)
    tokenizer.train_from_iterator([text.replace("<", "") for text in TEXTS], trainer)
    model = json.loads(tokenizer.to_str())["model"]
    return list(model["vocab"]), [tuple(merge) for merge in model["merges"]]


def finish(tokenizer, bos=True, **flags):
    flags = {"normalized": False, **flags}
    for text in SPECIAL:
        strips = {"rstrip": False} if text == "<s>" else {}
        tokenizer.add_special_tokens([AddedToken(text, **{**flags, **strips})])
    tokenizer.add_tokens([AddedToken(text, **flags) for text in ADDED])
    if bos:
        tokenizer.post_processor = processors.TemplateProcessing(
            single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))]
        )
    return tokenizer


def byte_level(pre_tokenizer, normalizer=None, ignore_merges=False, without=None, **options):
    alphabet = pre.ByteLevel.alphabet()
    uncut = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    tokens, merges = train(uncut, len(alphabet) + MERGES, initial_alphabet=alphabet)
    tokens = [token for token in tokens if token != without] + ["unreachable"]
    merges = [merge for merge in merges if without not in merge]
    vocab = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, ignore_merges=ignore_merges))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    tokenizer.decoder = decoders.ByteLevel()
    return finish(tokenizer, **options)


def split(pattern, removes=False):
    uncut = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    behavior = "removed" if removes else "isolated"
    return pre.Sequence([pre.Split(Regex(pattern), behavior, invert=removes), uncut])


def sentence_piece(normalizer=None, pre_tokenizer=None, prefixed=True, **options):
    """As converted from SentencePiece: any two tokens merge into one that they spell."""
    alphabet = [chr(code) for code in range(0x21, 0x7F)]
    pieces, _ = train(
        pre.Metaspace(split=False), 128 + MERGES, initial_alphabet=alphabet, limit_alphabet=128
    )
    merges = [(piece[:cut], piece[cut:]) for piece in pieces for cut in range(1, len(piece))]
    merges = [merge for merge in merges if set(merge) <= set(pieces)]
    tokens = [f"<0x{byte:02X}>" for byte in range(256)] + pieces
    vocab = {token: i for i, token in enumerate(tokens)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, byte_fallback=True))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = pre_tokenizer
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * prefixed)
    return finish(tokenizer, **options)


def write_gguf(path, tokenizer, family, pre_name=None, space_prefix=True):
    data = json.loads(tokenizer.to_str())
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    kinds = dict.fromkeys(SPECIAL, gguf.TokenType.CONTROL)
    kinds |= dict.fromkeys(ADDED, gguf.TokenType.USER_DEFINED)
    types = [kinds.get(token, gguf.TokenType.NORMAL) for token in tokens]
    writer = gguf.GGUFWriter(path, family)
    writer.add_tokenizer_model({None: "llama", "gemma4": "gemma4"}.get(pre_name, "gpt2"))
    writer.add_token_list([*tokens, "[PAD]"])
    writer.add_token_types([*types, gguf.TokenType.UNUSED])
    writer.add_bos_token_id(tokens.index("<s>"))
    writer.add_eos_token_id(tokens.index("</s>"))
    if pre_name:
        writer.add_tokenizer_pre(pre_name)
        writer.add_token_merges([" ".join(merge) for merge in data["model"]["merges"]])
    else:
        writer.add_token_scores([-float(i) for i in range(len(tokens) + 1)])
        writer.add_add_space_prefix(space_prefix)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()


def write_json(path, value):
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n")


def write(name, tokenizer, **gguf_options):
    folder = FOLDER / name
    folder.mkdir(parents=True, exist_ok=True)
    write_json(folder / "tokenizer.json", json.loads(tokenizer.to_str()))
    config = {"bos_token": "<s>", "eos_token": {"content": "</s>"}}
    write_json(folder / "tokenizer_config.json", config)
    if gguf_options:
        write_gguf(folder / "vocab.gguf", tokenizer, **gguf_options)

    ids = [tokenizer.encode(text).ids for text in TEXTS]
    plain = [tokenizer.encode(text, add_special_tokens=False).ids for text in TEXTS[:20]]
    decoded = [(each, tokenizer.decode(each, skip_special_tokens=False)) for each in plain]
    tokenizer.encode_special_tokens = True
    literal = {
        i: tokenizer.encode(text, add_special_tokens=False).ids
        for i, text in enumerate(TEXTS)
        if any(special in text for special in SPECIAL)
    }
    tokenizer.encode_special_tokens = False
    expected = {"ids": ids, "decoded": decoded, "literal": list(literal.items())}
    write_json(folder / "expected.json", expected)


def main():
    gpt2 = pre.ByteLevel(add_prefix_space=False)
    digits = pre.Sequence([pre.Digits(individual_digits=True), gpt2])
    qwen2 = byte_level(split(LLAMA3.replace("{1,3}", "")), norm.NFC(), bos=False)
    marks = norm.Replace(" ", "▁")
    prepends = norm.Sequence([norm.Prepend("▁"), marks])
    metaspace = pre.Metaspace(prepend_scheme="first", split=False)
    gemma = sentence_piece(marks, pre.Split(" ", "merged_with_previous"), prefixed=False)

    write("gpt2", byte_level(gpt2, bos=False, normalized=True, lstrip=True))
    write("smollm", byte_level(digits, without="Ą", bos=False), family="llama", pre_name="smollm")
    write(
        "llama3",
        byte_level(split(LLAMA3), ignore_merges=True),
        family="llama",
        pre_name="llama-bpe",
    )
    write("qwen2", qwen2, family="qwen2", pre_name="qwen2")
    write("nemo", byte_level(split(NEMO), ignore_merges=True), family="llama", pre_name="tekken")
    write("llama2", sentence_piece(prepends, normalized=True))
    write("legacy", sentence_piece(prepends), family="llama")
    write("mistral", sentence_piece(pre_tokenizer=metaspace))
    write("phi3", sentence_piece(prepends, rstrip=True), family="phi3")
    write("gemma", gemma, family="gemma3", space_prefix=False)
    write("gemma4", gemma, family="gemma4", pre_name="gemma4")
    qwen35 = byte_level(split(QWEN35), norm.NFC(), bos=False)
    write("qwen35", qwen35, family="qwen35", pre_name="qwen35")
    o200k = byte_level(split(O200K, removes=True), bos=False)
    write("o200k", o200k, family="gpt-oss", pre_name="gpt-4o")
    cl100k = byte_level(split(CL100K, removes=True), bos=False)
    write("cl100k", cl100k, family="phi3", pre_name="dbrx")
    write_json(FOLDER / "texts.json", {"texts": TEXTS})


if __name__ == "__main__":
    main()

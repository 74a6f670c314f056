"""Seeded strings that mix scripts, emoji, code and white space."""

import random

PIECES = [
    *"the The THE quick brown foxes I'm don't WE'LL she'S it'ſ camelCase HTTPServer".split(),
    *"0 7 42 123 2024 31415926 3.14 1,000 ½ ² Ⅷ ٣٤٥ ４２".split(),
    *"naïve Äpfel straße İstanbul ǅungla Việt привет Ελλάδα שָׁלוֹם مرحبا नमस्ते".split(),
    *"ภาษาไทย 你好，世界 こんにちは カタカナー 한국어 ខ្មែរ 𝔘𝔫𝔦 𠜎".split(),
    *"😀 🦙 👍🏽 👩‍👩‍👧 🇩🇪 ❤️ ▁ ▁▁ <0x0A> �".split(),
    *'def f(x): return x**2 if(a->b!=c){i++;} </div> a/b//c #!$%& ... "q" \\n __init__'.split(),
    # Text that NFC changes: marks to join and to order, Hangul letters, singletons, exclusions.
    *["e\u0301", "a\u0323\u0307", "q\u0307\u0323", "\u0301", "\u1112\u1161\u11ab", "가\u11a7"],
    *["\u212b", "\u0958", "\u0344", "\u1f82", "\uf900"],
    *[" "] * 24,
    *["  ", "    ", "\t", "\t\t", "\n", "\n\n", "\r\n", " \n ", "?\n", ";\n/", "\v", "\x85"],
    *["\xa0", "\u180e", "\u2003", "\u2028", "\u3000", "\u200b", "\ufeff", "\0", "\x04", "\x1c"],
]

# Whole blocks, some of whose codes are unassigned.
BLOCKS = [
    (0x0001, 0x007F),
    (0x0080, 0x052F),
    (0x0590, 0x06FF),
    (0x0900, 0x09FF),
    (0x0E00, 0x0E7F),
    (0x1100, 0x11FF),
    (0x1E00, 0x206F),
    (0x2100, 0x27BF),
    (0x3000, 0x30FF),
    (0x4E00, 0x9FFF),
    (0xAC00, 0xD7A3),
    (0x1F300, 0x1FAFF),
]


def sample_texts(count, seed, extra_pieces=()):
    rng = random.Random(seed)
    pieces = [*PIECES, *extra_pieces]

    def piece():
        if rng.random() < 0.9:
            return rng.choice(pieces) * rng.choice([1] * 12 + [2, 5])
        first, last = rng.choice(BLOCKS)
        return "".join(chr(rng.randint(first, last)) for _ in range(rng.randint(1, 6)))

    return ["".join(piece() for _ in range(rng.randint(1, 20))) for _ in range(count)]

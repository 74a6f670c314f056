// Reads one block of kLanes rows, in the formats of graph/formats/scalar_blocks.h.
//
// `out` takes the block by sixteens of columns: Codes or Nibbles, or Levels where they are plain
// signed bytes. It takes a Step, and maybe an Offset, for each group of the portable arithmetic.
#if defined(ISOFUSE_CPU_SCALAR_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_SCALAR_BLOCKS_INL_H_
#undef ISOFUSE_CPU_SCALAR_BLOCKS_INL_H_
#else
#define ISOFUSE_CPU_SCALAR_BLOCKS_INL_H_
#endif

#include <concepts>

#include "backends/cpu/weights/words-inl.h"
#include "graph/formats/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

template <typename Block, typename... Blocks>
concept OneOf = (std::same_as<Block, Blocks> || ...);

template <typename Out>
HWY_INLINE void SameSteps(Vec step, int groups, Out& out) {
  for (int group = 0; group < groups; ++group) out.Step(group, step);
}

template <typename Out>
HWY_INLINE void PutNibbles(const Sixteen& nibbles, int first, Out& out) {
  out.Nibbles(first, nibbles, 0);
  out.Nibbles(first + 1, nibbles, 4);
}

// Calls take(sixteen, codes) for the two runs of 128 bit pairs at `offset`.
template <typename Take>
HWY_INLINE void ForEachBitPairs(Rows in, int offset, Take take) {
  ISOFUSE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const Sixteen pairs = in.At(offset + 16 * i);
    ISOFUSE_UNROLL
    for (int layer = 0; layer < 4; ++layer)
      take(i / 2 * 8 + layer * 2 + i % 2, pairs.Bits(2 * layer, 2));
  }
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::Q8_0* /*format*/, Rows in, Out& out) {
  out.Step(0, HalfAt(in.At(0)[0], 0));
  out.Levels(0, in.At(2));
  out.Levels(1, in.At(18));
}

template <OneOf<blocks::Q4_0, blocks::Q4_1, blocks::Q5_0, blocks::Q5_1, blocks::IQ4_NL> Block,
          typename Out>
HWY_INLINE void Unpack(const Block* /*format*/, Rows in, Out& out) {
  const Sixteen header = in.At(0);
  const Sixteen nibbles = in.At(sizeof(Block) - 16);
  out.Step(0, HalfAt(header[0], 0));
  if constexpr (Block::kTraits.offsets) out.Offset(0, HalfAt(header[0], 16));
  if constexpr (Block::kTraits.bits == 4) return PutNibbles(nibbles, 0, out);
  ISOFUSE_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int first = (Block::kTraits.offsets ? 32 : 16) + 16 * half;
    const Sixteen fifths = Sixteen::Of(
        [&](int i) HWY_ATTR { return SpreadBits(header[first / 32], first % 32 + 4 * i, 4); });
    out.Codes(half, nibbles.Bits(4 * half, 4) | fifths);
  }
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::MXFP4* /*format*/, Rows in, Out& out) {
  const Words exponent = Field(in.At(0)[0], 0, 8);
  const Words tiny = (exponent + Word(1)) << Word(21);
  const Words bits =
      hn::IfThenElse(Field(exponent, 1, 7) == Word(0), tiny, Slide(exponent - Word(1), 23));
  out.Step(0, AsFloats(hn::IfThenElse(exponent == Word(255), Word(0x7fc00000), bits)));
  PutNibbles(in.At(1), 0, out);
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::NVFP4* /*format*/, Rows in, Out& out) {
  const Words scales = in.At(0)[0];
  ISOFUSE_UNROLL
  for (int group = 0; group < 4; ++group) {
    const Sixteen two = in.At(4 + group / 2 * 16);
    out.Step(group, E4m3(Field(scales, 8 * group, 7)) * Splat(0.5f));
    out.Codes(group, Sixteen::Of([&](int i) HWY_ATTR {
                return ByteFields(two[group % 2 * 2 + i % 2], i / 2 * 4, 4);
              }));
  }
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::Q1_0* /*format*/, Rows in, Out& out) {
  SameSteps(HalfAt(in.At(0)[0], 0), 4, out);
  const Sixteen bits = in.At(2);
  ISOFUSE_UNROLL
  for (int run = 0; run < 8; ++run) {
    out.Codes(run, Sixteen::Of([&](int i) HWY_ATTR {
                return SpreadBits(bits[run / 2], run % 2 * 16 + 4 * i);
              }));
  }
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::Q2_0* /*format*/, Rows in, Out& out) {
  SameSteps(HalfAt(in.At(0)[0], 0), 2, out);
  const Sixteen pairs = in.At(2);
  ISOFUSE_UNROLL
  for (int run = 0; run < 4; ++run) {
    out.Codes(run, Sixteen::Of([&](int i) HWY_ATTR {
                const Words four = Field(pairs[run], 8 * i, 8);
                const Words twice = four | Slide(four, 12);
                return ByteFields(twice | Slide(twice, 6), 0, 2);
              }));
  }
}

// Takes the leading digit, in base 3, off the fraction in each byte.
HWY_INLINE Words NextDigits(Words& fractions) {
  const Words mask = Word(0x00ff00ff);
  const auto thrice = [](Words x) HWY_ATTR { return x + x + x; };
  const Words even = thrice(fractions & mask);
  const Words odd = thrice(Slide(fractions, -8) & mask);
  fractions = (even & mask) | Slide(odd & mask, 8);
  return (Slide(even, -8) & mask) | hn::AndNot(mask, odd);
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::TQ1_0* /*format*/, Rows in, Out& out) {
  SameSteps(HalfAt(in.WordBefore(54), 16), 8, out);
  for (int part = 0; part < 3; ++part) {
    Sixteen fractions = in.At(16 * part);
    for (int digit = 0; digit < 5; ++digit) {
      out.Codes(part < 2 ? 2 * digit + part : 10 + digit,
                Sixteen::Of([&](int i) HWY_ATTR { return NextDigits(fractions.words[i]); }));
    }
  }
  Words last = in.WordBefore(52);
  out.Codes(15, Sixteen::Of([&](int /*digit*/) HWY_ATTR { return NextDigits(last); }));
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::TQ2_0* /*format*/, Rows in, Out& out) {
  SameSteps(HalfAt(in.WordBefore(66), 16), 8, out);
  ForEachBitPairs(in, 0, [&](int run, const Sixteen& codes) HWY_ATTR { out.Codes(run, codes); });
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::Q2_K* /*format*/, Rows in, Out& out) {
  const Sixteen fields = in.At(0);
  const Words halves = in.WordBefore(84);
  const Vec scale = HalfAt(halves, 0);
  const Vec offset = hn::Neg(HalfAt(halves, 16));
  ForEachBitPairs(in, 16, [&](int group, const Sixteen& codes) HWY_ATTR {
    out.Step(group, scale * Number(fields.FieldAt(8 * group, 4)));
    out.Offset(group, offset * Number(fields.FieldAt(8 * group + 4, 4)));
    out.Codes(group, codes);
  });
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::Q3_K* /*format*/, Rows in, Out& out) {
  const Sixteen thirds[2] = {in.At(0), in.At(16)};
  const Sixteen fields = in.At(92);  // They start in its second word.
  const Vec scale = HalfAt(in.WordBefore(110), 16);
  ForEachBitPairs(in, 32, [&](int group, const Sixteen& codes) HWY_ATTR {
    const Words field = fields.FieldAt(32 + group % 8 * 8 + group / 8 * 4, 4) |
                        fields.FieldAt(96 + group % 4 * 8 + group / 4 * 2, 2, 4);
    out.Step(group, scale * Number(field - Word(32)));
    out.Codes(group, codes | thirds[group % 2].Bits(group / 2, 1, 2));
  });
}

template <OneOf<blocks::Q4_K, blocks::Q5_K> Block, typename Out>
HWY_INLINE void Unpack(const Block* /*format*/, Rows in, Out& out) {
  const Sixteen header = in.At(0);
  ISOFUSE_UNROLL
  for (int which = 0; which < 2; ++which) {
    const Words own = header[1 + which];
    const Words fields[2] = {ByteFields(own, 0, 6),
                             ByteFields(header[3], 4 * which, 4) | ByteFields(own, 6, 2, 4)};
    const Vec scale = HalfAt(header[0], 16 * which);
    ISOFUSE_UNROLL
    for (int group = 0; group < 8; ++group) {
      const Vec field = Number(Field(fields[group / 4], group % 4 * 8, 8));
      which == 0 ? out.Step(group, scale * field) : out.Offset(group, hn::Neg(scale) * field);
    }
  }
  constexpr bool kFifths = Block::kTraits.bits == 5;
  const Sixteen fifths[2] = {in.At(16), in.At(32)};
  ISOFUSE_UNROLL
  for (int i = 0; i < 8; ++i) {
    const Sixteen nibbles = in.At(sizeof(Block) - 128 + 16 * i);
    ISOFUSE_UNROLL
    for (int half = 0; half < 2; ++half) {
      const int group = i / 2 * 2 + half;
      if constexpr (kFifths) {
        out.Codes(2 * group + i % 2, nibbles.Bits(4 * half, 4) | fifths[i % 2].Bits(group, 1, 4));
      } else {
        out.Nibbles(2 * group + i % 2, nibbles, 4 * half);
      }
    }
  }
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::Q6_K* /*format*/, Rows in, Out& out) {
  ISOFUSE_UNROLL
  for (int i = 0; i < 4; ++i) {
    const int low = i / 2 * 64 + i % 2 * 16;
    const Sixteen nibbles[2] = {in.At(low), in.At(low + 32)};
    const Sixteen pairs = in.At(128 + 16 * i);
    ISOFUSE_UNROLL
    for (int layer = 0; layer < 4; ++layer) {
      out.Codes(i / 2 * 8 + layer * 2 + i % 2,
                nibbles[layer % 2].Bits(layer / 2 * 4, 4) | pairs.Bits(2 * layer, 2, 4));
    }
  }
  const Sixteen fields = in.At(192);
  const Vec scale = HalfAt(in.WordBefore(210), 16);
  ISOFUSE_UNROLL
  for (int group = 0; group < 16; ++group) {
    const Ints field = hn::ShiftRight<24>(AsInts(Slide(fields[group / 4], 24 - group % 4 * 8)));
    out.Step(group, scale * hn::ConvertTo(kFloats, field));
  }
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ4_XS* /*format*/, Rows in, Out& out) {
  const Sixteen header = in.At(0);
  const Vec scale = HalfAt(header[0], 0);
  ISOFUSE_UNROLL
  for (int group = 0; group < 8; ++group) {
    const Words field = Field(header[1], 4 * group, 4) | Field(header[0], 16 + 2 * group, 2, 4);
    out.Step(group, scale * Number(field - Word(32)));
    PutNibbles(in.At(8 + 16 * group), 2 * group, out);
  }
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

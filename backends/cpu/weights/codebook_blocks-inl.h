// Reads the formats of graph/formats/codebook_blocks.h, as scalar_blocks-inl.h does the others.
#if defined(ISOFUSE_CPU_CODEBOOK_BLOCKS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ISOFUSE_CPU_CODEBOOK_BLOCKS_INL_H_
#undef ISOFUSE_CPU_CODEBOOK_BLOCKS_INL_H_
#else
#define ISOFUSE_CPU_CODEBOOK_BLOCKS_INL_H_
#endif

#include "backends/cpu/weights/words-inl.h"
#include "graph/formats/blocks.h"

HWY_BEFORE_NAMESPACE();
namespace isofuse::cpu::HWY_NAMESPACE {

// All that follows a block's f16 scale, if it has one in front. The gathers from the codebook take
// the time here, so the loops stay rolled and find their fields in memory.
template <typename Block>
class Fields {
 public:
  HWY_INLINE explicit Fields(Rows in) {
    for (int next = 0; next < kWordCount; next += 4) {
      const int word = std::min(next, kWordCount - 4);
      const Sixteen some = in.At(kSkipped + 4 * word);
      for (int i = 0; i < 4; ++i) words_[word + i] = some[i];
    }
  }

  // `count` bits that start `first` bits after the block's byte `offset`, and lie in one word.
  HWY_INLINE Words operator()(int offset, int first, int count, int to = 0) const {
    const unsigned bit = 8 * (offset - kSkipped) + first;
    return Field(words_[bit / 32], static_cast<int>(bit % 32), count, to);
  }

 private:
  static constexpr int kSkipped = sizeof(Block) % 4;
  static constexpr int kWordCount = sizeof(Block) / 4;

  Words words_[kWordCount];
};

// Seven signs, and an eighth that makes their number even.
HWY_INLINE Words WithParity(Words seven) {
  Words parity = seven ^ Slide(seven, 4);
  parity = parity ^ Slide(parity, 2);
  return seven | ((parity ^ Slide(parity, 1)) & Word(0x80));
}

// The three functions give what their namesakes in the format's description do, except that
// field(group) is not yet made odd.
template <typename Block, typename Out, typename FieldOf, typename IndexOf, typename SignsOf>
HWY_INLINE void PutEntries(Vec scale, Out& out, FieldOf field, IndexOf index, SignsOf signs) {
  constexpr blocks::Traits kTraits = Block::kTraits;
  const auto* book = reinterpret_cast<const uint32_t*>(Block::Book().data());
  for (int group = 0; group < kTraits.weights / kTraits.field_columns; ++group) {
    out.Step(group, scale * Number(Slide(field(group), 1) + Word(1)));
  }
  for (int first = 0; first < kTraits.weights / 4; first += 4) {
    out.Levels(first / 4, Sixteen::Of([&](int i) HWY_ATTR {
                 const int octet = first / 2 + i / 2;
                 const Words place =
                     kTraits.run == 4 ? index(first + i) : Slide(index(octet), 1) + Word(i % 2);
                 const Words levels = hn::GatherIndex(kWords, book, AsInts(place));
                 if (!kTraits.signs) return levels;
                 // No magnitude is zero, so nothing carries into the next byte.
                 const Words ones = SpreadBits(signs(octet), i % 2 * 4);
                 return (levels ^ (Slide(ones, 8) - ones)) + ones;
               }));
  }
}

HWY_INLINE Vec LeadingScale(Rows in, float factor) {
  return HalfAt(in.At(0)[0], 0) * Splat(factor);
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ1_S* /*format*/, Rows in, Out& out) {
  const Fields<blocks::IQ1_S> at(in);
  PutEntries<blocks::IQ1_S>(
      LeadingScale(in, 0.125f), out, [&](int group) HWY_ATTR { return at(34 + 2 * group, 12, 3); },
      [&](int run) HWY_ATTR {
        const int rest = 34 + run / 4 * 2;
        return at(2 + run, 0, 8) | at(rest, run % 4 * 3, 3, 8) | at(rest, 15, 1, 11);
      },
      Word);
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ1_M* /*format*/, Rows in, Out& out) {
  const Fields<blocks::IQ1_M> at(in);
  const Words half = at(48, 12, 4) | at(50, 12, 4, 4) | at(52, 12, 4, 8) | at(54, 12, 4, 12);
  PutEntries<blocks::IQ1_M>(
      HalfAt(half, 0) * Splat(0.125f), out,
      [&](int group) HWY_ATTR { return at(48 + group / 4 * 2, group % 4 * 3, 3); },
      [&](int run) HWY_ATTR { return at(run, 0, 8) | at(32, 4 * run, 4, 8); }, Word);
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ2_XXS* /*format*/, Rows in, Out& out) {
  const Fields<blocks::IQ2_XXS> at(in);
  PutEntries<blocks::IQ2_XXS>(
      LeadingScale(in, 0.125f), out, [&](int group) HWY_ATTR { return at(6 + 8 * group, 28, 4); },
      [&](int run) HWY_ATTR { return at(2 + run / 4 * 8 + run % 4, 0, 8); },
      [&](int octet) HWY_ATTR { return WithParity(at(6 + octet / 4 * 8, octet % 4 * 7, 7)); });
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ2_XS* /*format*/, Rows in, Out& out) {
  const Fields<blocks::IQ2_XS> at(in);
  PutEntries<blocks::IQ2_XS>(
      LeadingScale(in, 0.125f), out, [&](int group) HWY_ATTR { return at(66, 4 * group, 4); },
      [&](int run) HWY_ATTR { return at(2 + 2 * run, 0, 9); },
      [&](int octet) HWY_ATTR { return WithParity(at(2 + 2 * octet, 9, 7)); });
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ2_S* /*format*/, Rows in, Out& out) {
  const Fields<blocks::IQ2_S> at(in);
  PutEntries<blocks::IQ2_S>(
      LeadingScale(in, 0.125f), out, [&](int group) HWY_ATTR { return at(74, 4 * group, 4); },
      [&](int run) HWY_ATTR { return at(2 + run, 0, 8) | at(66, 2 * run, 2, 8); },
      [&](int octet) HWY_ATTR { return at(34 + octet, 0, 8); });
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ3_XXS* /*format*/, Rows in, Out& out) {
  const Fields<blocks::IQ3_XXS> at(in);
  PutEntries<blocks::IQ3_XXS>(
      LeadingScale(in, 0.25f), out, [&](int group) HWY_ATTR { return at(66 + 4 * group, 28, 4); },
      [&](int run) HWY_ATTR { return at(2 + run, 0, 8); },
      [&](int octet) HWY_ATTR { return WithParity(at(66 + octet / 4 * 4, octet % 4 * 7, 7)); });
}

template <typename Out>
HWY_INLINE void Unpack(const blocks::IQ3_S* /*format*/, Rows in, Out& out) {
  const Fields<blocks::IQ3_S> at(in);
  PutEntries<blocks::IQ3_S>(
      LeadingScale(in, 1), out, [&](int group) HWY_ATTR { return at(106, 4 * group, 4); },
      [&](int run) HWY_ATTR { return at(2 + run, 0, 8) | at(66, run, 1, 8); },
      [&](int octet) HWY_ATTR { return at(74 + octet, 0, 8); });
}

}  // namespace isofuse::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Normalises and rounds a unit of p.source. Each of 16 threads has a sixteenth of its columns.

const uint kOwnQuads = kUnitColumns / kTileRows / 4;

struct Columns {
  vec4 quads[4];  // A dense unit fills the first.
};

// Receives a uvec4 of the unit (see inputs.glsl).
void StoreInput(uint index, uvec4 bits);

// Zeros past the end of the row.
Columns LoadColumns(Address row, uint unit) {
  Columns columns;
  [[unroll]] for (uint i = 0; i < kOwnQuads; ++i) {
    const uint first = unit * kUnitColumns + (Thread() % kTileRows * kOwnQuads + i) * 4;
    columns.quads[i] = vec4(0);
    if (kWidth != 0 && kWidth % 4 == 0) {
      if (kWidth % kUnitColumns == 0 || first < kWidth) {
        columns.quads[i] = Floats4(row).at[first / 4];
      }
      continue;
    }
    [[unroll]] for (uint j = 0; j < 4; ++j) {
      if (first + j < SourceColumns()) columns.quads[i][j] = Floats(row).at[first + j];
    }
  }
  return columns;
}

void RoundToIntegers(Columns x) {
  uvec4 peaks = uvec4(kTinyBits);
  [[unroll]] for (uint i = 0; i < kOwnQuads; ++i) {
    peaks = max(peaks, floatBitsToUint(x.quads[i]) & 0x7fffffffu);
  }
  // The margin takes a peak of 32,512 scales or more to the next power of two.
  const uint peak = ~MinOver(kTileRows, ~max(max(peaks.x, peaks.y), max(peaks.z, peaks.w)));
  const uint exponent = peak + 0x20000 >> 23;
  const float inverse = uintBitsToFloat(254 + 14 - exponent << 23);
  const uint scale = exponent >= 255 ? kNanBits : exponent - 14 << 23;

  // With 128 added, an integer's second byte is `high`, and its first is `low` plus 128.
  const float kBias = kRounder + 128.0;
  uvec4 high, low;
  uint sum = 0;
  [[unroll]] for (uint i = 0; i < kOwnQuads; ++i) {
    const uvec4 biased = floatBitsToUint(fma(x.quads[i], vec4(inverse), vec4(kBias)));
    const uvec2 pairs = biased.xy & 0xffffu | biased.zw << 16;
    high[i] = pairs.x >> 8 & 0x00ff00ffu | pairs.y & 0xff00ff00u;
    low[i] = (pairs.x & 0x00ff00ffu | pairs.y << 8 & 0xff00ff00u) ^ 0x80808080u;
    sum += biased.x + biased.y + biased.z + biased.w - 4 * floatBitsToUint(kBias);
  }
  const vec2 sums = vec2(int(sum + subgroupShuffleXor(sum, 1)), int(sum));
  const uint first = Thread() % kTileRows / 2 * kStripInputs;
  StoreInput(first + kHighBytes + Thread() % 2, high);
  StoreInput(first + kLowBytes + Thread() % 2, low);
  if (Thread() % 2 == 0) StoreInput(first + kSummary, uvec4(floatBitsToUint(sums), scale, 0));
}

// The whole workgroup calls this. `factor` is the norm's, if there is one.
void Round(Columns x, uint unit, float factor) {
  if (IsSet(p.source.gain)) {
    const Columns gain = LoadColumns(p.source.gain, unit);
    [[unroll]] for (uint i = 0; i < kOwnQuads; ++i) {
      x.quads[i] = x.quads[i] * factor * gain.quads[i];
    }
  }
  if (kDense) {
    const vec4 own = x.quads[0];
    StoreInput(Thread() % kTileRows,
               floatBitsToUint(vec4(Short(own.x), Short(own.y), Short(own.z), Short(own.w))));
  } else {
    RoundToIntegers(x);
  }
}

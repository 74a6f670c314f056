// The fields of StripLayout in weights/strips.h, in order, and what follows from them.

layout(constant_id = 23) const uint kNumber = kCodes;
layout(constant_id = 24) const uint kLowBits = 4;
layout(constant_id = 25) const uint kHighBits = 0;
layout(constant_id = 26) const uint kZero = 0;
layout(constant_id = 27) const uint kLevels0 = 0;
layout(constant_id = 28) const uint kLevels1 = 0;
layout(constant_id = 29) const uint kLevels2 = 0;
layout(constant_id = 30) const uint kLevels3 = 0;
layout(constant_id = 31) const uint kRun = 0;
layout(constant_id = 32) const uint kSigns = 0;
layout(constant_id = 33) const uint kOffsets = 0;
layout(constant_id = 34) const uint kScaleNumber = kHalf;
layout(constant_id = 35) const uint kUnitScales = 8;
layout(constant_id = 36) const uint kUnitFields = 0;
layout(constant_id = 37) const uint kCodeWords = 4;

const bool kDense = kNumber != kCodes;
const uint kUnitColumns = kDense ? kDenseUnit : kUnit;
const uint kStripColumns = kUnitColumns / kUnitStrips;
const uint kGroups = kUnitScales > kUnitStrips || kUnitFields > kUnitStrips ? 2 : 1;  // In a strip.
const uint kScaleBits = (kScaleNumber == kSingle ? 32 : 16) * (1 + kOffsets);
const uint kFieldBits = 8 * (1 + kOffsets);

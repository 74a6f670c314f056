// SegmentsOf in graph/plan/reductions.h.

uint SegmentUnits() { return CEIL_DIV(CEIL_DIV(SourceColumns(), kUnit), kMaxSegments); }

uint Segments() { return CEIL_DIV(CEIL_DIV(SourceColumns(), kUnit), SegmentUnits()); }

// Reading p.source, the input of a norm or a product.

uint SourceColumns() { return kWidth != 0 ? kWidth : p.source.columns; }

uint SourceRow(uint row) {
  return IsSet(p.source.outputs) ? OutputRows(p.source.outputs).at[row].row : row;
}

// The row that goes to `place`, or kEmpty.
uint GatheredRow(Gathering gathering, uint place) {
  if (!IsSet(gathering.places)) return place;
  const uint slot = Places(gathering.places).at[place].slot;
  return slot == kEmpty ? kEmpty : slot / gathering.sharers;
}

float SourceInverseRms(uint row) {
  return InverseRms(p.source.squares, row, SourceColumns(), p.source.epsilon);
}

// Reading p.source, the input of a norm or a product.

uint SourceColumns() { return kWidth != 0 ? kWidth : p.source.columns; }

uint SourceRow(uint row) {
  return IsSet(p.source.outputs) ? OutputRows(p.source.outputs).at[row].row : row;
}

// 1 / rms of a row, from the partial sums that its writer left. Lane l of each team adds pieces l,
// l + 32 and so on, and a butterfly adds the lanes.
float InverseRms(uint row) {
  const uint pieces = CEIL_DIV(SourceColumns(), kPiece);
  Floats squares = RowOf(p.source.squares, row, pieces);
  float sum = 0.0;
  [[unroll]] for (uint first = 0; first < pieces; first += kTeam) {
    sum += first + Lane() < pieces ? squares.at[first + Lane()] : 0.0;
  }
  return inversesqrt(SumOver(kTeam, sum) / float(SourceColumns()) + p.source.epsilon);
}

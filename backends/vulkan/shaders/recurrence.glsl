// One run of a step, and its pages of a recurrent state.

struct Run {
  uint first_row;
  uint first;  // Positions.
  uint end;
  uint first_page;
};

Run RunAt(uint index) {
  const uvec2 rows = Words2(p.recurrence.runs).at[index];
  const TokenRow row = TokenRows(p.recurrence.rows).at[rows.x];
  return Run(rows.x, row.position, row.position + rows.y, row.first_page);
}

uint RowAt(Run run, uint position) { return run.first_row + position - run.first; }

Address StateIn(uint page) {
  return int(page) < 0 ? Address(0) : Offset(p.recurrence.state, page, p.recurrence.page_bytes);
}

// The page of its run's trail that gets the state after a row, if any.
uint TrailAt(uint row) { return TokenRows(p.recurrence.rows).at[row].slot; }

// Not set if the run keeps nothing after that page of positions.
Address StateAfter(Run run, uint position) {
  return StateIn(Words(p.recurrence.pages).at[run.first_page + position / kPageKeys]);
}

// Not set for zeros.
Address StateBefore(Run run) { return run.first > 0 ? StateAfter(run, run.first - 1) : Address(0); }

// Where to keep the state after `position`, if anywhere.
Address CheckpointAt(Run run, uint position) {
  const bool ends = position + 1 == run.end || (position + 1) % kPageKeys == 0;
  return ends ? StateAfter(run, position) : Address(0);
}

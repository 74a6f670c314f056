"""Models with real shapes and formats and random weights."""

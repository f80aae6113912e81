"""Looking through the encodings that a value may lie under. Each gives edits to the bytes as they were stored."""

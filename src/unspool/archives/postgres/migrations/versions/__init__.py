"""Each file is named for its revision, and the last by name is the newest."""

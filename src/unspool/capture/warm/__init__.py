"""The program's side of warm replays: `scout` finds what to import, `server` imports it and forks for each replay."""

# Files in a job's folder, and a word on the line to the supervisor.
PLAN = "imports"  # a line of JSON for each import that is not part of a library's own
SHORTER_PLAN = "fewer-imports"  # from a warm process that gives up, for the next
FITS = "fits"  # once a fork has imported all that the scout's program chose to
READY = b"ready"

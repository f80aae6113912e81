"""Checkpoints: a replay that is paused for good, and of which copies go on. Linux only.

The files here call `posix`, since the seams have replaced the functions of `os`.
"""


class Inexact(Exception):
    """A copy of the process would not go on as the process itself would."""

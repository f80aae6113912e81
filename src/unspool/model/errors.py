"""Errors that the user can act on. Each message is one line: the cause, then the way out."""


class UnspoolError(Exception):
    """Bad use or input. The command prints the message and exits 2."""


class RunNotFoundError(UnspoolError):
    """No run, or more than one, answers to a reference."""


class RunFileError(UnspoolError):
    """A run file is damaged, in a newer format, or not a run file."""


class RunDamagedError(RunFileError):
    """A run file is not as it was written."""


class RunUnbegunError(RunDamagedError):
    """A run file ends before its first event, as it does when its recorder is killed in the first write."""


class RunLockedError(RunFileError):
    """A run is encrypted, and none of the private keys at hand opens it."""

"""The `unspool` command's start, also as `python -m unspool`."""

import signal
import sys


def main() -> None:
    # Until the command has loaded there is nothing to clean up. Python's own handler would print a traceback,
    # or lose the Ctrl-C inside the import machinery.
    if is_heeded := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from unspool import cli

    cli.preload(sys.argv[1:])
    if is_heeded:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    cli.main()


if __name__ == "__main__":
    main()

"""Starts Unspool inside the program's interpreter, whichever virtual environment that belongs to."""

import errno
import gc
import os
import sys

# Python programs that only start the real one, which inherits the job.
_LAUNCHERS = ("poetry", "pipenv", "pdm", "hatch", "conda", "mamba", "pipx", "tox", "nox", "dotenv", "uv")


def _leave_note(folder: str, name: str, text: str) -> None:
    try:
        with open(os.path.join(folder, name), "a") as note:
            note.write(text + "\n")
    except OSError:  # an error from here would let a replay's program run on
        pass


def _load(here: str) -> None:
    from importlib.util import module_from_spec, spec_from_file_location

    # Only the package is loaded, not the folder around it, which holds another environment's libraries.
    package = os.path.dirname(os.path.dirname(here))
    spec = spec_from_file_location("unspool", os.path.join(package, "__init__.py"))
    assert spec
    assert spec.loader
    sys.modules["unspool"] = module = module_from_spec(spec)
    spec.loader.exec_module(module)


def _start(here: str, job: str) -> None:
    _load(here)
    gc.disable()  # nothing that is loaded here becomes garbage
    try:
        from unspool.capture.agent import start

        start(job)
    finally:
        if "unspool.capture.warm.server" not in sys.modules:  # whose forks share its frozen objects
            gc.freeze()  # the pair moves all to the oldest generation
            gc.unfreeze()
        gc.enable()


def _claim(here: str, folder: str) -> None:
    try:
        os.rename(os.path.join(folder, "job"), os.path.join(folder, "claimed"))
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # removing it needs no room, and shows as well that we came
            os.unlink(os.path.join(folder, "job"))
            _fail(folder, str(error.strerror))
        elif os.path.isdir(folder):
            _leave_note(folder, "others", " ".join(sys.argv[:1]))
    else:
        try:
            _start(here, os.path.join(folder, "claimed"))
        except KeyboardInterrupt:  # raised from here, it would be a fatal error of Python's start-up
            import signal

            signal.signal(signal.SIGINT, signal.SIG_DFL)
            signal.raise_signal(signal.SIGINT)
        except Exception as error:
            is_worded = type(error).__module__ == "unspool.model.errors"
            _fail(folder, str(error) if is_worded else getattr(error, "strerror", None) or repr(error))


def _fail(folder: str, cause: str) -> None:
    if os.path.exists(os.path.join(folder, "replay")):  # the program must not run without the seams
        _leave_note(folder, "failed", cause)
        os._exit(2)
    sys.stderr.write("unspool: recording could not start (" + cause + "); the program runs without it\n")


def _serve(here: str) -> None:
    """Every Python of the service gets here, its workers too."""
    try:
        _load(here)
        from unspool.service.configured import start

        start()
    except Exception as error:
        sys.stderr.write("unspool: recording could not start (" + repr(error) + "); the service runs without it\n")


def _run_the_one_we_hide() -> None:
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)


def main() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if entry != here]
    sys.path_importer_cache.pop(here, None)
    folder = os.environ.get("UNSPOOL_JOB")
    if folder and os.path.basename(sys.argv[0]) not in _LAUNCHERS:
        _claim(here, folder)
    elif os.environ.get("UNSPOOL_SERVICE") and os.path.basename(sys.argv[0]) not in _LAUNCHERS:
        _serve(here)
    _run_the_one_we_hide()

"""Where the running code stands: in which run, on which lane, and inside which step.

A seam asks `current()` first. None means "not ours", and the seam then does just what the original does.
"""

from __future__ import annotations

import threading
from contextvars import Context, ContextVar, Token
from threading import get_ident
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from unspool.engine.calls import Call
    from unspool.engine.session import Session

MAIN_LANE = 0
STRAY_LANE = 1  # threads that were started behind `threading`'s back, and the insides of pool workers


class Scope(NamedTuple):
    session: Session
    lane: int
    call: Call | None
    thread: int

    @property
    def step(self) -> int | None:
        return self.call.id if self.call else None


class _Thread(threading.local):
    lane = STRAY_LANE


_scope: ContextVar[Scope | None] = ContextVar("unspool_scope")
_thread = _Thread()
_everywhere: Scope | None = None
_starting: Scope | None = None


def current() -> Scope | None:
    scope = _scope.get(_everywhere)
    if scope is None or not scope.session.active:
        return None
    if scope.thread != get_ident():  # the context was copied into another thread
        return Scope(scope.session, _thread.lane, scope.call, get_ident())
    return scope


def run_scope() -> Scope | None:
    """The scope of the run that covers the process, muted or not, or else of the one that this code is in."""
    return process_scope() or current()


def observing() -> Scope | None:
    """As `current`, but also while a service starts up, where calls and data are captured and their order is not."""
    if _starting and _starting.session.active and _scope.get(_starting) is _starting:
        return _starting
    return current()


def scope_of(context: Context | None) -> Scope | None:
    """The scope in which a callback with this context will run. Its lane is not to be relied on."""
    scope = _scope.get(_everywhere) if context is None else context.get(_scope, _everywhere)
    return scope if scope is not None and scope.session.active else None


def process_scope() -> Scope | None:
    """The scope of a run that covers the whole process, also where seams are muted."""
    return _everywhere if _everywhere and _everywhere.session.active else None


def is_a_service() -> bool:
    """Whether code outside any scope is no part of a run."""
    return _starting is not None


def cover_process(session: Session) -> None:
    """Make everything in this process part of one run."""
    global _everywhere
    _everywhere = Scope(session, MAIN_LANE, None, get_ident())
    _thread.lane = MAIN_LANE


def uncover_process() -> None:
    global _everywhere
    _everywhere = None


def cover_start_up(session: Session) -> None:
    """Give this session what a service does outside its runs."""
    global _starting
    _starting = Scope(session, MAIN_LANE, None, get_ident())


class within:  # noqa: N801
    """Runs a block in another scope."""

    __slots__ = ("_scope", "_token")
    _token: Token[Scope | None]

    def __init__(self, scope: Scope | None) -> None:
        self._scope = scope

    def __enter__(self) -> None:
        self._token = _scope.set(self._scope)

    def __exit__(self, *_: object) -> None:
        try:
            _scope.reset(self._token)
        except ValueError:  # the garbage collector is closing a coroutine, from another context
            return


def muted() -> within:
    """Runs a block that no seam sees: real I/O, and Unspool's own work."""
    return within(None)


def enter_thread(scope: Scope | None) -> within:
    """Gives this thread the scope's lane, for a thread's or a pool job's run."""
    _thread.lane = scope.lane if scope else STRAY_LANE
    return within(scope and scope._replace(thread=get_ident()))

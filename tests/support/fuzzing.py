"""What the fuzzers share: seeds, caps on memory and time, and ways to spoil bytes and JSON."""

import copy
import os
import random
import resource
import signal
from contextlib import contextmanager
from pathlib import Path

# `make faults` raises this. The cases of a short run are the first of a long one.
EFFORT = int(os.environ.get("UNSPOOL_TEST_EFFORT", "1"))

NUMBERS = [-1, 0, 1, 2, 255, 1 << 31, 1 << 63, 10**30, -(10**30), 0.5, 1e308, -1e308, float("nan"), float("inf")]
TEXTS = ["", " ", "x", "0", "-1", "1.1", "²", "9" * 5000, "\0", "\ud800", "\x1b[2J", "[/b]", "%", "{", "(", "..", "/"]
SHAPES = [None, True, [], [[]], [None], [1, 2, 3], ["a", "b"], [{}], {}, {"": {}}, {"$": "error"}, {"$": "object"}]
ODD = [*NUMBERS, *TEXTS, *SHAPES]
_MARKS = [
    b"\0",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\n",
    b"\n\n",
    b"\r",
    b'"',
    b"\\",
    b"[" * 2000,
    b"\xed\xa0\x80",
]


class TooSlow(BaseException):
    """No `except Exception` of the code under test can take it for bad input."""


@contextmanager
def capped(seconds=20, megabytes=1000):
    """At most this much CPU time, and address space beyond what the process has. A hang gets five times as long."""

    def ring(*_):
        raise TooSlow(f"it took over {seconds} s")

    limits, sizes = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if sizes.exists():
        used = int(sizes.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (megabytes << 20), limits[1]))
    handlers = {number: signal.signal(number, ring) for number in (signal.SIGPROF, signal.SIGALRM)}
    signal.setitimer(signal.ITIMER_PROF, seconds)
    signal.alarm(5 * seconds)
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.alarm(0)
        for number, handler in handlers.items():
            signal.signal(number, handler)


def fuzz(cases, attempt):
    """Call `attempt` with a generator of each seed, under the caps. It fails with the first of each kind of fault."""
    first, faults, results = int(os.environ.get("UNSPOOL_TEST_FIRST_SEED", "0")), {}, []
    for seed in range(first, first + cases * EFFORT):
        try:
            with capped():
                results.append(attempt(random.Random(seed)))
        except (Exception, TooSlow) as error:
            error.add_note(f"UNSPOOL_TEST_FIRST_SEED={seed} begins with this case")
            trace = error.__traceback__
            while trace.tb_next:
                trace = trace.tb_next
            faults.setdefault((trace.tb_frame.f_code, trace.tb_lineno, str(error)[:30]), error)
    if faults:
        raise BaseExceptionGroup("the fuzzer found these", list(faults.values()))
    return results


def spoiled_bytes(data, chance):
    data = bytearray(data)
    for _ in range(chance.choice([1, 1, 2, 5])):
        at, other, size = chance.randint(0, len(data)), chance.randint(0, len(data)), chance.choice([1, 4, 30, 300])
        match chance.randrange(6):
            case 0:
                data[at : at + size] = chance.randbytes(size)
            case 1:
                del data[at : at + size]
            case 2:
                data[at:at] = data[other : other + size]
            case 3:
                del data[at:]
            case _:
                mark = chance.choice(_MARKS)
                data[at : at + len(mark) * chance.randrange(2)] = mark
    return bytes(data)


def spoiled_json(value, chance):
    """A copy in which one place, at any depth, is gone, doubled, or holds something odd or another place's value."""
    top = [copy.deepcopy(value)]
    places = list(_places(top))
    (holder, key), (other, other_key) = chance.choice(places), chance.choice(places)
    match chance.randrange(8):
        case 0 if holder is not top:
            del holder[key]
        case 1 if isinstance(holder, list):
            holder.insert(key, holder[key])
        case 2:
            holder[key] = copy.deepcopy(other[other_key])
        case 3 | 4 if isinstance(holder[key], str | int | float):  # so that it gets past a check of its type
            holder[key] = chance.choice(TEXTS if isinstance(holder[key], str) else NUMBERS)
        case _:
            holder[key] = copy.deepcopy(chance.choice(ODD))
    return top[0]


def _places(holder):
    for key in holder if isinstance(holder, dict) else range(len(holder)):
        yield holder, key
        if isinstance(holder[key], dict | list):
            yield from _places(holder[key])

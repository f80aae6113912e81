"""The prompt of `unspool debug`, and its commands."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from difflib import get_close_matches
from importlib import import_module

from rich.text import Text

from unspool.analysis import steps
from unspool.analysis.inspection import Frame
from unspool.capture.rewind.channel import END
from unspool.cli import branch, output
from unspool.cli.debug_fork import PromptForker
from unspool.cli.inspect_screen import InspectionScreen, literal
from unspool.cli.screen import joined, piece
from unspool.cli.step import print_step
from unspool.cli.verdict import print_verdict
from unspool.experiments.program import Program
from unspool.experiments.rewind.places import BEFORE, index_of
from unspool.experiments.rewind.rewinder import Rewinder
from unspool.experiments.rewind.tape import Ended, checked
from unspool.model.errors import UnspoolError

# By name: the short form, the argument, and what it does.
_COMMANDS = {
    "next": ("n", "[COUNT]", "Go to the next step."),
    "step": ("s", "[COUNT]", "Likewise, also into the steps inside a tool."),
    "back": ("b", "[COUNT]", "Go to the step before."),
    "go": ("g", "STEP", "Go to a step, such as 12, 12.1, 0 or end."),
    "continue": ("c", "[COND]", "Go on until the condition holds, or to the end."),
    "reverse-continue": ("rc", "[COND]", "Go back to the last step at which it held, or to the first."),
    "print": ("p", "EXPR", "Show an expression's value."),
    "watch": ("", "[EXPR]", "Show an expression's value at each stop."),
    "unwatch": ("", "[EXPR]", "Stop showing it, or all."),
    "where": ("w", "", "Show the stack."),
    "up": ("u", "", "Select the frame that called this one."),
    "down": ("d", "", "Select the frame that this one called."),
    "list": ("l", "", "Show the source around this frame's line."),
    "locals": ("", "", "Show this frame's variables."),
    "memory": ("m", "", "Show the globals and the framework's state."),
    "changes": ("", "", "Show what changed since the step before."),
    "context": ("", "", "Show the context window."),
    "show": ("", "", "Show this step's request and outcome."),
    "fork": ("", "[OPTIONS]", "Fork from this step, with the changes that `unspool fork` takes."),
    "pdb": ("", "", "Enter pdb in this frame; its `continue` comes back."),
    "help": ("h", "", "Show this list. An empty line repeats next, step or back."),
    "quit": ("q", "", "Leave, as Ctrl-D does."),
}
_ALIASES = {short: name for name, (short, _, _) in _COMMANDS.items() if short} | {
    "goto": "go",
    "display": "watch",
    "bt": "where",
    "exit": "quit",
    "?": "help",
}
_REPEATED = ("next", "step", "back")


class Debugger:
    def __init__(self, program: Program, command: Sequence[str], routes: Mapping[str, str]) -> None:
        self._run_id = str(program.run.header["id"])
        self._rewinder = Rewinder(program, routes, self._pdb_prompt, to_the_end=True, checkpoints=True)
        self._places = self._rewinder.places
        self._forker = PromptForker(program, command)
        self._screen = InspectionScreen()
        self._is_typed = bool(sys.stdin and sys.stdin.isatty())
        self._selected = 0
        self._watched: list[str] = []
        self._warned: set[str] = set()
        self._status = 0

    def run(self, place: str) -> int:
        """The exit status: 1 if a replay diverged, and 2 if a piped command was refused."""
        if self._is_typed:
            with suppress(ImportError):
                import_module("readline")
        with closing(self._rewinder), closing(self._forker):
            try:
                self._move(place)
            except Ended as ended:
                print_verdict(ended.verdict)
                return 1
            last = ""
            while (line := self._read("(unspool) ")) is not None:
                word, _, argument = (line.strip() or last).partition(" ")
                if (name := _ALIASES.get(word, word)) == "quit":
                    break
                last = name if name in _REPEATED and self._is_typed else ""
                if name:
                    self._obey(name, argument.strip())
        return self._status

    def _obey(self, name: str, argument: str) -> None:
        try:
            if name not in _COMMANDS:
                nearest = get_close_matches(name, _COMMANDS, n=1)
                advice = f"did you mean `{nearest[0]}`?" if nearest else "see `help`, or use `print` for a value"
                raise UnspoolError(f"there is no command {name!r}; {advice}")
            if argument and not _COMMANDS[name][1]:
                raise UnspoolError(f"`{name}` takes no argument; leave it out")
            action: Callable[..., None] = getattr(self, f"_{name.replace('-', '_')}")
            action(argument) if _COMMANDS[name][1] else action()
        except UnspoolError as error:
            self._say(str(error))
            self._status = self._status if self._is_typed else 2
        except Ended as ended:
            sys.stdout.flush()
            print_verdict(ended.verdict)
            self._say(f"still at {self._here}")
            self._status = self._status or 1
        except KeyboardInterrupt:
            if not self._is_typed:
                raise
            self._screen.line()
            self._say(f"interrupted; still at {self._here}")

    def _read(self, prompt: str) -> str | None:
        """None at the end of the input. Piped commands are echoed, so that the output reads as a session."""
        while True:
            try:
                line = input(prompt)
            except EOFError:
                self._screen.line()
                return None
            except KeyboardInterrupt:
                if not self._is_typed:
                    raise
                self._screen.line()
                continue
            if not self._is_typed:
                self._screen.line(literal(line))
            return line

    def _pdb_prompt(self, text: str) -> str:
        said, _, prompt = text.rpartition("\n")
        if said:
            self._screen.block(said, indent=0)
        line = self._read(output.inert(prompt))
        return "" if line is None else f"{line}\n"

    def _say(self, message: str) -> None:
        sys.stdout.flush()
        output.say(message)

    @property
    def _here(self) -> str:
        return "the end" if self._rewinder.place == END else f"step {self._rewinder.place}"

    def _move(self, place: str) -> None:
        self._rewinder.go(place)
        self._arrive()

    def _arrive(self) -> None:
        rewinder, screen, self._selected = self._rewinder, self._screen, 0
        if rewinder.printed:
            screen.block(rewinder.printed, "dim", indent=0)
        for warning in rewinder.warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                self._say(f"warning: {warning}")
        screen.title(index_of(rewinder.place), rewinder.call(), len(self._places.top_level))
        for frame in rewinder.frames()[:1]:
            screen.frame(frame, around=0)
        self._display(self._watched)

    def _display(self, expressions: list[str]) -> None:
        results = self._rewinder.evaluate(expressions, self._selected) if expressions else []
        for expression, result in zip(expressions, results, strict=True):
            value = literal(result["value"]) if result["value"] is not None else piece(f"({result['reason']})", "dim")
            self._screen.fitted(joined(literal(expression, "green"), Text("=", "dim"), value, separator=" "), indent=2)

    def _walk(self, count: str, direction: int, *, nested: bool) -> None:
        if not (count := count or "1").isdecimal() or not 0 < len(count.lstrip("0")) < 10:
            raise UnspoolError(f"{count!r} is not a number of steps; give 1 or more")
        rank, route = self._places.rank, self._places.route(nested=nested)
        here = rank(self._rewinder.place)
        ahead = [each for each in route[::direction] if (rank(each) > here if direction > 0 else rank(each) < here)]
        if ahead:
            self._move(ahead[: int(count)][-1])
        else:
            self._say("this is the end of the run" if direction > 0 else "this is the start of the run")

    def _next(self, count: str) -> None:
        self._walk(count, 1, nested=False)

    def _step(self, count: str) -> None:
        self._walk(count, 1, nested=True)

    def _back(self, count: str) -> None:
        previous = self._places.previous(self._rewinder.place)
        if "." in self._rewinder.place and previous and not count:
            self._move(previous)
        else:
            self._walk(count, -1, nested=False)

    def _go(self, step: str) -> None:
        self._move(self._places.named(step.removeprefix("to").strip().removeprefix("step").strip()))

    def _continue(self, condition: str) -> None:
        if not condition:
            self._move(END)
            return
        found = self._rewinder.run_until(checked(condition))
        self._arrive()
        if not found:
            self._say(f"`{condition}` holds at no later step{self._failure(condition)}")

    def _reverse_continue(self, condition: str) -> None:
        if not condition:
            self._move(next(iter(self._places.top_level), BEFORE))
        elif self._rewinder.back_until(checked(condition)):
            self._arrive()
        else:
            self._say(f"`{condition}` holds at no earlier step{self._failure(condition)}; still at {self._here}")

    def _failure(self, condition: str) -> str:
        reason = self._rewinder.evaluate([condition])[0]["reason"]
        return f" (here: {reason})" if reason else ""

    def _print(self, expression: str) -> None:
        (result,) = self._rewinder.evaluate([checked(expression)], self._selected)
        if result["value"] is None:
            self._say(result["reason"])
        else:
            self._screen.block(result["value"], indent=0)

    def _watch(self, expression: str) -> None:
        if expression and checked(expression) not in self._watched:
            self._watched.append(expression)
        if not self._watched:
            raise UnspoolError("nothing is being watched; give an expression")
        self._display([expression] if expression else self._watched)

    def _unwatch(self, expression: str) -> None:
        if expression and expression not in self._watched:
            raise UnspoolError(f"`{expression}` is not being watched; `watch` lists what is")
        self._watched = [each for each in self._watched if expression and each != expression]

    def _frame(self) -> Frame:
        if not (frames := self._rewinder.frames()):
            raise UnspoolError("none of your functions is running here; see `memory`")
        return frames[self._selected]

    def _where(self) -> None:
        self._frame()
        for number, frame in enumerate(self._rewinder.frames()):
            self._screen.frame(frame, around=0, mark=">" if number == self._selected else "")

    def _select(self, number: int) -> None:
        if 0 <= number < len(self._rewinder.frames()):
            self._selected = number
            self._screen.frame(self._frame(), around=0)
        else:
            self._say(f"this is the {'innermost' if number < 0 else 'outermost'} frame")

    def _up(self) -> None:
        self._select(self._selected + 1)

    def _down(self) -> None:
        self._select(self._selected - 1)

    def _list(self) -> None:
        self._screen.frame(self._frame(), around=len(self._frame().source))

    def _locals(self) -> None:
        if variables := self._frame().variables:
            self._screen.variables(variables, indent=2)
        else:
            self._say("this frame has no variables of its own; see `memory`")

    def _memory(self) -> None:
        if variables := [each for each in self._rewinder.memory() if each.scope != "frame"]:
            self._screen.memory(variables)
        else:
            self._say("no module or framework holds data here; see `locals`")

    def _changes(self) -> None:
        inspection = self._rewinder.inspection()
        if inspection.changed_since is None:
            self._say("no step began before this one")
        self._screen.changes(inspection)

    def _context(self) -> None:
        step, context = self._rewinder.context()
        if context is None:
            self._say("no model has been called yet")
        else:
            self._screen.context(context, step, index_of(self._rewinder.place))

    def _show(self) -> None:
        print_step(self._run_id, steps.detail(self._rewinder.recorded(self._step_here())))

    def _step_here(self) -> str:
        if self._rewinder.place not in self._places.steps:
            raise UnspoolError("no step begins here; use `next` or `back`")
        return self._rewinder.place

    def _fork(self, line: str) -> None:
        sys.stdout.flush()
        grown, warned = self._forker.fork(self._step_here(), line)
        if news := grown.output.removeprefix(self._rewinder.tape.output):
            self._screen.block(news, "dim", indent=0)
        sys.stdout.flush()
        branch.report(grown, warned, as_json=False)

    def _pdb(self) -> None:
        self._frame()
        self._rewinder.enter_pdb(self._selected)

    def _help(self) -> None:
        labels = {
            name: f"{', '.join(filter(None, (name, short)))} {argument}"
            for name, (short, argument, _) in _COMMANDS.items()
        }
        self._screen.fields([(label, piece(_COMMANDS[name][2])) for name, label in labels.items()])

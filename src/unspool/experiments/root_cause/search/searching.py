"""The search: bisect over the steps that can be redone, and try repairs for those that cannot."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from math import ceil, log2

from unspool.analysis.why.measured import Allowance, Cost
from unspool.analysis.why.views import Suspect
from unspool.engine.forks.cut import has_failed
from unspool.experiments.forks.routing import Routing
from unspool.experiments.root_cause.search import redoing
from unspool.experiments.root_cause.search.bisection import Bisection, expected_trials
from unspool.experiments.root_cause.search.redoing import Repair
from unspool.experiments.root_cause.search.trying import Trial, Trier
from unspool.experiments.root_cause.spending import Audience, ExperimentOptions, limit_of, tokens_of
from unspool.model.run import Recording, Step

_SHARES = {True: 0.45, False: 0.05}  # of the prior, for the suspects that are blamed and for the hints
_SCREENING = {True: 3, False: 1}  # trials of a repair before it is given up, by whether the model samples


class Searcher:
    def __init__(self, run: Recording, good: Recording | None, routing: Routing, suspects: Sequence[Suspect]) -> None:
        self.run, self.samples = run, redoing.samples(run)
        is_codeless = "imported" in run.header and not routing.tools
        self.places = [
            step
            for step in run.top_level
            if redoing.is_redone(step, routing) and (step.kind == "model" or not is_codeless)
        ]
        self._numbers = [int(step.number) for step in self.places]
        redone = {step.id for step in self.places}
        self.unseen = [step for step in run.top_level if step.id not in redone and step.kind != "human"]
        rank = {each.step: at for at, each in enumerate(suspects)}
        found = sorted(
            redoing.repairs(run, self.unseen, good), key=lambda each: rank.get(int(each.step.number), len(rank))
        )
        self.repairs = found[: ceil(log2(len(run.top_level) + 1))]
        self.untried_repairs = len(found) - len(self.repairs)
        self._blamed = next((each.step for each in suspects if each.blamed), None)
        self._bisection = Bisection(len(self.places) or 1, samples=self.samples, favoured=self._favoured(suspects))

    def allowance(self, options: ExperimentOptions, live: list[str]) -> Allowance:
        forks, most = self._forks(samples=self.samples), 3 * self._forks(samples=True)
        limit = limit_of(options, forks=most, calls=most * (self.usual_calls + 20))
        share = min(forks, limit.forks) / 2  # a fork redoes half of the run, on average
        calls = sum(self._requests(step) for step in self.places)
        tokens = sum(tokens_of(step) for step in self.run.steps.values() if step.kind == "model")
        expected = Cost(forks=min(forks, limit.forks), calls=ceil(share * calls), tokens=ceil(share * tokens))
        return Allowance(expected=expected, limit=limit, live=live)

    @property
    def usual_calls(self) -> int:
        """Twice the run's own requests, which few forks exceed."""
        return 2 * sum(self._requests(step) for step in self.run.top_level)

    @property
    def blocked(self) -> list[int]:
        return [self._numbers[place] for place in sorted(self._bisection.closed)] if self.places else []

    def search(self, trier: Trier, audience: Audience) -> Trial | None:
        """A good trial from the step at fault."""
        self._trier, self._audience = trier, audience
        first = [each for each in self.repairs if int(each.step.number) == self._blamed]
        others = [each for each in self.repairs if int(each.step.number) != self._blamed]
        return self._by_repair(first) or self._by_redoing() or self._by_repair(others)

    def _forks(self, *, samples: bool) -> int:
        repairs = len(self.repairs) * _SCREENING[samples] + expected_trials(1, samples=samples) * bool(self.repairs)
        return expected_trials(len(self.places), samples=samples) * bool(self.places) + repairs

    def _by_redoing(self) -> Trial | None:
        bisection = self._bisection
        while self.places and (place := bisection.next_place()) is not None:
            for trial in self._try(bisection, place, self.places[place], times=bisection.trials_needed(place)):
                if trial.verdict == "good" and trial.departure and trial.departure > trial.step:
                    bisection.guess(bisect_right(self._numbers, trial.departure) - 1)
        if not self.places or bisection.found is None:
            return None
        step = self.places[bisection.found]
        good = [each for each in self._trier.trials if each.verdict == "good" and not each.repair]
        # A model that says what it said has changed nothing. A tool may have, where no step shows it.
        shown = (each for each in good if each.departure == each.step or step.kind != "model")
        return next((each for each in shown if each.step == int(step.number)), None)

    def _by_repair(self, repairs: list[Repair]) -> Trial | None:
        """It is a search over two places: the step repaired, and the same fork with no repair."""
        for repair in repairs:
            pair, good, left = Bisection(2, samples=self.samples), None, _SCREENING[self.samples]
            while left > 0 and not good:
                trials = self._try(pair, 0, repair.step, repair, times=left)
                good = next((each for each in trials if each.verdict == "good"), None)
                left = 0 if any(each.was_refused for each in trials) else left - len(trials)
            while good and (place := pair.next_place()) is not None:
                self._try(pair, place, repair.step, None if place else repair, times=pair.trials_needed(place))
            if good and pair.found == 0:
                return good
        return None

    def _try(
        self, bisection: Bisection, place: int, step: Step, repair: Repair | None = None, *, times: int
    ) -> list[Trial]:
        trials = self._trier.attempt(step, repair, times=times)
        for number, trial in enumerate(trials, len(self._trier.trials) - len(trials) + 1):
            self._learn(bisection, place, trial, number)
        return trials

    def _learn(self, bisection: Bisection, place: int, trial: Trial, number: int) -> None:
        if trial.verdict == "broken":
            bisection.broke(place, was_refused=trial.was_refused)
        else:
            bisection.observe(place, is_good=trial.verdict == "good")
        if not self.samples and self._answered_otherwise(trial):  # temperature 0 is no promise
            self.samples = True
            for each in (bisection, self._bisection):
                each.assume(samples=True)
        what = f"step {trial.step} repaired from {trial.repair}" if trial.repair else f"redone from step {trial.step}"
        cause = f" ({trial.said})" * (trial.verdict == "broken")
        self._audience.progress(f"trial {number}: {what}: {trial.verdict}{cause}")

    def _answered_otherwise(self, trial: Trial) -> bool:
        steps = self.run.top_level[trial.departure - 1 : trial.departure] if trial.departure else []
        return any(step.kind == "model" and not has_failed(step) for step in steps)

    def _favoured(self, suspects: Sequence[Suspect]) -> dict[int, float]:
        places = {number: place for place, number in enumerate(self._numbers)}
        favoured: dict[int, float] = {}
        for is_blamed, share in _SHARES.items():
            steps = [each.step for each in suspects if each.blamed == is_blamed and each.step in places]
            weights = [0.25**rank for rank in range(len(steps))]
            favoured |= {places[step]: share * each / sum(weights) for step, each in zip(steps, weights, strict=True)}
        return favoured

    @staticmethod
    def _requests(step: Step) -> int:
        return sum(each.kind in ("model", "http") for each in step.family())

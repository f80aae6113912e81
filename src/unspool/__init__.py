"""Record, exact replay and time-travel debugging for AI agents.

The names in `__all__` are the public API; every submodule is private. Each name is imported on
first use, so `import unspool` costs an agent next to nothing. PYTEST_DONT_REWRITE
"""

TYPE_CHECKING = False  # type checkers take this as true, and `typing` stays unloaded

if TYPE_CHECKING:
    from unspool.analysis.diff.views import Change, Diff, Span, StepDiff
    from unspool.analysis.expectations.checks import Failure
    from unspool.analysis.incidents import Incident
    from unspool.analysis.inspection import Frame, Inspection, MemoryChange, Variable, Watch, WatchedValue
    from unspool.analysis.lineage.views import Ingredient, Lineage
    from unspool.analysis.views import (
        Annotation,
        Branch,
        Decision,
        Escape,
        Run,
        RunInfo,
        Step,
        StepDetail,
        Verification,
    )
    from unspool.analysis.why.measured import Dependence, Search
    from unspool.analysis.why.views import Evidence, Opinion, Sighting, Suspect, Why
    from unspool.api import branches, decisions, diff, lineage, load, load_step, runs, tag
    from unspool.capture.context.public import annotate, flag, step
    from unspool.capture.tools.decorator import tool
    from unspool.exchange.audit.api import Audited, audit
    from unspool.exchange.exports.api import Exported, export
    from unspool.exchange.importing import Imported, Refusal, import_runs
    from unspool.experiments.audit.verifying import verify
    from unspool.experiments.canary.api import canary
    from unspool.experiments.canary.views import Canary
    from unspool.experiments.cases.promoting import promote
    from unspool.experiments.cases.results import CaseResult, CaseResults, PersonalData, Promoted
    from unspool.experiments.cases.running import test
    from unspool.experiments.cohorts.causes import Divergence
    from unspool.experiments.cohorts.variants import Variant
    from unspool.experiments.forks.api import fork, fork_samples, resume
    from unspool.experiments.incidents.closing import Closing, close_incident
    from unspool.experiments.incidents.reports import incident, incidents
    from unspool.experiments.metrics.api import metrics
    from unspool.experiments.metrics.views import Metrics
    from unspool.experiments.record import Recorded, record
    from unspool.experiments.replay import replay
    from unspool.experiments.retention.deleting import delete
    from unspool.experiments.retention.erasing import erase
    from unspool.experiments.retention.holding import hold, holds, release_hold
    from unspool.experiments.retention.pruning import prune
    from unspool.experiments.retention.views import DueRun, Erased, Pruned
    from unspool.experiments.rewind.api import inspect, watch
    from unspool.experiments.root_cause.api import why
    from unspool.model.errors import RunDamagedError, RunFileError, RunLockedError, RunNotFoundError, UnspoolError
    from unspool.model.forked import Ending, Forked, Samples, Work
    from unspool.model.verdict import Difference, Verdict
    from unspool.service.asgi import Middleware
    from unspool.service.entries import agent, recording
    from unspool.service.running import CurrentRun, current_run
    from unspool.service.status import RecorderStatus, flush, recorder_status
    from unspool.store.holds import Hold

__all__ = [
    "Annotation",
    "Audited",
    "Branch",
    "Canary",
    "CaseResult",
    "CaseResults",
    "Change",
    "Closing",
    "CurrentRun",
    "Decision",
    "Dependence",
    "Diff",
    "Difference",
    "Divergence",
    "DueRun",
    "Ending",
    "Erased",
    "Escape",
    "Evidence",
    "Exported",
    "Failure",
    "Forked",
    "Frame",
    "Hold",
    "Imported",
    "Incident",
    "Ingredient",
    "Inspection",
    "Lineage",
    "MemoryChange",
    "Metrics",
    "Middleware",
    "Opinion",
    "PersonalData",
    "Promoted",
    "Pruned",
    "Recorded",
    "RecorderStatus",
    "Refusal",
    "Run",
    "RunDamagedError",
    "RunFileError",
    "RunInfo",
    "RunLockedError",
    "RunNotFoundError",
    "Samples",
    "Search",
    "Sighting",
    "Span",
    "Step",
    "StepDetail",
    "StepDiff",
    "Suspect",
    "UnspoolError",
    "Variable",
    "Variant",
    "Verdict",
    "Verification",
    "Watch",
    "WatchedValue",
    "Why",
    "Work",
    "agent",
    "annotate",
    "audit",
    "branches",
    "canary",
    "close_incident",
    "current_run",
    "decisions",
    "delete",
    "diff",
    "erase",
    "export",
    "flag",
    "flush",
    "fork",
    "fork_samples",
    "hold",
    "holds",
    "import_runs",
    "incident",
    "incidents",
    "inspect",
    "lineage",
    "load",
    "load_step",
    "metrics",
    "promote",
    "prune",
    "record",
    "recorder_status",
    "recording",
    "release_hold",
    "replay",
    "resume",
    "runs",
    "step",
    "tag",
    "test",
    "tool",
    "verify",
    "watch",
    "why",
]

_HOMES = {
    "analysis.diff.views": ("Change", "Diff", "Span", "StepDiff"),
    "analysis.expectations.checks": ("Failure",),
    "analysis.incidents": ("Incident",),
    "analysis.inspection": ("Frame", "Inspection", "MemoryChange", "Variable", "Watch", "WatchedValue"),
    "analysis.lineage.views": ("Ingredient", "Lineage"),
    "analysis.views": (
        "Annotation",
        "Branch",
        "Decision",
        "Escape",
        "Run",
        "RunInfo",
        "Step",
        "StepDetail",
        "Verification",
    ),
    "analysis.why.measured": ("Dependence", "Search"),
    "analysis.why.views": ("Evidence", "Opinion", "Sighting", "Suspect", "Why"),
    "api": ("branches", "decisions", "diff", "lineage", "load", "load_step", "runs", "tag"),
    "experiments.audit.verifying": ("verify",),
    "exchange.audit.api": ("Audited", "audit"),
    "experiments.retention.erasing": ("erase",),
    "experiments.retention.holding": ("hold", "holds", "release_hold"),
    "experiments.retention.pruning": ("prune",),
    "experiments.retention.views": ("DueRun", "Erased", "Pruned"),
    "store.holds": ("Hold",),
    "experiments.retention.deleting": ("delete",),
    "capture.context.public": ("annotate", "flag", "step"),
    "capture.tools.decorator": ("tool",),
    "exchange.exports.api": ("Exported", "export"),
    "exchange.importing": ("Imported", "Refusal", "import_runs"),
    "experiments.cases.promoting": ("promote",),
    "experiments.cases.results": ("CaseResult", "CaseResults", "PersonalData", "Promoted"),
    "experiments.cases.running": ("test",),
    "experiments.canary.api": ("canary",),
    "experiments.canary.views": ("Canary",),
    "experiments.cohorts.causes": ("Divergence",),
    "experiments.cohorts.variants": ("Variant",),
    "experiments.forks.api": ("fork", "fork_samples", "resume"),
    "experiments.incidents.closing": ("Closing", "close_incident"),
    "experiments.incidents.reports": ("incident", "incidents"),
    "experiments.metrics.api": ("metrics",),
    "experiments.metrics.views": ("Metrics",),
    "experiments.record": ("Recorded", "record"),
    "experiments.replay": ("replay",),
    "experiments.rewind.api": ("inspect", "watch"),
    "experiments.root_cause.api": ("why",),
    "model.errors": ("RunDamagedError", "RunFileError", "RunLockedError", "RunNotFoundError", "UnspoolError"),
    "model.forked": ("Ending", "Forked", "Samples", "Work"),
    "model.verdict": ("Difference", "Verdict"),
    "service.asgi": ("Middleware",),
    "service.entries": ("agent", "recording"),
    "service.running": ("CurrentRun", "current_run"),
    "service.status": ("RecorderStatus", "flush", "recorder_status"),
}

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any misspelt name

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                value = globals()[name] = getattr(__import__(f"{__name__}.{home}", fromlist=[name]), name)
                return value
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)

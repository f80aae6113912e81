import re

import pytest

from support.ageing import DAY, RULES
from unspool.experiments.retention.rules import Facts, Rules, Tier, raised_by_needs
from unspool.model.errors import UnspoolError

TABLE = RULES | {
    "failed": {"full": "90d"},
    "flagged": {"full": "60d", "redacted": "forever"},
    "tags": {"scratch": {"redacted": "1d"}, "plan=gold": {"full": "2y"}},
}


@pytest.mark.parametrize(
    ("days", "marks", "tags", "tier", "rule"),
    [
        (29.9, (), {}, Tier.FULL, "default"),
        (30, (), {}, Tier.REDACTED, "default"),
        (365, (), {}, Tier.REDACTED, "default"),
        (366, ("escalated",), {}, Tier.GONE, "default"),
        (89, ("failed", "flagged"), {}, Tier.FULL, "failed"),
        (366, ("failed",), {}, Tier.GONE, "failed"),
        (9999, ("failed", "flagged"), {}, Tier.REDACTED, "flagged"),
        (1, (), {"scratch": "x"}, Tier.GONE, "tag scratch"),
        (2, ("failed",), {"scratch": ""}, Tier.FULL, "failed"),
        (700, (), {"plan": "gold"}, Tier.FULL, "tag plan"),
        (700, (), {"plan": "free"}, Tier.GONE, "default"),
    ],
)
def test_the_longest_rule_that_fits_wins(days, marks, tags, tier, rule):
    found, by = Rules.from_table(TABLE).judge(Facts(age=days * DAY, marks=marks, tags=tags))
    assert (found, by.name) == (tier, rule)


@pytest.mark.parametrize(
    ("table", "words"),
    [
        ({"full": "30d"}, "lacks `redacted`"),
        (RULES | {"full": "6m"}, "is not an age"),
        (RULES | {"full": "-1d"}, "is not an age"),
        (RULES | {"full": 30}, "text in quotes"),
        (RULES | {"full": "forever"}, "shorter than `full`"),
        (RULES | {"faild": {}}, "did you mean 'failed'"),
        (RULES | {"failed": "90d"}, "make it a table"),
        (RULES | {"tags": {"vip": "90d"}}, "is not a table"),
        (RULES | {"tags": {"=x": {}}}, "is not a tag"),
        (RULES | {"tags": {"plan = gold": {}}}, "with no spaces"),
    ],
)
def test_a_slip_is_refused(table, words):
    with pytest.raises(UnspoolError, match=re.escape(words)):
        Rules.from_table(table)


def test_needs_are_followed_to_their_end_and_round_a_circle():
    tiers = {"a": Tier.FULL, "b": Tier.GONE, "c": Tier.REDACTED, "d": Tier.REDACTED, "e": Tier.GONE, "f": Tier.GONE}
    needs = {"a": ["b", "absent"], "b": ["c", "a"], "d": ["e", "b"], "f": ["a"]}
    assert raised_by_needs(tiers, needs) == {"b": (Tier.FULL, "a"), "c": (Tier.FULL, "b"), "e": (Tier.REDACTED, "d")}

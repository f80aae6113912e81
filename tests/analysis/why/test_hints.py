import pytest

import unspool
from builders import chat_answer, recording
from support.stories import ORDERS, lookups

CANCEL = ("cancel_order", {"order_id": ORDERS[0]}, {"state": "cancelled"})


def hints(found):
    assert found.step is None
    return [each.step for each in found.suspects if each.finding == "decision"]


def test_a_change_made_without_looking_comes_before_one_made_after_a_read(ask):
    assert hints(ask([lookups()[0], CANCEL, ("cancel_order", {"order_id": ORDERS[1]}, CANCEL[2])])) == [5, 3]


def test_handing_on_and_giving_up_are_hints(ask):
    assert hints(ask([("handoff", {"to": "billing"}, "ok")], "I cannot do that.")) == [1, 3]


def test_there_are_none_where_a_step_is_blamed(ask):
    found = ask([*lookups('{"order_id": "A-30'), CANCEL])
    assert (found.step, [each for each in found.suspects if each.finding == "decision"]) == (6, [])


@pytest.mark.parametrize(("reply", "steps"), [("That's not what I meant.", [1]), ("Thanks, go on.", [])])
def test_an_answer_that_is_disputed_is_a_hint(reply, steps, tmp_path):
    with recording(tmp_path) as run:
        run.model(chat_answer("It goes by sea."))
        run.model(chat_answer("Fine."), reply)
    assert hints(unspool.why(run.id, store=tmp_path)) == steps

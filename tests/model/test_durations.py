from unspool.model.durations import seconds_in


def test_each_unit():
    written = ["90s", "15min", "1.5 h", "30d", "6w", "4y"]
    assert list(map(seconds_in, written)) == [90, 900, 5400, 30 * 86400, 42 * 86400, 1461 * 86400]


def test_what_could_be_misread_is_no_length_of_time():
    assert {seconds_in(text) for text in ("6m", "6", "d", "-1d", "1e3s", "1d 2h", "")} == {None}

from unspool.model.ids import RUN_ID, id_from, millisecond_of


def test_ids_sort_by_their_time_and_give_it_back():
    times = [0, 31, 32, 1_780_000_000_000, 1_780_000_000_001]
    ids = [id_from(time, bytes([255 - at]) * 4) for at, time in enumerate(times)]
    assert (sorted(ids), list(map(millisecond_of, ids))) == (ids, times)
    assert all(map(RUN_ID.fullmatch, ids))


def test_a_time_that_no_id_can_say_counts_as_the_nearest():
    assert (id_from(-1, bytes(4)), id_from(10**20, b"\xff" * 4)) == ("0" * 14, "z" * 14)

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from unspool.archives.grants import Right, digest_of, new_grant
from unspool.archives.tokens import remove_spent


def test_a_token_is_removed_a_month_after_it_has_ended(backend):
    lately, long_ago = (datetime.now(UTC) - timedelta(days=days) for days in (29, 31))
    endings, digests = [{}, {"expires": lately}, {"revoked": lately}, {"expires": long_ago}, {"revoked": long_ago}], []
    for ending in endings:
        grant, token = new_grant("somebody", [Right(project="default", role="viewer")], timedelta(hours=1))
        digests.append(digest_of(token))
        backend.add_grant(replace(grant, **ending), digests[-1])
    remove_spent(backend)
    assert [bool(backend.grant_of(digest)) for digest in digests] == [True, True, True, False, False]

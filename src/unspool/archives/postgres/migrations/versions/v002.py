"""The inbox, in which spans wait for the rest of their trace. `closing` is empty while the trace is open."""

from alembic import op

revision = "v002"
down_revision = "v001"

_TABLE = """
CREATE TABLE inbox (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project text COLLATE "C" NOT NULL,
    trace text COLLATE "C" NOT NULL,
    closing text COLLATE "C" NOT NULL,
    has_root smallint NOT NULL,
    size bigint NOT NULL,
    arrived double precision NOT NULL,
    lent_until double precision NOT NULL,
    data bytea NOT NULL
)
"""


def upgrade() -> None:
    op.execute(_TABLE)
    op.execute("CREATE INDEX inbox_by_batch ON inbox (closing, project, trace)")

"""The first schema. Text that comes from users is kept as JSON in `text`, since `jsonb` cannot hold a NUL."""

from alembic import op

revision = "v001"
down_revision = None

_SCHEMA = """
CREATE TABLE runs (
    project text COLLATE "C",
    id text COLLATE "C",
    scope text NOT NULL,
    digest text NOT NULL,
    original_digests text[] NOT NULL,
    file integer NOT NULL,
    notes integer NOT NULL,
    size bigint NOT NULL,
    created timestamptz NOT NULL,
    is_encrypted boolean NOT NULL,
    parents text[] COLLATE "C" NOT NULL,
    copied_by text COLLATE "C" NOT NULL DEFAULT '',
    copying_until timestamptz,
    judged_as_of timestamptz NOT NULL,
    kept text,
    problem text,
    PRIMARY KEY (project, id)
);
CREATE INDEX runs_by_parent ON runs USING gin (parents) WITH (fastupdate = off) WHERE parents <> '{}';
CREATE INDEX runs_to_copy ON runs (copied_by, id DESC);
CREATE INDEX runs_to_judge ON runs (project, judged_as_of, id);
CREATE INDEX runs_that_stay ON runs (project, id) WHERE kept IS NOT NULL OR problem IS NOT NULL;
CREATE INDEX runs_encrypted ON runs (project, id) WHERE is_encrypted;

CREATE TABLE lines (
    project text COLLATE "C",
    id text COLLATE "C",
    is_copy boolean,
    scope text NOT NULL,
    created timestamptz,
    line text NOT NULL,
    uses text NOT NULL,
    terms bigint[] NOT NULL,
    PRIMARY KEY (project, id, is_copy),
    FOREIGN KEY (project, id) REFERENCES runs ON DELETE CASCADE
);
ALTER TABLE lines ALTER terms SET STORAGE EXTERNAL, ALTER terms SET STATISTICS 0;
CREATE INDEX lines_by_term ON lines USING gin (terms) WITH (gin_pending_list_limit = 512);

CREATE TABLE models (project text COLLATE "C", hash bigint, name text NOT NULL, PRIMARY KEY (project, hash));

CREATE TABLE unsettled (
    project text COLLATE "C",
    id text COLLATE "C",
    is_removed boolean NOT NULL,
    PRIMARY KEY (project, id)
);

CREATE TABLE access (
    project text COLLATE "C",
    number bigint,
    action text NOT NULL,
    hash text NOT NULL,
    line text NOT NULL,
    PRIMARY KEY (project, number)
);
CREATE INDEX access_erasures ON access (project, number) WHERE action = 'erase';

CREATE TABLE results (
    number bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    project text COLLATE "C" NOT NULL,
    kind text NOT NULL,
    runs text[] NOT NULL,
    result text NOT NULL
);
CREATE INDEX results_by_kind ON results (project, kind, number);
CREATE INDEX results_by_run ON results USING gin (runs);

CREATE TABLE tokens (
    number bigint GENERATED ALWAYS AS IDENTITY,
    digest text PRIMARY KEY,
    id text NOT NULL,
    granted text NOT NULL
);
CREATE INDEX tokens_by_id ON tokens (id);

CREATE TABLE chores (name text PRIMARY KEY, done timestamptz NOT NULL);

CREATE TABLE facts (name text PRIMARY KEY, value text NOT NULL)
"""


def upgrade() -> None:
    for statement in _SCHEMA.split(";"):
        op.execute(statement)

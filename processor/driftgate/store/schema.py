"""The tables, as of revision `HEAD`. docs/formats.md describes them. Times are nanoseconds."""

from sqlalchemy import (
    BigInteger,
    Column,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

HEAD = "0002"
VERSION_TABLE = "driftgate_version"

# Only a key of type INTEGER is SQLite's row id. It has 64 bits there.
_Key = BigInteger().with_variant(Integer, "sqlite")
_ROOT, _CHILD = text("parent = 0"), text("parent != 0")

metadata = MetaData()

journal = Table(
    "journal",
    metadata,
    Column("id", _Key, primary_key=True),
    Column("received", BigInteger, nullable=False),
    Column("samples", LargeBinary, nullable=False),
    Column("calls", LargeBinary, nullable=False),
    Column("absorbed", LargeBinary, nullable=False),
    Column("samples_layout", Integer, nullable=False, server_default="1"),
    Column("calls_layout", Integer, nullable=False, server_default="1"),
    Column("sampled", LargeBinary),
)

receipts = Table(
    "receipts",
    metadata,
    Column("digest", _Key, primary_key=True, autoincrement=False),
    Column("expires", BigInteger, nullable=False),
    Column("partial", LargeBinary),
)

fingerprints = Table(
    "fingerprints",
    metadata,
    Column("id", _Key, primary_key=True),
    Column("received", BigInteger, nullable=False),
    Column("spans", BigInteger, nullable=False),
    Column("packed", LargeBinary, nullable=False),
)

streams = Table(
    "streams",
    metadata,
    Column("id", _Key, primary_key=True, autoincrement=False),
    Column("project", Text, nullable=False, index=True),
    Column("environment", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("used", BigInteger, nullable=False),
)

labels = Table(
    "labels",
    metadata,
    Column("id", _Key, primary_key=True, autoincrement=False),
    Column("stream", BigInteger, nullable=False, index=True),
    Column("used", BigInteger, nullable=False),
    Column("detail", Text, nullable=False),
)

buckets = Table(
    "buckets",
    metadata,
    Column("id", _Key, primary_key=True),
    Column("parent", BigInteger, nullable=False),
    Column("stream", BigInteger, nullable=False),
    Column("due", BigInteger),
    Column("level", Integer, nullable=False),
    Column("period_start", BigInteger, nullable=False),
    Column("period_end", BigInteger, nullable=False),
    Column("first_span", BigInteger, nullable=False),
    Column("last_span", BigInteger, nullable=False),
    Column("spans", BigInteger, nullable=False),
    Column("first_work", BigInteger, nullable=False),
    Column("last_work", BigInteger, nullable=False),
    Index("ix_buckets_family", "parent", "stream"),
    Index("ix_roots_due", "level", "due", "stream", sqlite_where=_ROOT, postgresql_where=_ROOT),
    Index("ix_children_due", "due", sqlite_where=_CHILD, postgresql_where=_CHILD),
)

# Apart from `buckets`, because SQLite rewrites a whole row to change one of its columns.
sketches = Table(
    "sketches",
    metadata,
    Column("bucket", _Key, primary_key=True, autoincrement=False),
    Column("cells", LargeBinary, nullable=False),
    Column("centroids", LargeBinary, nullable=False),
    Column("cells_layout", Integer, nullable=False, server_default="1"),
)

stretches = Table(
    "stretches",
    metadata,
    Column("id", _Key, primary_key=True, autoincrement=False),
    Column("scope", BigInteger, nullable=False),
    Column("stream", BigInteger, nullable=False),
    Column("hour", BigInteger, nullable=False, index=True),
    Column("threshold", BigInteger, nullable=False),
    Column("spans", BigInteger, nullable=False),
    Column("due", BigInteger, index=True),
    Index("ix_stretches_scope", "scope", "hour"),
)

sampled_spans = Table(
    "sampled_spans",
    metadata,
    Column("id", _Key, primary_key=True),
    Column("stretch", BigInteger, nullable=False, index=True),
    Column("spans", BigInteger, nullable=False),
    Column("packed", LargeBinary, nullable=False),
)

case_hours = Table(
    "case_hours",
    metadata,
    Column("stream", BigInteger, primary_key=True),
    Column("hour", BigInteger, primary_key=True, index=True),
)

marks = Table(
    "marks",
    metadata,
    Column("project", Text, primary_key=True),
    Column("environment", Text, primary_key=True),
    Column("instant", BigInteger, primary_key=True, index=True),
)

rejections = Table(
    "rejections",
    metadata,
    # A hash of the four names and the minute. The names may be too long for a PostgreSQL index.
    Column("id", _Key, primary_key=True, autoincrement=False),
    Column("project", Text, nullable=False, index=True),
    Column("environment", Text, nullable=False),
    Column("version", Text),
    Column("reason", Text, nullable=False),
    Column("spans", BigInteger, nullable=False),
    Column("first_at", BigInteger, nullable=False),
    Column("last_at", BigInteger, nullable=False),
)

rollouts = Table(
    "rollouts",
    metadata,
    # The three names themselves may be too long for a PostgreSQL index.
    Column("stream", _Key, primary_key=True, autoincrement=False),
    Column("revision", Text, nullable=False),
    Column("first_at", BigInteger, nullable=False),
)

baselines = Table(
    "baselines",
    metadata,
    Column("id", _Key, primary_key=True),
    Column("project", Text, nullable=False),
    Column("environment", Text, nullable=False),
    Column("revision", Integer, nullable=False),
    Column("action", Text, nullable=False),
    Column("recorded_at", BigInteger, nullable=False),
    Column("public_url", Text),
    Column("note", Text),
    Column("actor", Text),
    Column("summary", Text, nullable=False),
    Column("document", Text),
    UniqueConstraint("project", "environment", "revision", name="uq_baselines_revision"),
)

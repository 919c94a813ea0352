"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _key(name: str, *, serial: bool) -> sa.Column[int]:
    kind = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    return sa.Column(name, kind, primary_key=True, autoincrement=serial)


def _required(kind: Any, *names: str, key: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False, primary_key=key) for name in names]


def upgrade() -> None:
    number, text, blob = sa.BigInteger, sa.Text, sa.LargeBinary
    op.create_table(
        "journal",
        _key("id", serial=True),
        *_required(number, "received"),
        *_required(blob, "samples", "calls", "absorbed"),
    )
    op.create_table(
        "receipts",
        _key("digest", serial=False),
        *_required(number, "expires"),
        sa.Column("partial", blob),
    )
    op.create_table(
        "fingerprints",
        _key("id", serial=True),
        *_required(number, "received", "spans"),
        *_required(blob, "packed"),
    )
    op.create_table(
        "streams",
        _key("id", serial=False),
        *_required(text, "project", "environment", "version"),
        *_required(number, "used"),
    )
    op.create_index("ix_streams_project", "streams", ["project"])
    op.create_table(
        "labels",
        _key("id", serial=False),
        *_required(number, "stream", "used"),
        *_required(text, "detail"),
    )
    op.create_index("ix_labels_stream", "labels", ["stream"])
    op.create_table(
        "buckets",
        _key("id", serial=True),
        *_required(number, "parent", "stream"),
        sa.Column("due", number),
        *_required(sa.Integer, "level"),
        *_required(number, "period_start", "period_end", "first_span", "last_span", "spans"),
        *_required(number, "first_work", "last_work"),
    )
    for name, columns, where in (
        ("ix_roots_due", ["level", "due", "stream"], sa.text("parent = 0")),
        ("ix_children_due", ["due"], sa.text("parent != 0")),
    ):
        op.create_index(name, "buckets", columns, sqlite_where=where, postgresql_where=where)
    op.create_index("ix_buckets_family", "buckets", ["parent", "stream"])
    op.create_table(
        "sketches", _key("bucket", serial=False), *_required(blob, "cells", "centroids")
    )
    op.create_table(
        "marks",
        *_required(text, "project", "environment", key=True),
        *_required(number, "instant", key=True),
    )
    op.create_index("ix_marks_instant", "marks", ["instant"])
    op.create_table(
        "rejections",
        *_required(text, "project", "environment", "reason", key=True),
        *_required(number, "spans", "last_at"),
    )
    op.create_table(
        "rollouts",
        _key("stream", serial=False),
        *_required(text, "revision"),
        *_required(number, "first_at"),
    )
    op.create_table(
        "baselines",
        _key("id", serial=True),
        *_required(text, "project", "environment"),
        *_required(sa.Integer, "revision"),
        *_required(text, "action"),
        *_required(number, "recorded_at"),
        *(sa.Column(name, text) for name in ("public_url", "note", "actor")),
        *_required(text, "summary"),
        sa.Column("document", text),
        sa.UniqueConstraint("project", "environment", "revision", name="uq_baselines_revision"),
    )
    if op.get_bind().dialect.name == "postgresql":
        _tune_postgresql()


def _tune_postgresql() -> None:
    # Hashes and floats hardly compress, and trying costs more than the rest of the insert.
    blobs = {
        "journal": ("samples", "calls", "absorbed"),
        "receipts": ("partial",),
        "fingerprints": ("packed",),
        "sketches": ("cells", "centroids"),
    }
    for table, columns in blobs.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ALTER {column} SET STORAGE EXTERNAL")
    # These rows live for seconds or minutes, so vacuum must keep pace with ingest.
    for table in (*blobs, "buckets"):
        op.execute(
            f"ALTER TABLE {table} SET (autovacuum_vacuum_scale_factor = 0.02, "
            "autovacuum_vacuum_cost_delay = 0)"
        )
    # Giving back a table's empty end takes a lock that every export would wait for.
    for table in ("journal", "receipts"):
        op.execute(f"ALTER TABLE {table} SET (vacuum_truncate = off, toast.vacuum_truncate = off)")

"""Records blobs' layouts, names labels' patterns, dates rejections, and adds the trace sample."""

import msgspec
import sqlalchemy as sa
from alembic import op

from driftgate.measure.quotas import shortened

revision = "0002"
down_revision = "0001"

# The patterns that matched calls, by their position in the first release's list.
_PATTERN_NAMES = {
    "0": "livekit-llm",
    "1": "livekit-realtime",
    "2": "livekit-tts",
    "3": "livekit-stt",
    "6": "pipecat-anthropic",
    "7": "pipecat-llm",
    "8": "vercel-llm",
    "9": "openinference-json-model",
    "10": "openinference-llm",
    "13": "genai-llm",
    "14": "genai-stt",
    "15": "genai-tts",
    "19": "genai-early-llm",
}


def upgrade() -> None:
    # Both databases add a column with a constant default without touching the rows.
    for table, blob in (("journal", "samples"), ("journal", "calls"), ("sketches", "cells")):
        layout = sa.Column(f"{blob}_layout", sa.Integer, nullable=False, server_default="1")
        op.add_column(table, layout)
    _name_reporters()
    _date_rejections()
    _add_trace_sample()


def _add_trace_sample() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.add_column("journal", sa.Column("sampled", sa.LargeBinary))
    op.create_table(
        "stretches",
        sa.Column("id", key, primary_key=True, autoincrement=False),
        sa.Column("scope", sa.BigInteger, nullable=False),
        sa.Column("stream", sa.BigInteger, nullable=False),
        sa.Column("hour", sa.BigInteger, nullable=False, index=True),
        sa.Column("threshold", sa.BigInteger, nullable=False),
        sa.Column("spans", sa.BigInteger, nullable=False),
        sa.Column("due", sa.BigInteger, index=True),
        sa.Index("ix_stretches_scope", "scope", "hour"),
    )
    op.create_table(
        "sampled_spans",
        sa.Column("id", key, primary_key=True),
        sa.Column("stretch", sa.BigInteger, nullable=False, index=True),
        sa.Column("spans", sa.BigInteger, nullable=False),
        sa.Column("packed", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "case_hours",
        sa.Column("stream", sa.BigInteger, primary_key=True),
        sa.Column("hour", sa.BigInteger, primary_key=True, index=True),
    )


def _date_rejections() -> None:
    """Rebuilds the table under a new key. An old count has no version, and keeps its last time."""
    old = op.get_bind().execute(sa.text("SELECT * FROM rejections")).mappings().all()
    op.drop_table("rejections")
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    table = op.create_table(
        "rejections",
        sa.Column("id", key, primary_key=True, autoincrement=False),
        sa.Column("project", sa.Text, nullable=False, index=True),
        sa.Column("environment", sa.Text, nullable=False),
        sa.Column("version", sa.Text),
        sa.Column("reason", sa.Text, nullable=False),
        sa.Column("spans", sa.BigInteger, nullable=False),
        sa.Column("first_at", sa.BigInteger, nullable=False),
        sa.Column("last_at", sa.BigInteger, nullable=False),
    )
    rows = [{**row, "id": number, "first_at": row["last_at"]} for number, row in enumerate(old)]
    op.bulk_insert(table, rows)


def _name_reporters() -> None:
    """Makes one instrumentation one reporter, before and after the upgrade.

    Otherwise a waiting call could be taken for a copy of a new one, and each instrumentation would
    count twice against the limit. Labels keep their ids, because rows and cells refer to them.
    """
    connection, renamed = op.get_bind(), []
    of_calls = sa.text("SELECT id, detail FROM labels WHERE detail LIKE '%reporter%'")
    for label, text in connection.execute(of_calls).all():
        detail = msgspec.json.decode(text)
        scope, _, position = detail.get("reporter", "").rpartition(" ")
        if position in _PATTERN_NAMES:
            detail["reporter"] = shortened(f"{scope} {_PATTERN_NAMES[position]}")
            renamed.append({"id": label, "detail": msgspec.json.encode(detail).decode()})
    if renamed:
        connection.execute(sa.text("UPDATE labels SET detail = :detail WHERE id = :id"), renamed)

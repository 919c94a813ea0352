"""What only PostgreSQL has: URLs, schemas, encodings, and other programs in the same database."""

import json
import traceback
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
from sqlalchemy import select

from driftgate.clock import HOUR, SECOND
from driftgate.errors import DriftgateError
from driftgate.store.database import Database
from driftgate.store.schema import journal
from tests.cli.conftest import cli  # noqa: F401
from tests.support.ingest import Ingest
from tests.support.postgres import PASSWORD, needs_postgres
from tests.support.processes import free_addresses
from tests.support.reading import span_count
from tests.support.spans import request, span

pytestmark = needs_postgres

OWN_SCHEMA = "?options=-csearch_path%3Ddriftgate"


@pytest.fixture
def backend():
    return "postgresql"


@pytest.fixture
def empty(postgres):
    with postgres.database() as url:
        yield url


def run(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def test_every_command_works_and_none_shows_the_password(cli, empty, clock, monkeypatch):  # noqa: F811
    monkeypatch.setattr("driftgate.cli.flags.Clock", lambda: clock)
    printed = []

    def command(*arguments, code=0):
        outcome = cli(*arguments, "--store", empty)
        assert outcome.code == code, outcome
        printed.append(outcome.out + outcome.err)
        return outcome

    def release(version, ms, ago=(0,) * 4):
        clock.advance(2 * SECOND)
        spans = [span(clock.now() - age, ms) for age in ago for _ in range(50)]
        Path("traces.pb").write_bytes(request(spans, version=version))
        command("ingest", "traces.pb")
        clock.advance(2 * SECOND)

    shop = ("-p", "shop")
    assert "holds no driftgate store" in command("projects", code=5).err
    release("1", 100, ago=[hours * HOUR for hours in range(48)])
    command("ingest", "traces.pb")
    assert command("show", *shop, "--format", "json").json["totals"]["spans"] == 48 * 50
    assert "shop" in command("projects").out
    command("calibrate", *shop)
    command("check", *shop, code=4)
    command("snapshot", *shop)
    command("snapshot", *shop, "-o", "base.json")
    release("2", 100)
    command("check", *shop)
    release("3", 150)
    command("check", "-b", "base.json", "--format", "junit", code=1)
    for action in ("show", "export", "delete"):
        command("baseline", action, *shop)
    command("baseline", "restore", *shop, "--revision", 1)
    command("baseline", "import", "base.json")
    assert "shop" in command("baseline", "list").out
    assert len(command("baseline", "history", *shop, "--format", "json").json) == 4

    baseline = Path("base.json").read_text()
    assert json.loads(baseline)["source"]["url"] == empty.replace(f"driftgate:{PASSWORD}@", "")
    stored = str(run(empty, "SELECT * FROM baselines"))
    assert PASSWORD not in "".join([baseline, stored, *printed])


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://driftgate:hunter2@{up}/postgres",
        "postgresql://driftgate:hunter2@{down}/postgres",
        "postgresql://{up}/postgres?user=driftgate&password=hunter2",
        "postgresql://{up}/postgres?password=a&hunter2",
        "postgresql://driftgate:a@hunter2@{up}/postgres",
        "postgresql://driftgate:1/hunter2@{up}/postgres",
        "postgresql://driftgate:a?hunter2@{up}/postgres",
        "postgresql://driftgate:a#hunter2@{up}/postgres",
        "postgresql://driftgate:%zzhunter2@{up}/postgres",
        "postgresql://driftgate:hunter2\udcff@{up}/postgres",
        "postgresql://driftgate:hunter2/postgres",
        "postgresql://driftgate:hunter2@{up}/postgres?sslmode=sometimes",
        "postgresql://driftgate:hunter2@{up}/postgres?connect_timeout=soon",
        "postgresql:/driftgate:hunter2@{up}/postgres",
        " postgresql://driftgate:hunter2@{up}/postgres",
        "postgresql+asyncpg://driftgate:hunter2@{up}/postgres",
        "user=driftgate password=hunter2",
        "postgresql://{up}/postgres&password=hunter2",
        "postgresql://{up}/postgres;user=driftgate;password=hunter2",
        "driftgate:hunter2@{up}/postgres",
        "Server={up};User Id=driftgate;Password=hunter2",
    ],
)
def test_no_error_repeats_a_password(postgres, form, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target = form.format(up=postgres.address, down=free_addresses(1)[0])
    with pytest.raises(DriftgateError) as refusal:
        Database(target, create=True)
    assert "hunter2" not in "".join(traceback.format_exception(refusal.value))


def test_each_spelling_of_a_database_is_one_source(store, database, postgres, monkeypatch):
    port, name = postgres.address.rpartition(":")[2], store.rpartition("/")[2]
    spellings = [
        store.replace("postgresql:", "postgres:").replace("127.0.0.1", "LOCALHOST"),
        postgres.url(name, "admin"),
        f"postgresql:///{name}?host=127.0.0.1&port={port}&user=driftgate&password={PASSWORD}",
        "postgresql://",
    ]
    variables = {"HOST": "127.0.0.1", "PORT": port, "DATABASE": name, "USER": "driftgate"}
    for variable, value in (variables | {"PASSWORD": PASSWORD}).items():
        monkeypatch.setenv(f"PG{variable}", value)
    for spelling in spellings:
        with closing(Database(spelling, create=False)) as same:
            assert same.url == database.url


def test_a_url_may_list_a_host_that_is_down(store, postgres):
    both = f"{free_addresses(1)[0]},{postgres.address}"
    with closing(Database(store.replace(postgres.address, both), create=False)) as database:
        assert both in database.url


def test_other_programs_tables_are_left_alone(empty):
    run(empty, "CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num")
    Database(empty, create=True).close()
    assert run(empty, "TABLE alembic_version") == [("theirs",)]


def test_a_clash_of_names_is_refused_and_its_advice_works(empty, settings, clock):
    run(empty, "CREATE TABLE labels AS SELECT 'theirs' AS name")
    with pytest.raises(DriftgateError, match="needs: labels") as refusal:
        Database(empty, create=True)
    assert str(refusal.value).endswith(OWN_SCHEMA)
    with pytest.raises(DriftgateError, match="CREATE SCHEMA"):
        Database(empty + OWN_SCHEMA, create=True)

    run(empty, "CREATE SCHEMA driftgate")
    with closing(Database(empty + OWN_SCHEMA, create=True)) as database:
        Ingest(database, settings, clock).export(request([span(clock.now())]))
        assert span_count(database, clock) == 1
    assert run(empty, "SELECT tablename FROM pg_tables WHERE schemaname = 'public'") == [
        ("labels",)
    ]


def test_each_schema_is_a_store_and_a_source_of_its_own(store, database, ingest, clock):
    ingest.export(request([span(clock.now())]))
    run(store, "CREATE SCHEMA staging")
    with closing(Database(f"{store}?options=-csearch_path%3Dstaging", create=True)) as other:
        assert other.url == f"{database.url}?schema=staging"
        assert span_count(other, clock) == 0


def test_an_encoding_that_cannot_hold_every_name_is_refused(postgres):
    with postgres.database("TEMPLATE template0 ENCODING 'LATIN1'") as url:
        with pytest.raises(DriftgateError, match="is in LATIN1"):
            Database(url, create=True)
        assert run(url, "SELECT * FROM pg_tables WHERE schemaname = 'public'") == []


def test_a_database_with_no_encoding_holds_any_name(postgres, settings, clock):
    with (
        postgres.database("TEMPLATE template0 ENCODING 'SQL_ASCII'") as url,
        closing(Database(url, create=True)) as database,
    ):
        Ingest(database, settings, clock).export(request([span(clock.now())], project="売店"))
        assert span_count(database, clock, "売店") == 1


def test_commits_are_durable_whatever_the_database_prefers(store):
    run(store, f"ALTER DATABASE {store.rpartition('/')[2]} SET synchronous_commit = off")
    with closing(Database(store, create=False)) as database, database.add() as connection:
        assert connection.exec_driver_sql("SHOW synchronous_commit").scalar() == "on"


def test_blobs_are_neither_compressed_nor_spelt_out(store, database, ingest, clock):
    ingest.export(request([span(clock.now()) for _ in range(1000)]))
    assert run(store, "SELECT pg_column_size(samples) = length(samples) FROM journal") == [(True,)]
    with database.read() as connection:
        result = connection.execute(select(journal.c.samples))
        assert result.cursor.pgresult.fformat(0) == psycopg.pq.Format.BINARY


def test_an_export_does_not_fail_on_a_connection_closed_while_idle(store, database, ingest, clock):
    for _ in range(2):
        ingest.export(request([span(clock.now())]))
        run(
            store,
            "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'driftgate'",
        )
    assert span_count(database, clock) == 2

import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from driftgate.errors import DriftgateError
from driftgate.store.database import Database
from driftgate.store.schema import VERSION_TABLE, metadata


def test_the_migrations_build_the_schema(database):
    with database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


def test_a_store_from_a_newer_release_is_refused_untouched(database, store):
    with database.write() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9000'")
    with pytest.raises(DriftgateError, match="newer driftgate"):
        Database(store, create=True)
    with database.read() as connection:
        assert connection.exec_driver_sql(f"SELECT * FROM {VERSION_TABLE}").all() == [("9000",)]


def test_other_files_are_refused_untouched(tmp_path):
    foreign, text = tmp_path / "app.db", tmp_path / "notes.txt"
    with closing(sqlite3.connect(foreign)) as connection:
        connection.execute("CREATE TABLE orders (id)")
    text.write_text("not a database, though long enough to have a header\n" * 9)
    for path, cause in ((foreign, "other program"), (text, "not a database")):
        before = path.read_bytes()
        with pytest.raises(DriftgateError, match=cause):
            Database(str(path), create=True)
        assert path.read_bytes() == before


def test_a_missing_store_is_not_created_by_a_reader(tmp_path):
    with pytest.raises(DriftgateError, match="does not exist"):
        Database(str(tmp_path / "typo.db"), create=False)
    assert list(tmp_path.iterdir()) == []

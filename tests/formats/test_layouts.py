"""Records that were stored with fewer fields are widened when they are read."""

import numpy as np
import pytest
from numpy.lib.recfunctions import repack_fields
from sqlalchemy import select, update

from driftgate.clock import DAY, SECOND
from driftgate.documents.requests import Selection
from driftgate.errors import UnavailableError
from driftgate.measure.rows import CALL_SAMPLE, SAMPLE, Layouts
from driftgate.series import bucket_table
from driftgate.series.cells import CELL
from driftgate.store import journal, schema
from tests.support.calls import call
from tests.support.postgres import backend  # noqa: F401
from tests.support.spans import request, span

OLD = np.dtype([("id", "<i8"), ("usage", "<f4", 2)])
NEW = np.dtype([("id", "<i8"), ("case", "<u4"), ("score", "<f4"), ("usage", "<f4", 3)])


def test_new_fields_are_filled_and_old_ones_kept():
    blob = np.array([(7, [1, 2]), (8, [3, 4])], OLD).tobytes()
    wide = Layouts(OLD, NEW, fill={"score": -1}).widen(blob, 1)
    assert wide == np.array([(7, 0, -1, [1, 2, 0]), (8, 0, -1, [3, 4, 0])], NEW).tobytes()


def test_the_current_layout_is_not_copied_and_a_later_one_is_refused():
    blob = np.ones(2, NEW).tobytes()
    assert Layouts(OLD, NEW).widen(blob, 2) is blob
    with pytest.raises(UnavailableError, match="newer driftgate"):
        Layouts(OLD).widen(blob, 2)


def test_a_store_with_two_layouts_reads_and_folds_whole(
    ingest, upkeep, service, database, clock, monkeypatch
):
    def send():
        ingest.export(request([span(clock.now()), call(clock.now())], "shop"))

    def store_without(field, table, column, dtype):
        """Rewrites the blobs as a release that lacked the field would have stored them."""
        others, key = [name for name in dtype.names if name != field], table.c[0]
        with database.write() as connection:
            for row, blob in connection.execute(select(key, table.c[column])).all():
                narrow = repack_fields(np.frombuffer(blob, dtype)[others])
                change = update(table).where(key == row).values({column: narrow.tobytes()})
                connection.execute(change)
        return Layouts(narrow.dtype, dtype, fill={field: 1})

    send()
    upkeep.run()  # The span is in a bucket, and the call waits for its copies.
    send()
    samples = store_without("weight", schema.journal, "samples", SAMPLE)
    calls = store_without("weight", schema.journal, "calls", CALL_SAMPLE)
    cells = store_without("weight", schema.sketches, "cells", CELL)
    monkeypatch.setattr(journal, "SAMPLE_LAYOUTS", samples)
    monkeypatch.setattr(journal, "CALL_LAYOUTS", calls)
    monkeypatch.setattr(journal, "_LAYOUTS", dict.fromkeys(journal._LAYOUTS, 2))
    monkeypatch.setattr(bucket_table, "CELL_LAYOUTS", cells)
    send()
    for wait in (SECOND, 2 * DAY, SECOND):
        clock.advance(wait)
        totals = service.figures(Selection(project="shop")).totals
        assert (totals.spans, totals.llm_calls, totals.input_tokens) == (6, 3, 3000)
        upkeep.run()

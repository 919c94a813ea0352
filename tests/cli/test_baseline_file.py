import codecs
import os
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from driftgate.baselines.file import baseline_bytes, read_baseline, write_baseline
from driftgate.documents.baseline import Baseline
from driftgate.documents.figures import Centroid, Figure, Row, Sketch, Source, Window
from driftgate.errors import DriftgateError, MalformedError

NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
METRICS = {"latency_p50_ms": Figure(value=412.5, samples=1830)}
BASELINE = Baseline(
    version=1,
    at=NOON,
    source=Source(kind="local", project="café"),
    window=Window(end=NOON, service_versions=["1.0"]),
    metrics=METRICS,
    breakdown=[Row(dimension="operation", name='GET /"a"\n', count=1830, metrics=METRICS)],
    sketches={"latency": Sketch(centroids=[Centroid(m=n, c=1) for n in range(500)])},
)
CLEAN = baseline_bytes(BASELINE)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "base.json"


@pytest.mark.parametrize(
    "saved", [CLEAN, codecs.BOM_UTF8 + CLEAN, CLEAN.replace(b"\n", b"\r\n\r\n")], ids=range(3)
)
def test_a_file_reads_the_same_however_an_editor_saved_it(path, saved):
    path.write_bytes(saved)
    assert read_baseline(path) == BASELINE


def test_a_changed_figure_is_one_changed_line():
    moved = replace(BASELINE, metrics={"latency_p50_ms": Figure(value=500.0, samples=90)})
    before, after = CLEAN.splitlines(), baseline_bytes(moved).splitlines()

    assert len(before) < 45
    assert sum(old != new for old, new in zip(before, after, strict=True)) == 1


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"", "empty"),
        (CLEAN[:200], "not valid JSON"),
        (b"[]", "object"),
        (CLEAN.decode().encode("utf-16"), "UTF-8"),
        (CLEAN.replace(b"412.5", b"NaN"), "no NaN"),
        (CLEAN.replace(b"412.5", b"-1"), "negative"),
        (CLEAN.replace(b'"gated"', b'"gate"'), r"\$.metrics.latency_p50_ms.gate`"),
        (CLEAN.replace(b'"version": 1', b'"version": 3'), "Upgrade"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_corrupt_file_is_named_with_its_fault(path, saved, cause):
    path.write_bytes(saved)
    with pytest.raises(MalformedError, match=f"base.json.*{cause}"):
        read_baseline(path)


def test_a_failed_write_leaves_the_old_file_and_no_other(path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(DriftgateError, match="No space left"):
        write_baseline(path, BASELINE)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_writing_keeps_a_link_and_the_permissions(path):
    path.touch(0o600)
    link = path.with_name("link.json")
    link.symlink_to(path)
    write_baseline(link, BASELINE)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (CLEAN, 0o600)

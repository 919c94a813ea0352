"""`driftgate ingest` of each form of file, into a new store and into a server."""

import json
from collections.abc import Iterator
from pathlib import Path

import msgspec
from isal import igzip

from benchmarks.features.interfaces import served
from benchmarks.loads import Batches, project_name
from benchmarks.timing import DRIFTGATE, Timings, run, timed
from driftgate.otlp.files import zstd

TITLE = "`ingest` of 51,200 spans of the mixed load"
_RECORDS, _SPANS = 100, 512


def measure(folder: Path, scale: int) -> Timings:
    file = folder / "traces"
    with served(folder) as ways:
        for number, (form, parts) in enumerate(_forms(_RECORDS * scale).items()):
            with file.open("wb") as output:
                output.writelines(parts)
            for flag, source in (("--store", folder / f"{number}.db"), ("--url", ways.url)):
                with timed(times := []):
                    printed = run(DRIFTGATE, "ingest", file, flag, source, "--format=json")
                (loaded,) = json.loads(printed)["files"]
                if loaded["accepted"] != _RECORDS * scale * _SPANS:
                    raise SystemExit(f"Not every span of {form} was counted: {loaded}")
                yield f"{form}, `{flag}`", times[0]


def _forms(count: int) -> dict[str, Iterator[bytes]]:
    def records(*, as_json: bool) -> Iterator[bytes]:
        batches = Batches("mixed", _SPANS, as_json=as_json)
        return (batches.fresh(project_name(0)) for _ in range(count))

    def lines() -> Iterator[bytes]:
        return (record + b"\n" for record in records(as_json=True))

    def array() -> Iterator[bytes]:
        for number, record in enumerate(records(as_json=True)):
            yield (b"," if number else b"[") + record
        yield b"]"

    return {
        "JSON Lines": lines(),
        "JSON Lines, gzip": map(igzip.compress, lines()),
        "JSON Lines, one span a line": map(_line_for_each_span, lines()),
        "A JSON array": array(),
        "Protobuf": records(as_json=False),
        "The file exporter's `proto` with zstd": (
            len(message).to_bytes(4) + message
            for message in map(zstd.compress, records(as_json=False))
        ),
    }


def _line_for_each_span(record: bytes) -> bytes:
    head, key, rest = record.partition(b'"spans":')
    end = rest.rindex(b"]}]}]}") + 1
    spans = msgspec.json.decode(rest[:end], type=list[msgspec.Raw])
    return b"".join(b"%s%s[%s]%s" % (head, key, bytes(each), rest[end:]) for each in spans)

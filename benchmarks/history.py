"""Traffic whose every value is known, and stores that took it in on an injected clock."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from benchmarks.timing import require_count
from driftgate.config import Settings
from driftgate.documents.requests import Selection, SnapshotOptions
from driftgate.service.service import Service
from driftgate.store.database import Database
from tests.support.calls import FIRST_TOKEN, call
from tests.support.clock import FakeClock
from tests.support.ingest import Ingest, Upkeep
from tests.support.spans import key_values, span

SPANS_PER_TRACE = 4
"""A request, two database queries and an LLM call."""
TRACES_PER_REQUEST = 2_048
MODELS = (
    *("gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-4.1-mini", "gpt-4.1-nano", "gpt-4-turbo", "gpt-5"),
    *("gpt-5-mini", "gpt-5-nano", "o1", "o3", "o3-mini", "o4-mini", "claude-3-5-haiku"),
    *("claude-haiku-4-5", "claude-sonnet-4-0", "claude-sonnet-4-5", "claude-opus-4-1"),
    *("gemini-2.5-flash", "gemini-2.5-pro"),
)

# What a template holds in each place that differs from span to span.
_TRACE, _START, _END, _FIRST_TOKEN = (
    b"a trace's own id",
    0x5151515151515151,
    0x5252525252525252,
    0.1,
)
_INPUT, _OUTPUT = 9_001, 9_002

Traces = dict[str, np.ndarray]


class Shop:
    """A service with a few busy operations and models, and a long tail of quiet ones."""

    def __init__(self, operations: int = 5, models: int = 3, seed: int = 1) -> None:
        self._random = np.random.default_rng(seed)
        self._shares = [_zipf(operations), _zipf(models)]
        self._requests = _Templates(
            [partial(span, name=f"POST /api/route{n}") for n in range(operations)], b"request!"
        )
        self._queries = [
            _Templates([partial(span, name="SELECT items")], name, parent=b"request!")
            for name in (b"query 1!", b"query 2!")
        ]
        self._calls = _Templates(
            [partial(_call, model=model) for model in MODELS[:models]], b"an llm!!", b"request!"
        )

    def traces(self, count: int, start: int, end: int) -> Traces:
        random = self._random
        operation, model = (random.choice(len(each), count, p=each) for each in self._shares)

        def about(usual, spread):
            return usual * random.lognormal(0, spread, count)

        first_token = about(0.3 + 0.05 * model, 0.4)
        call_ns = (first_token * 1e9 + about(9e8, 0.6)).astype(np.int64)
        return {
            "end": np.sort(random.integers(start, end, count)),
            "operation": operation,
            "request_ns": call_ns + about(5e7 * (1 + operation % 7), 0.6).astype(np.int64),
            "request_failed": random.random(count) < 0.01,
            "query_ns": about(3e6, 0.5).astype(np.int64),
            "model": model,
            "call_ns": call_ns,
            "call_failed": random.random(count) < 0.01,
            "first_token_s": first_token,
            "input": random.integers(200, 4000, count),
            "output": random.integers(128, 800, count),
        }

    def requests(
        self, traces: Traces, project: str, version: str, size: int = TRACES_PER_REQUEST
    ) -> Iterator[bytes]:
        """Export requests of `size` traces, with ids that have not been used before."""
        named = key_values({"service.name": project, "service.version": version})
        resource = ResourceSpans(resource={"attributes": named}).SerializeToString()
        for start in range(0, len(traces["end"]), size):
            part = {name: column[start : start + size] for name, column in traces.items()}
            yield _field(1, resource + _field(2, self._spans(part)))

    def _spans(self, traces: Traces) -> bytes:
        end = traces["end"]
        ids = self._random.integers(1, 2**63, (len(end), 2))

        def rows(templates, which, duration, failed, more=()):
            times = (_spelt(_START), end - duration), (_spelt(_END), end)
            return templates.filled(which, failed, [(_TRACE, ids), *times, *more])

        none = np.zeros(len(end), np.int64)
        usage = [
            (_spelt(_FIRST_TOKEN), traces["first_token_s"]),
            (_spelt(_varints(_INPUT)), _varints(traces["input"])),
            (_spelt(_varints(_OUTPUT)), _varints(traces["output"])),
        ]
        parts = [
            rows(self._requests, *map(traces.get, ("operation", "request_ns", "request_failed"))),
            *(rows(each, none, traces["query_ns"], none) for each in self._queries),
            rows(self._calls, *map(traces.get, ("model", "call_ns", "call_failed")), usage),
        ]
        return np.hstack(parts).tobytes()


class _Templates:
    """Encoded spans, padded to one length so that NumPy can fill in many at once."""

    def __init__(self, makers, span_id: bytes, parent: bytes = b"") -> None:
        fields = {"trace_id": _TRACE, "span_id": span_id, "parent_span_id": parent}
        fields["kind"] = Span.SPAN_KIND_CLIENT if parent else Span.SPAN_KIND_SERVER
        fields |= {"start_time_unix_nano": _START, "status": Status(code=Status.STATUS_CODE_OK)}
        spans = [make(_END, **fields) for make in makers]
        longest = max(each.ByteSize() for each in spans)
        for each in spans:
            each.attributes.extend(key_values({"padding": "." * (longest - each.ByteSize())}))
        self._encoded = [ScopeSpans(spans=[each]).SerializeToString() for each in spans]
        self._bytes = np.array([np.frombuffer(each, np.uint8) for each in self._encoded])
        self._places: dict[bytes, np.ndarray] = {}

    def filled(self, which, failed, values: list[tuple[bytes, np.ndarray]]) -> np.ndarray:
        rows = self._bytes[which]
        row_starts = np.arange(0, rows.size, rows.shape[1])
        for marker, column in values:
            if marker not in self._places:
                self._places[marker] = np.array([each.rindex(marker) for each in self._encoded])
            # Every run of bytes as long as the marker, so that one assignment writes them all.
            runs = np.ndarray(rows.size - len(marker) + 1, f"V{len(marker)}", rows, strides=1)
            runs[row_starts + self._places[marker][which]] = column.view(runs.dtype).ravel()
        rows[:, -1] += failed.astype(np.uint8)  # The status comes last, and ERROR follows OK.
        return rows


def _call(end: int, model: str, **fields) -> Span:
    return call(end, (_INPUT, _OUTPUT), model, {FIRST_TOKEN: _FIRST_TOKEN}, **fields)


def _zipf(count: int) -> np.ndarray:
    weights = 1 / np.arange(1, count + 1)
    return weights / weights.sum()


def _spelt(number) -> bytes:
    return np.asarray(number).tobytes()


def _varints(numbers):
    """Of numbers from 128 to 16,383, which take two bytes."""
    return np.asarray(numbers & 0x7F | 0x80 | numbers >> 7 << 8, "<u2")


def _field(number: int, content: bytes) -> bytes:
    size = [len(content) >> shift & 0x7F | 0x80 for shift in range(0, 28, 7)]
    return bytes([number << 3 | 2, *size[:-1], size[-1] & 0x7F]) + content


class Past:
    """A store's ingest, upkeep and service, on a clock that moves as traffic is sent."""

    def __init__(self, database: Database, start: int) -> None:
        self.clock = FakeClock(start)
        parts = database, Settings(), self.clock
        self.ingest, self.upkeep, self.service = Ingest(*parts), Upkeep(*parts), Service(*parts)

    def send(self, shop: Shop, traces: Traces, project: str, version: str) -> None:
        self.clock.sleep_until(int(traces["end"][-1]))
        for request in shop.requests(traces, project, version):
            self.ingest.export(request)

    def pin(self, project: str, until: str | None = None) -> None:
        self.service.snapshot(Selection(project=project, until=until), SnapshotOptions())

    def require_counted(self, sent: int) -> None:
        require_count(sent, sum(each.spans for each in self.service.projects()))


@contextmanager
def past(folder: Path, start: int) -> Iterator[Past]:
    """The store that `tests.support.server.serving(folder)` opens."""
    folder.mkdir(exist_ok=True)
    with closing(Database(str(folder / "store.db"), create=True)) as database:
        yield Past(database, start)

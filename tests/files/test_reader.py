import gzip
import itertools
import tracemalloc
from contextlib import suppress
from random import Random

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from driftgate.errors import MalformedError
from driftgate.otlp.compression import MAX_REQUEST_BYTES
from driftgate.otlp.files import read_records, zstd
from tests.files.forms import FORMS, array, as_json, lines, prefixed, requests
from tests.support.spans import request, span

parse = ExportTraceServiceRequest.FromString


def read(content, step=1 << 20):
    return read_records(content[at : at + step] for at in range(0, len(content), step))


def good(records):
    return [parse(record.request) for record in records if not record.error]


@pytest.mark.parametrize("step", [1, 97, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_requests_however_it_arrives(form, step, monkeypatch):
    monkeypatch.setattr("driftgate.otlp.files.CHUNK", 64)
    messages = requests(3)
    records = list(read(FORMS[form](messages), step))
    assert [record.error for record in records] == [None] * 3
    assert good(records) == list(map(parse, messages))


@pytest.mark.parametrize("second_byte", b"{[\n ")
def test_protobuf_that_opens_like_text_is_protobuf(second_byte):
    head = b"\n%c\x12%c\x1a%c" % (second_byte, second_byte - 2, second_byte - 4)
    message = head + b"x" * (second_byte - 4)
    assert good(read(message)) == [parse(message)]


def test_a_real_request_of_123_bytes_is_not_taken_for_json():
    candidates = (request([span(10**18, name="x" * size)], version=None) for size in range(60))
    message = next(one for one in candidates if one.startswith(b"\n{\n"))
    assert good(read(message)) == [parse(message)]


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_a_line_cut_anywhere_costs_only_itself(newline):
    first, second, third = messages = requests(3, spans=1)
    before, cut, after = map(as_json, messages)
    for size in range(1, len(as_json(second))):
        records = list(read(newline.join([before, cut[:size], after])))
        assert good(records) == [parse(first), parse(third)], size
        assert [(r.line, r.byte) for r in records if r.error] == [(2, len(before + newline))]
        assert records[-1].line == 3


@pytest.mark.parametrize("form", ["lines", "array", "protobuf", "prefixed", "prefixed zstd"])
def test_a_file_cut_anywhere_in_its_last_record_keeps_the_others(form):
    messages = requests(2, spans=1)
    content = FORMS[form](messages)
    last = list(read(content))[-1].byte
    for size in range(last + 1, len(content) - 3):
        records = list(read(content[:size]))
        assert good(records) == [parse(messages[0])], size
        assert [record.byte for record in records if record.error] == [last]


def test_an_array_cut_between_items_is_reported():
    *_, last = read(array(requests(2))[:-2])
    assert "cut short" in last.error


@pytest.mark.parametrize("compress", [gzip.compress, zstd.compress])
def test_cut_compressed_data_keeps_what_came_before(compress):
    content, kept = compress(lines(requests(1000))), []
    with pytest.raises(MalformedError, match="cut short"):
        kept.extend(read(content[:-200]))
    assert 700 < len(good(kept)) < 1000


def test_a_damaged_message_with_a_sound_length_costs_only_itself():
    first, last = requests(2)
    damaged = zstd.compress(first)[:-5]
    records = list(read(prefixed([first, damaged, last])))
    assert good(records) == [parse(first), parse(last)]
    assert (records[1].number, records[1].byte) == (2, len(first) + 4)


@pytest.mark.parametrize(
    "content",
    [
        lambda huge, rest: b'{"resourceSpans": [], "x": "%b"}\n' % huge + lines(rest),
        lambda huge, rest: prefixed([b"\n" + huge, *rest]),
        lambda huge, rest: prefixed([zstd.compress(b"\n" + huge), *rest]),
    ],
    ids=["line", "message", "compressed message"],
)
def test_a_record_past_the_limit_is_refused_and_the_next_is_read(content):
    rest = requests(1)
    records = list(read(content(b"x" * MAX_REQUEST_BYTES, rest)))
    assert "over 64 MiB" in records[0].error
    assert good(records) == [parse(rest[0])]
    assert len(records) == 2


@pytest.mark.parametrize("form", ["lines", "prefixed", "protobuf", "gzip members"])
def test_memory_does_not_grow_with_the_file(form):
    chunk = FORMS[form]([request([span(10**18, attributes={"prompt": "x" * 500_000})])])
    list(read(chunk))
    tracemalloc.start()
    count = sum(not record.error for record in read_records(itertools.repeat(chunk, 100)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 100
    assert peak < 15 << 20


def test_each_line_that_never_closes_is_a_bad_record():
    rest = requests(1)
    records = list(read(b'{"level": 1\n' * 1000 + lines(rest)))
    assert [record.line for record in records if record.error] == list(range(1, 1001))
    assert records[-1].line == 1001
    assert good(records) == [parse(rest[0])]


@pytest.mark.parametrize("indent", [0, 2])
@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: text.replace(b'"spans"', b'"spans', 1),
        lambda text: text.replace(b"}", b"", 1),
        lambda text: text.replace(b"}", b"}}", 1),
    ],
    ids=["cut", "lost quote", "lost brace", "extra brace"],
)
def test_a_damaged_pretty_document_gets_one_message(damage, indent):
    first, second = requests(2)
    before = as_json(first, indent) + b"\n"
    whole, bad = read(before + damage(as_json(second, indent)))
    assert parse(whole.request) == parse(first)
    assert (bad.byte, bad.line) == (len(before), before.count(b"\n") + 1)
    assert bad.error.endswith("braces do not match. The rest of the file was not read.")


@pytest.mark.parametrize("form", FORMS)
def test_damage_anywhere_is_an_error_of_ours_and_never_a_crash(form):
    random, content = Random(1), FORMS[form](requests(3))
    for _ in range(200):
        at = random.randrange(len(content))
        damaged = content[:at] + random.randbytes(3) + content[at + random.randrange(9) :]
        with suppress(MalformedError):
            offsets = [record.byte for record in read(damaged)]
            assert offsets == sorted(set(offsets))

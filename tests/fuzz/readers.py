"""A file: refused with a DriftgateError, or else fit for what is next done with it.

The first byte chooses the reader, and the rest is the file.
"""

import gzip
import io
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from benchmarks.study.windows import compare
from driftgate.baselines.file import baseline_bytes, read_baseline, read_importable
from driftgate.baselines.pinning import changes
from driftgate.cases.comparing import judge_cases, pinnable
from driftgate.cases.reading import read_cases
from driftgate.clock import to_datetime
from driftgate.config import load_settings
from driftgate.documents.baseline import Baseline
from driftgate.errors import DriftgateError, MalformedError
from driftgate.gate.gating import baseline_of
from driftgate.otlp.files import read_records, zstd
from driftgate.otlp.scan import scan
from driftgate.report.baselines import print_baseline
from driftgate.report.check import print_check
from driftgate.report.terminal import Terminal
from tests.files import forms
from tests.fuzz.mutations import mutate_json
from tests.fuzz.pipeline import figures_of, policy_for, strict_json
from tests.fuzz.seeds import traffic
from tests.otlp.test_from_json import DOCUMENT
from tests.otlp.test_scan import TABLE
from tests.support.clock import NOON

_ROOT = Path(__file__).parents[2]
_TRAFFIC = traffic(20)
_CASES = b'{"at": "2027-01-01T00:00:00Z", "cases": {"a": {"pass": true, "score": 0.5}, "b": %b}}'
_WORDS = b"~ .inf .nan -1 1e999 0 [] {} [1] {1:2} &a *a <<: ? ! = 0x_ 0b_ 1:2 2027-13-01 9e307%"
_WORDS += b" !!set !!int !!float !!bool !!map !!binary !!timestamp !!omap !!pairs !!str !!seq"
_WORDS += b' "\\ud800" "\\0" "\\UFFFFFFFF" nan \xc2\xb2 utf-16 utf-7 idna hex ' + b"9" * 400


def _records(chunks):
    records = []
    try:
        records.extend(read_records(chunks))
    except MalformedError as error:
        return records, str(error)
    return records, None


def traces(content):
    records, failure = _records(iter([content]))
    offsets = [record.byte for record in records]
    assert offsets == sorted(set(offsets))
    for record in records:
        (record.error or "").encode()
        with suppress(MalformedError):
            scan(record.request, TABLE)
    return bool(records) and not failure and not any(record.error for record in records)


def wrapped_traces(content):
    """Neither compression nor where a pipe's reads end may change what a file holds."""
    plain = _records(iter([content]))
    if not content.startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        half, step = len(content) // 2, 1 + len(content) % 97
        compress = gzip.compress if half % 2 else zstd.compress
        for form in (content, compress(content[:half]) + compress(content[half:])):
            assert _records(form[at : at + step] for at in range(0, len(form), step)) == plain
    return bool(plain[0])


def baseline(content):
    pinned = read_importable(_saved(content))
    if not isinstance(pinned, Baseline):
        return False
    assert read_baseline(_saved(baseline_bytes(pinned))) == pinned
    figures, original = _pinned()
    result = compare(pinned, figures, policy_for(pinned.metrics))
    strict_json([result, changes(pinned, original), changes(original, pinned)])
    print_baseline(Terminal(io.StringIO()), pinned)
    print_check(Terminal(io.StringIO()), result)
    return True


def cases(content):
    results = read_cases(_saved(content))
    strict_json(judge_cases(pinnable(results), results))
    pinned = replace(_pinned()[1], breakdown=[], sketches={}, cases=pinnable(results))
    assert read_baseline(_saved(baseline_bytes(pinned))) == pinned
    return True


def config(content):
    settings = load_settings(_saved(content))
    return bool(strict_json(figures_of(_TRAFFIC, settings)))


_DOCUMENTS = (baseline, cases, config)
READERS = (traces, wrapped_traces, *_DOCUMENTS)


def run(data):
    """Whether the file was read without complaint."""
    try:
        return bool(data) and READERS[data[0] % len(READERS)](data[1:])
    except DriftgateError:
        return False


@cache
def seeds():
    saved = [DOCUMENT, *(form(forms.requests(2, spans=1)) for form in forms.FORMS.values())]
    reports = sorted((_ROOT / "tests" / "cases" / "reports").glob("*.xml"))
    example = (_ROOT / "config" / "driftgate.yaml").read_bytes()
    settings = re.sub(rb"(?m)^( *)# (?=[ \w-]+:( |$))(?![A-Z])", rb"\1", example)
    files = {
        traces: saved,
        wrapped_traces: saved,
        baseline: [baseline_bytes(_pinned()[1]), *[strict_json(_pinned()[1])] * 3],
        cases: [_CASES % b'[{"pass": false, "score": 1}, {"pass": null}]']
        + [report.read_bytes() for report in reports],
        config: [re.sub(rb"(?m)^ *(#.*)?\n", b"", each) for each in (example, settings)],
    }
    return [bytes([at]) + each for at, reader in enumerate(READERS) for each in files[reader]]


def mutate(data, seed):
    """None leaves it to libFuzzer."""
    random = Random(seed)
    if random.random() < 0.5:
        return None
    if random.random() < 0.3:  # Traces fill the corpus, and would starve the other readers.
        data = random.choice([each for each in seeds() if READERS[each[0]] in _DOCUMENTS])
    for _ in range(random.randint(1, 3)):
        data = _mutated(data, random)
    return data


def _mutated(data, random):
    if changed := mutate_json(data[1:], random):
        return data[:1] + changed.encode()
    if not (words := list(re.finditer(rb"[\w.%-]+", data))):
        return data
    word = random.choice(words)
    new = random.choice([random.choice(_WORDS.split()), random.choice(words)[0]])
    return data[: word.start()] + new + random.choice([b"", b" " + word[0]]) + data[word.end() :]


@cache
def _pinned():
    (figures,) = figures_of(_TRAFFIC)
    pinned = baseline_of(figures, to_datetime(NOON))
    return figures, replace(pinned, cases={"a": {"pass": True, "score": 0.5}})


@cache
def _folder():
    return TemporaryDirectory()


def _saved(content):
    path = Path(_folder().name) / "file"
    path.unlink(missing_ok=True)  # Some file systems flush a file that is overwritten.
    path.write_bytes(content)
    return path

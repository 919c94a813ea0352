"""Inputs that once ended in a traceback, or took time or memory out of all proportion."""

import pytest

from driftgate.cases.reading import read_suite
from driftgate.config import load_settings
from driftgate.errors import DriftgateError, MalformedError
from driftgate.otlp import files
from driftgate.otlp.files import read_records
from tests.files import forms
from tests.fuzz.pipeline import figures_of
from tests.support.calls import call
from tests.support.clock import NOON
from tests.support.spans import request


@pytest.fixture
def config(tmp_path):
    def load(text):
        (tmp_path / "config.yaml").write_text(text)
        return load_settings(tmp_path / "config.yaml")

    return load


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("!!timestamp 35d", "line 2 .* not a valid timestamp"),
        ("2027-13-01", "line 2 .* not a valid timestamp"),
        ("!!bool 35d", "line 2 .* not a valid bool"),
        ("!!float", "line 2 .* not a valid float"),
        ("[!!int ]", "line 2 .* not a valid int"),
        ("!!map [1]", "line 2 .* expected a mapping"),
        (r'"\UFFFFFFFF"', "not YAML in UTF-8"),
    ],
)
def test_a_config_value_that_yaml_cannot_build_is_refused(config, value, cause):
    with pytest.raises(DriftgateError, match=cause):
        config(f"store: a.db\nretention: {value}\n")


def test_aliases_may_repeat_settings_but_not_multiply_them(config):
    assert config("prices: {a: &same {input: 1, output: 2}, b: *same}").prices["b"].output == 2
    levels = "".join(f"- &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(6))
    with pytest.raises(DriftgateError, match="expands to over 1,000,000 values"):
        config(f"retention:\n- &a0 1\n{levels}")


def test_xml_that_would_be_copied_into_every_element_is_refused():
    case = "<testcase name='a'/></testsuite>"
    defaults = "<!DOCTYPE testsuite [<!ATTLIST testcase classname CDATA 'b'>]>"
    with pytest.raises(MalformedError, match="default values"):
        read_suite(f"{defaults}<testsuite>{case}".encode())
    with pytest.raises(MalformedError, match="namespace of over 256"):
        read_suite(f"<testsuite xmlns='{'n' * 257}'>{case}".encode())
    assert list(read_suite(f"<!DOCTYPE a><testsuite xmlns='urn:n'>{case}".encode()).cases) == ["a"]


@pytest.mark.parametrize("damage", [b'{"resourceSpans":[ ', b'{"batches"\\"', b'x {"batches":1}'])
def test_work_on_a_damaged_line_grows_no_faster_than_the_line(damage, monkeypatch):
    examined, object_end = [], files._object_end

    def counted_object_end(*arguments):
        depth, size, lines = object_end(*arguments)
        examined.append(size)
        return depth, size, lines

    monkeypatch.setattr(files, "_object_end", counted_object_end)

    def work(repeats):
        examined.clear()
        content = b"{}" + damage * repeats + b"\n" + forms.lines(forms.requests(1))
        *damaged, last = read_records(iter([content]))
        assert [record.line for record in damaged if record.error] == [1]
        assert last.request
        return sum(examined)

    assert work(4000) < 5 * work(1000)


def test_a_half_priced_call_of_huge_weight_leaves_the_cost_of_the_others():
    heavy = call(NOON, (1000, 0), "own", trace_state="ot=th:ffffffff")
    (figures,) = figures_of(request([heavy, call(NOON, (1000, 100), "own")]))
    assert figures.metrics["cost_per_call_usd"].value == pytest.approx(0.0045, rel=1e-3)

"""Every reason that the code can give has a sentence, and no sentence is left over."""

import re
from pathlib import Path

import driftgate
from driftgate.report import sentences

SOURCE = "".join(
    file.read_text()
    for file in Path(driftgate.__file__).parent.rglob("*.py")
    if file != Path(sentences.__file__)
)


def test_every_reason_has_a_sentence():
    codes = set(re.findall(r'because\(\s*"(\w+)"', SOURCE))
    assert len(codes) > 50
    assert codes <= sentences.SENTENCES.keys()


def test_every_sentence_has_a_reason():
    assert [code for code in sentences.SENTENCES if f'"{code}"' not in SOURCE] == []

import pytest

from driftgate.documents.source import normalise_url
from driftgate.errors import DriftgateError


@pytest.mark.parametrize(
    ("spelling", "normal"),
    [
        ("HTTP://Gate.Example.COM:80/", "http://gate.example.com"),
        ("https://gate.example.com.:443/Team/", "https://gate.example.com/Team"),
        ("https://gate.example.com:80", "https://gate.example.com:80"),
        ("http://localhost:4318", "http://127.0.0.1:4318"),
        ("http://[::1]:4318/", "http://127.0.0.1:4318"),
        ("http://[2001:DB8::1]:4318", "http://[2001:db8::1]:4318"),
        ("https://ci:secret@gate.example.com?token=secret#top", "https://gate.example.com"),
    ],
)
def test_each_address_has_one_spelling(spelling, normal):
    assert normalise_url(spelling) == normal
    assert normalise_url(normal) == normal


@pytest.mark.parametrize(
    "url", ["", "gate:4318", "ftp://ci:secret@gate", "http://ci:secret@gate:port", "http://[::1"]
)
def test_a_bad_url_is_refused_without_repeating_its_password(url):
    with pytest.raises(DriftgateError, match="URL") as refusal:
        normalise_url(url)
    assert "secret" not in str(refusal.value)

"""Loads PEM files into an `ssl.SSLContext`, with errors that name the file."""

import codecs
import ssl
from os import PathLike
from pathlib import Path
from typing import NoReturn

from driftgate.errors import DriftgateError

File = str | PathLike[str]


def read_pem(file: File) -> bytes:
    if "-----BEGIN" in str(file):  # The messages below would repeat a private key.
        raise DriftgateError("Give the path of a PEM file, not its contents.")
    try:
        return Path(file).read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise DriftgateError(f"Cannot read {file}: {error.strerror}.") from None


def trust(context: ssl.SSLContext, ca_file: File) -> None:
    read_pem(ca_file)
    try:
        context.load_verify_locations(ca_file)
    except ssl.SSLError:
        raise DriftgateError(f"{ca_file} holds no certificate in PEM form.") from None


def present(context: ssl.SSLContext, cert_file: File, key_file: File) -> None:
    def no_passphrase() -> NoReturn:  # Without this, OpenSSL would prompt at the terminal.
        raise DriftgateError(f"The key in {key_file} has a passphrase. Give one without.")

    for file, content in ((cert_file, "CERTIFICATE"), (key_file, "PRIVATE KEY")):
        if f"{content}-----".encode() not in read_pem(file):
            raise DriftgateError(f"{file} holds no {content.lower()} in PEM form.")
    try:
        context.load_cert_chain(cert_file, key_file, no_passphrase)
    except ssl.SSLError as error:
        cause = (error.reason or "damaged PEM").lower().replace("_", " ")
        raise DriftgateError(
            f"Cannot use the certificate {cert_file} with the key {key_file}: {cause}."
        ) from None

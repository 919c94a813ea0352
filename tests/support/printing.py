"""Reports as a terminal would get them."""

import io

from driftgate.report.terminal import Terminal


def text(printer, document):
    stream = io.StringIO()
    printer(Terminal(stream), document)
    return stream.getvalue()

"""Reports as a terminal would get them."""

import io

from driftgate.report.page import Page


def text(printer, document):
    stream = io.StringIO()
    printer(Page(stream), document)
    return stream.getvalue()

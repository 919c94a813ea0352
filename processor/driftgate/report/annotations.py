"""What blocks a check, as GitHub's workflow commands."""

from itertools import islice

from driftgate.documents.result import CheckResult
from driftgate.report.escaping import clipped
from driftgate.report.outcomes import outcomes

# GitHub keeps this many of a step's errors, and this much of each.
MOST_ANNOTATIONS = 10
_LONGEST_TITLE, _LONGEST_MESSAGE = 255, 4_096

_IN_MESSAGE = {ord("%"): "%25", ord("\n"): "%0A"}
_IN_TITLE = _IN_MESSAGE | {ord(":"): "%3A", ord(","): "%2C"}


def as_annotations(result: CheckResult) -> list[str]:
    commands = []
    for each in islice((each for each in outcomes(result) if each.blocks), MOST_ANNOTATIONS):
        title = clipped(f"driftgate {each.name}", _LONGEST_TITLE).translate(_IN_TITLE)
        message = "\n- ".join(map(clipped, [each.message, *each.details]))[:_LONGEST_MESSAGE]
        commands.append(f"::error title={title}::{message.translate(_IN_MESSAGE)}")
    return commands

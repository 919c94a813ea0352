"""The one application service. `--url` and `--store` both end here, so they cannot disagree."""

from driftgate.service.checks import Checks
from driftgate.service.pins import Pins
from driftgate.service.views import Views


class Service(Views, Checks, Pins):
    """Implements `Operations`."""

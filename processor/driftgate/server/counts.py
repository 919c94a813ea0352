"""What the receivers have done since the server started."""

import threading
from collections import Counter
from collections.abc import Iterable

from driftgate.measure.extract import REASONS
from driftgate.measure.plans import FORBIDDEN
from driftgate.service.ingest import Receipt

_LIMITS = ("too_many_projects", "too_many_environments", "too_many_versions")
_STATUSES = (400, 401, 403, 404, 413, 415, 503)


class Counts:
    """Every known key starts at zero, or Prometheus would miss its first rise."""

    def __init__(self) -> None:
        self._guard = threading.Lock()
        self.accepted = self.repeated = 0
        reasons = [reason for reason in REASONS if reason != "limit"]
        self.rejected = Counter(dict.fromkeys([*reasons, *_LIMITS, FORBIDDEN], 0))
        self.refused = Counter(dict.fromkeys(_STATUSES, 0))

    def add_receipts(self, receipts: Iterable[Receipt]) -> None:
        with self._guard:
            for receipt in receipts:
                self.accepted += receipt.accepted - receipt.repeated
                self.repeated += receipt.repeated
                if receipt.rejected:
                    self.rejected.update(receipt.rejected)

    def add_refusal(self, http_status: int) -> None:
        with self._guard:
            self.refused[http_status] += 1

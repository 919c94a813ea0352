"""A scope's history, cut into pairs of neighbouring windows of unchanged traffic."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from statistics import median

from driftgate.baselines.pinning import pin
from driftgate.calibration.proposals import FEWEST_CHECKS, calibrate
from driftgate.calibration.replay import Pair
from driftgate.clock import (
    HOUR,
    MINUTE,
    SECOND,
    TimeRange,
    next_second,
    parse_length,
    to_datetime,
    to_instant,
)
from driftgate.documents.baseline import Baseline
from driftgate.documents.calibration import Calibration
from driftgate.documents.figures import Figure, Figures, Source
from driftgate.documents.wording import counted, listed, scope_name
from driftgate.errors import DriftgateError, NotPinnedError
from driftgate.gate.policy import Policy, ProjectPolicyConfig
from driftgate.releases.activity import Activity
from driftgate.report.sentences import say
from driftgate.series.reading import Reader, Slot

MOST_WINDOWS = 49
"""The latest are read, so a month of history takes no longer than two days of it."""
FEWEST_WINDOWS = FEWEST_CHECKS + 1
WANTED_WINDOWS = 24
LENGTHS = ("10s", "30s", "1m", "2m", "5m", "10m", "15m", "30m", "1h", "2h", "6h", "12h", "1d", "3d")

AMPLE_SAMPLES = 200
_FILLED = 0.75
"""A version's first or last window is used if the version ran for this much of it."""

PolicyFor = Callable[[Mapping[str, Figure]], Policy]


def window_length(window: str) -> int:
    if length := parse_length(window):
        return length
    raise DriftgateError(f"--window takes a length such as 90s, 10m, 6h or 1d; not {window!r}.")


@dataclass
class _Cut:
    """One way of cutting the history. A `window` of None makes one of each version."""

    window: str | None
    pairs: list[Pair] = field(default_factory=list)
    read: int = 0
    thin: int = 0
    coarse: bool = False


class History:
    def __init__(
        self,
        reader: Reader,
        activity: Activity,
        source: Source,
        stretch: TimeRange,
        version: str | None,
        policy_for: PolicyFor,
    ) -> None:
        self._reader, self._activity = reader, activity
        self._source, self._stretch = source, stretch
        self._policy_for = policy_for
        releases = [each for each in self._senders(stretch) if version in (None, each.version)]
        if not releases:
            raise DriftgateError(
                f"Nothing to calibrate on: {say(activity.why_empty(stretch, version))}."
            )
        self._releases = sorted(releases, key=lambda each: each.last, reverse=True)
        self._lifetimes = [each.last - each.first for each in self._releases]

    def calibrate(self, window: str | None, configured: ProjectPolicyConfig | None) -> Calibration:
        configured = configured or ProjectPolicyConfig()
        tried = []
        for cut in self._cuts(window):
            if len(cut.pairs) >= FEWEST_CHECKS:
                pairs = sorted(cut.pairs, key=lambda pair: pair[1].window.end)
                pinned = {name: f for baseline, _ in pairs for name, f in baseline.metrics.items()}
                result = calibrate(pairs, cut.window, self._policy_for(pinned), configured)
                return self._with_reach(result)
            tried.append(cut)
        raise self._refusal(max(tried, key=lambda cut: len(cut.pairs)))

    def _senders(self, window: TimeRange) -> list[Slot]:
        found = self._reader.senders(self._source.project, window.start, window.end)
        return [each for each in found if each.scope == self._source.scope]

    def _with_reach(self, result: Calibration) -> Calibration:
        others = self._activity.other_environments(self._stretch)
        if not (result.policy and others):
            return result
        note = f"A policy covers the whole project, so this one also applies to {listed(others)}."
        return replace(result, notes=[*result.notes, note])

    def _cuts(self, window: str | None) -> Iterator[_Cut]:
        """The best first."""
        # Short-lived versions are CI runs or replays, which differ more than one run's minutes do.
        short = 2 * window_length(window) if window else HOUR
        if len(self._releases) >= FEWEST_WINDOWS and median(self._lifetimes) < short:
            cut = _Cut(None)
            self._pair_up(cut, map(self._whole, self._releases))
            yield cut
        for length in [window] if window else self._lengths():
            cut = _Cut(length)
            for release in self._releases:
                self._pair_up(cut, self._windows(cut, release, window_length(length)))
            yield cut

    def _lengths(self) -> list[str]:
        """Nearest first to an hour, or less for a short history, or more for ample samples."""
        lived = max(sum(self._lifetimes), SECOND)
        latest = max(self._releases, key=lambda each: each.spans)
        samples = max((f.samples for f in self._whole(latest).metrics.values()), default=0)
        ample = (latest.last - latest.first) * AMPLE_SAMPLES / max(samples, 1)
        wanted = max(min(HOUR, lived / WANTED_WINDOWS), ample, MINUTE)
        fitting = [each for each in LENGTHS if window_length(each) * FEWEST_CHECKS <= lived]
        fitting.sort(key=lambda each: abs(math.log(window_length(each) / wanted)))
        return fitting or ["1m"]

    def _whole(self, release: Slot) -> Figures:
        stretch = TimeRange(release.first // SECOND * SECOND, next_second(release.last))
        return self._reader.figures(self._source, stretch, [release.version])

    def _windows(self, cut: _Cut, release: Slot, length: int) -> Iterator[Figures]:
        """Latest first, over any silences. Edges are multiples of the length, as buckets' are."""
        end = self._stretch.end // length * length
        while release.last - release.first >= length and end > release.first:
            before = self._senders(TimeRange(self._stretch.start, end))
            last = next((each.last for each in before if each.version == release.version), None)
            if last is None:
                cut.coarse |= self._stretch.start < end - length >= release.first
                return
            start = last // length * length
            stretch, end = TimeRange(start, start + length), start
            ran = min(stretch.end, release.last) - max(start, release.first)
            if start < self._stretch.start or ran < _FILLED * length:
                continue
            figures = self._reader.figures(self._source, stretch, [release.version])
            if (figures.window.start, to_instant(figures.window.end)) != (
                to_datetime(start),
                stretch.end,
            ):
                cut.coarse = True
                return
            yield figures

    def _pair_up(self, cut: _Cut, latest_first: Iterable[Figures]) -> None:
        later, windows = None, iter(latest_first)
        while cut.read < MOST_WINDOWS and (figures := next(windows, None)):
            cut.read += 1
            if baseline := self._pin(figures):
                if later:
                    cut.pairs.append((baseline, later))
                later = figures
            else:
                cut.thin += 1

    def _pin(self, figures: Figures) -> Baseline | None:
        try:
            return pin(figures, self._policy_for(figures.metrics), figures.window.end)
        except NotPinnedError:
            return None

    def _refusal(self, cut: _Cut) -> DriftgateError:
        samples = counted(self._policy_for({}).min_samples, "sample")
        needed = f"{FEWEST_WINDOWS} service versions"
        if cut.window:
            total = f"{FEWEST_WINDOWS * int(cut.window[:-1])}{cut.window[-1]}"
            needed = f"{FEWEST_WINDOWS} whole windows of {cut.window} from one version ({total})"
        name = scope_name(self._source.project, self._source.environment)
        sentences = [
            f"Too little history to calibrate {name}: it gives "
            f"{counted(len(cut.pairs), 'pair')} of windows, and {FEWEST_CHECKS} are needed.",
            f"That takes {needed}, each with at least {samples}.",
        ]
        if cut.thin:
            sentences.append(f"{counted(cut.thin, 'window')} had fewer.")
        if cut.coarse:
            sentences.append(
                "Older traffic cannot be cut that finely: it is kept by the second for 15 "
                "minutes, by the minute for 6 hours, and then by the hour."
            )
        sentences.append("Let more traffic arrive, or change --window.")
        return DriftgateError(" ".join(sentences))

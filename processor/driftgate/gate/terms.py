"""What a check's messages call its two sides, and what they advise."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Terms:
    """The defaults speak of a recorded baseline."""

    baseline: str = "the baseline"
    baselines: str = "the pinned"
    """As in "the pinned requests"."""
    window: str = "the window"
    new: str = "new since the pin"
    as_pinned: str = " (as pinned)"
    from_zero: str = "pinned at zero, and now {}"
    redefined: str = "its definition has changed since it was pinned"
    too_thin: str = "so no number of samples in the window would help"
    enough: str = " (pin about {:,} samples)"
    or_again: str = ", or pin again"
    again_with_more: str = "; pin again with more traffic"
    get_more: str = "Pin more traffic of the good release."
    worse: str = "Fix it, or accept it with `driftgate snapshot`."
    better: str = "If this improvement is real, pin it with `driftgate snapshot`."
    other_unit: str = "Did a unit change? If it was meant, accept it with `driftgate snapshot`."


OF_RECORD = Terms()
OF_FILE = Terms(
    worse="Fix it, or accept it with `driftgate snapshot -o FILE`.",
    better="If this improvement is real, pin it with `driftgate snapshot -o FILE`.",
    other_unit="Did a unit change? If it was meant, accept it with `driftgate snapshot -o FILE`.",
)
OF_CONTROL = Terms(
    baseline="the control",
    baselines="the control's",
    window="the candidate",
    new="not in the control",
    as_pinned="",
    from_zero="the control is at zero, and the candidate at {}",
    redefined="its definition differs between the versions",
    too_thin="so both need more traffic",
    enough="",
    or_again="",
    again_with_more="",
    get_more="Check again once both have more traffic.",
    worse="The candidate is worse than the control.",
    better="The candidate is the better of the two.",
    other_unit="Did a unit change?",
)

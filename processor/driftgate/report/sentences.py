"""The sentence for every reason that `choose` and the gate can give."""

from collections.abc import Callable
from dataclasses import dataclass
from string import Formatter
from typing import Any

from driftgate.clock import to_datetime
from driftgate.documents.reasons import Reason
from driftgate.documents.wording import (
    amount,
    change,
    counted,
    duration,
    first_few,
    listed,
    moment,
    movement,
    scope_name,
)
from driftgate.report.escaping import quoted


@dataclass(frozen=True)
class Terms:
    """What sentences call the two sides of a check. The defaults speak of a baseline."""

    baseline: str = "the baseline"
    baselines: str = "the pinned"
    """As in "the pinned requests"."""
    window: str = "the window"
    new: str = "new since the pin"
    as_pinned: str = " (as pinned)"
    from_zero: str = "pinned at zero, and now"
    redefined: str = "its definition has changed since it was pinned"
    or_again: str = ", or pin again"
    worse: str = "Fix it, or accept it with `{accept}`."
    better: str = "If this improvement is real, pin it with `{accept}`."
    other_unit: str = "Did a unit change? If it was meant, accept it with `{accept}`."


OF_BASELINE = Terms()
OF_CONTROL = Terms(
    baseline="the control",
    baselines="the control's",
    window="the candidate",
    new="not in the control",
    as_pinned="",
    from_zero="the control is at zero, and the candidate at",
    redefined="its definition differs between the versions",
    or_again="",
    worse="The candidate is worse than the control.",
    better="The candidate is the better of the two.",
    other_unit="Did a unit change?",
)

_RENAME = "Give each rollout its own service.version."

SENTENCES = {
    # Which spans there are
    "all_of": "{reasons:; }",
    "no_spans": "the window has no spans",
    "no_spans_of": "the window has no spans of version {version!r}",
    "never_sent": "none has been received for {scope:scope}",
    "latest_span": "the project's latest ended at {at:time}",
    "known_versions": "its versions are {versions:names}",
    "other_environments": "other environments have spans: {environments:names}",
    "only_after_pin": "only spans after the pin's end, {at:time}, are judged",
    "clock_skew": "spans were rejected for clock skew (dated in the future), last at {at:time}",
    "past_limit": "spans of new {limit} were refused, last at {at:time} "
    "(raise the config's limits.{limit})",
    "some": "Some {loss}.",
    "all_rejected": "its spans were rejected ({reasons:, })",
    "refusing_writes": "the store is refusing writes",
    "only_probes": "it has sent only health probes, or other spans that are no request or call",
    "one_release": "Only the newest release, {version!r}, was pinned, and not {others:names}. "
    "--service-version picks another, or blends them with `all`.",
    "recent_only": "This is the recent traffic, which is judged as well as the whole. The whole, "
    "since {start:time}, gives: {verdict}.",
    # Why there can be no pass
    "no_new_release": "There is no new release yet: the newest, {version!r}, is the pinned one. "
    "Wait for one with --wait 10m, or judge this one with {version:version_flag}.",
    "rolled_back": "The pinned version came back, and no new release followed. "
    "Judge it with {version:version_flag}.",
    "may_be_back": "Version {version!r} has sent the latest spans, so it may be back. "
    "Wait with --wait 10m, or name the release with --service-version.",
    "silent": "It has been silent for {age:duration}, since {at:time}, which its rate does not "
    "explain. Restart it or its exporter, or judge old traffic with --period week.",
    "collapsed": "Traffic has collapsed: {requests:,} requests in {minutes} minutes, where the "
    "quietest like stretch had {expected:,}. If that is expected, check with --period {minutes}m. "
    "If it will last, pin again with --since and the time of the fall.",
    "rejected_share": "{share:.1%} of the spans were rejected ({reasons:, }), and may be the ones "
    "that went wrong. Fix the sender, then check with --since and the time of the fix.",
    "may_be_refused": "The newest release may be unseen: {why}.",
    "store_trouble": "The store is refusing writes, so spans are not getting in. "
    "The server's log has the cause; fix that and check again.",
    "new_environment": "Version {version!r} has begun in the new environment {name!r}, which may "
    "be this one renamed. If it is not, name the release here with --service-version.",
    "several_versions": "Several service versions are sending spans at once: {versions:names}. "
    "Choose one with --service-version, or blend them with --service-version all.",
    "one_environment": "Only {scope:scope} was judged, and not its spans in {environments:names}.",
    # A candidate and its control
    "absent": "The {role} is absent: {why}.",
    "candidate_in_doubt": "The candidate is in doubt: {why}.",
    "several_candidates": "Several versions could be the candidate: {versions:names}. "
    "Choose one with --service-version.",
    "no_candidate": "No candidate is sending beside the control {control!r}; "
    "start one, or name it with --service-version.",
    "never_together": "Versions {versions:names} were not sending at the same time.",
    "last_together": "The versions last ran together at {at:time}. "
    "Judge old traffic with --period week.",
    "since_break": "Only the run since the last break was judged; --since reads further back.",
    "candidate_stopped": "The candidate has been silent since {at:time}, "
    "while the control went on.",
    # Rollouts
    "rollout_environment": "Besides {scope:scope}, {environments:names} sent spans. "
    "Name the rollout's environment.",
    "rollout_silent": "Version {version!r} has been silent since {at:time}.",
    "rollout_superseded": "Version {version!r} looks like the stable one: "
    "{versions:names} started after it.",
    "rollout_pinned": "Version {version!r} looks like the stable one: it is pinned, and no earlier "
    f"version is sending. {_RENAME}",
    "rollout_old": "Version {version!r} looks like the stable one: it has run for over an hour, "
    f"and no earlier version is sending. {_RENAME}",
    "rollout_reused": "Another revision was rolled out as version {version!r}, so their spans mix. "
    f"{_RENAME}",
    # Why a metric was not compared
    "stated": "{why}",
    "turned_off": "off in the policy",
    "not_gated": "{why}{as_pinned}",
    "unknown_metric": "this driftgate has no such metric; upgrade it, or pin again",
    "redefined": "{redefined}",
    "not_reported": "it was not reported",
    "no_pinned_value": "{baseline} has no value for it: {why}",
    "thin_pin": "{baseline} has {why}",
    "unreported": "no span in the window reports it",
    "coverage_fell": "the share of spans that report it fell from {before:.0%} to {after:.0%}",
    "may_be_chance": "{why}, which may be chance",
    "thin_window": "{window} has {samples:sample} and needs {more:,} more",
    "from_zero": "{from_zero} {now:amount}; give it an absolute tolerance{or_again}",
    "vanished": "it held {share:percent} of {baselines} requests, and has none now",
    "unpriced_grew": "calls with no price for {models:two} went from {shares:shares}",
    "only_by_operation": "every operation has a policy of its own",
    "unknown_operations": "The policy names operations that neither side has: {names:names}.",
    "old_baseline": "This baseline has format version 1, so it allows for sampling but not "
    "for wander, and gates no client errors, traffic or renamed operations. Pin again.",
    "could_be_noise": "{move:change} could be noise",
    "no_spread": "{move:change} could be noise, and {baseline} holds no spread{or_again}",
    "typical_noise": "a typical change of {delta:+.1%} could be noise",
    "cannot_rule_out": "the evidence cannot rule out {limit:.0%} worse",
    "slow_case": "{move:movement}, which one case may do by chance",
    "like_hours": "Hours were compared with like hours: at these hours, {metric} is usually "
    "{change:+.0%} from its pinned value.",
    "odd_run": "Run {run} was far from the others in latency, so cases are not compared with it. "
    "Pin again if it met an outage.",
    "short_run": "A run made {requests:,} requests, and a pinned run made {expected:,}. "
    "Run the whole suite, or pin the smaller one with -o in place of -b.",
    # Drift, and where it comes from
    "moved": "{move:movement}",
    "typical_moved": "typically {delta:+.1%}, by {by}",
    "doubled": "{move:movement}, surely more than double",
    "changed_unit": "it moved about {factor:,.0f}-fold, which suggests a changed unit",
    "carried_by": "carried by {rows:few}",
    "moved_with": "it moved with {rows:few}",
    "row_move": "{dimension} {name!r} ({move:change})",
    "newcomers": "{new}: {rows:few}",
    "new_row": "{row.dimension} {row.name!r} ({value:amount}, {share:.0%} of samples)",
    "mix_moved": "The mix of operations moved ({name!r} {shares:shares}), so totals were compared "
    "at one mix.",
    # Causes
    "agent_time": "a request of {operation!r} spends {models:pair} in models, {tools:pair} in "
    "tools and {rest:pair} in other code, and makes {calls:pair} calls",
    "thin_sample": "The trace sample is thin, so a cause may be missed: it has {counts[0]:,} whole "
    "requests of {operation!r} for {baseline} and {counts[1]:,} for {window}.",
    "broken_traces": "{share:.0%} of the sampled traces of {operation!r} lack a span, and were "
    "left out of the causes.",
    "callees_not_followed": "Requests were not followed into other projects, which kept too few of "
    "these traces. Their time is shown in the steps that call them.",
    # Cost
    "in_model": "{model!r}: {factors:, }",
    "other_price": "new rates",
    "same_rates": "rates unchanged",
    "factors": "{factors:, }",
    "factors_and_causes": "{factors:, } ({causes:; })",
    "factor": "{name:words} {change:+.1%}",
    "same_factor": "{name:words} unchanged",
    "calls_to": "calls to {model!r} {shares:shares}",
    "cache_hits": "cache hits {shares:shares}",
    "output_share": "output's share of tokens {shares:shares}",
    "usage_moved": "calls that report all their usage went from {shares:shares}",
    "new_rates": "new rates for {models:two}",
    "repriced": "{move}, as rates changed for {models:two}",
    "rates_changed": "Rates changed for {model!r}: {how:, }.",
    "rate_moved": "{usage} {before:amount} to {after:amount}",
    "rate_origin": "priced by the {after}, not the {before}",
    "other_rates": "other classes or tiers are priced",
}
"""Templates for `str.format`, over a reason's facts and the `Terms`. `_FORMS` adds formats."""

_FORMS: dict[str, Callable[[Any], str]] = {
    "time": lambda instant: moment(to_datetime(instant)),
    "duration": duration,
    "percent": lambda share: f"{share * 100:.2g}%" if share < 0.1 else f"{share:.0%}",
    "version_flag": lambda version: f"--service-version {quoted(version)}",
    "names": listed,
    "two": lambda names: listed(names, 2),
    "few": lambda items: first_few(items, 3),
    "; ": "; ".join,
    ", ": ", ".join,
    "scope": lambda scope: scope_name(scope.project, scope.environment),
    "sample": lambda count: counted(count, "sample"),
    "amount": lambda pair: amount(*pair),
    "change": lambda move: change(*move),
    "movement": lambda move: movement(*move),
    "pair": lambda move: " -> ".join(dict.fromkeys(amount(each, move[2]) for each in move[:2])),
    "shares": lambda pair: "{:.0%} to {:.0%}".format(*pair),
    "words": lambda name: name.replace("_", " "),
}


class _Writer(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        return _FORMS[format_spec](value) if format_spec in _FORMS else format(value, format_spec)


def say(reason: Reason, terms: Terms = OF_BASELINE) -> str:
    def in_words(fact: Any) -> Any:
        if isinstance(fact, list):
            return [*map(in_words, fact)]
        return say(fact, terms) if isinstance(fact, Reason) else fact

    template = SENTENCES[reason.code]
    facts = {name: in_words(fact) for name, fact in reason.facts.items()}
    return _Writer().vformat(template, (), vars(terms) | facts)

"""Counts how checks ended, and turns the counts into tables and missed targets."""

from collections import Counter, defaultdict
from dataclasses import dataclass

UNCHANGED = "unchanged"
RED = ("drift", "inconclusive")


@dataclass(frozen=True)
class Outcome:
    """One check. `row` names the traffic, and `change` what was done to it."""

    row: str
    change: str
    verdict: str
    blockers: frozenset[str] = frozenset()
    group: str = ""
    """A part of the row, such as one agent, for `--why`."""
    named: bool = False
    """Whether the result named the operation or case that was changed."""


def outcome(row, change, result, group="", named=False):
    blocking = [("", each) for each in result.findings]
    blocking += [(f"{each.dimension} row: ", each) for each in result.breakdown if each.blocks]
    blockers = {
        f"{where}{each.metric} {each.status}"
        for where, each in blocking
        if each.status not in ("ok", "noise")
    }
    return Outcome(
        row, change, result.verdict, frozenset(blockers or [result.summary[:80]]), group, named
    )


class Outcomes:
    def __init__(self, outcomes):
        self._cells = defaultdict(list)
        for each in outcomes:
            self._cells[each.row, each.change].append(each)
        self.rows = list(dict.fromkeys(row for row, _ in self._cells))

    def count(self, row, change):
        return len(self._cells.get((row, change), ()))

    def share(self, row, change, *verdicts):
        """The percentage of a cell's checks that had one of the verdicts."""
        return _percent([each.verdict in verdicts for each in self._cells[row, change]])

    def named(self, row, change):
        return _percent([each.named for each in self._cells[row, change]])

    def red_cells(self, row):
        """The cells under `RED_COLUMNS`."""
        shares = (self.share(row, UNCHANGED, *each) for each in (RED, RED[:1], RED[1:]))
        return [row, str(self.count(row, UNCHANGED)), *shares]

    def caught_cells(self, row, change):
        """How often a change was drift, and how often it passed."""
        return [self.share(row, change, "drift"), self.share(row, change, "pass")]

    def misses(self, row, change, *, red=100, drift=(0, 100), passes=100):
        """A line for each limit that a cell breaks. `drift` is the least and the most."""
        limits = {"red": (RED, 0, red), "drift": (["drift"], *drift), "pass": (["pass"], 0, passes)}
        for name, (verdicts, least, most) in limits.items():
            if not least <= (share := self.share(row, change, *verdicts)) <= most:
                target = f"at least {least:.3g}" if share < least else f"at most {most:.3g}"
                yield f"{row}, {change}: {name} in {share:.1f}% of checks; the target is {target}%"

    def why(self):
        """Lines that say what made unchanged checks red, and in which groups."""
        for row in self.rows:
            checks = self._cells.get((row, UNCHANGED), [])
            if not (red := [each for each in checks if each.verdict != "pass"]):
                continue
            yield f"{row}: {len(red)} of {len(checks)} unchanged checks are red"
            blockers = Counter(blocker for each in red for blocker in sorted(each.blockers))
            yield from (f"  {count:4} {blocker}" for blocker, count in blockers.most_common())
            sizes = Counter(each.group for each in checks)
            for group, count in Counter(each.group for each in red if each.group).most_common():
                yield f"  {count:4} of {sizes[group]} in {group}"


RED_COLUMNS = ["Traffic", "Checks", "Unchanged is red", "As drift", "As inconclusive"]


def table(columns, rows):
    """Markdown, with percentages to one decimal place."""
    lines = [columns, ["---", *["---:"] * (len(columns) - 1)], *rows]
    cells = ([each if isinstance(each, str) else f"{each:.1f}" for each in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _percent(flags):
    return 100 * sum(flags) / len(flags)

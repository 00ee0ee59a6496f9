"""Whether the paper's claims hold. It makes no test of its own, so it cannot disagree with a table."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

from dabexp.metrics.intervals import FEWEST_PROMPTS
from dabexp.reports.comparison import Entry
from dabexp.reports.paper import DAB, PAPER, Setting, Task
from dabexp.reports.phrases import counted, listed
from dabexp.reports.significance import standard_row

HOLDS, IN_PART, UNCONTRADICTED = "Holds", "Holds in part", "Not contradicted"
UNDECIDED, MIXED, FAILS, UNTESTED = "Cannot be told", "Mixed", "Does not hold", "Not tested"
MEANINGS = {
    HOLDS: "Every rival ran in every setting. DAB is clearly better in every comparison or, where it need only be as "
    "good, never has the worse mean.",
    IN_PART: "DAB is clearly better in some comparisons, and clearly worse in none.",
    UNCONTRADICTED: "DAB need only be as good, and no comparison goes clearly against it.",
    UNDECIDED: "No comparison is clear, either way.",
    MIXED: "DAB is clearly worse in some comparisons, and clearly better in others.",
    FAILS: "DAB is clearly worse in some comparisons, and clearly better in none.",
    UNTESTED: "These runs cannot test it.",
}


@dataclass(frozen=True)
class Comparison:
    """DAB against one rival, on one measure, in one setting."""

    rival: str
    advantage: int  # 1 if DAB is clearly better, -1 if it is clearly worse, and else 0
    lead: float  # by how much DAB's mean is better
    p: float  # before the correction for many tests


@dataclass(frozen=True)
class Claim:
    text: str
    verdict: str  # a key of MEANINGS
    evidence: str


def claims_of(tasks: Sequence[Task]) -> list[Claim]:
    settings = {task.name: task.settings for task in tasks}
    return [_judged(claim, settings.get(claim.get("task"), [])) for claim in PAPER["claims"]]


def summary(claims: Sequence[Claim]) -> str:
    counts = Counter(claim.verdict for claim in claims)
    against = counts[MIXED] + counts[FAILS]
    opening = (
        f"A comparison goes clearly against {against} of the paper's {len(claims)} claims."
        if against
        else "No comparison goes clearly against the paper."
        if counts[UNTESTED] < len(claims)
        else "These runs are too small to test the paper."
    )
    tally = listed(f"“{verdict.lower()}” for {counts[verdict]}" for verdict in MEANINGS if counts[verdict])
    return f"{opening} Of its {len(claims)} claims, the verdict is {tally}."


def _judged(claim: Mapping[str, Any], settings: Sequence[Setting]) -> Claim:
    if not settings:
        return Claim(claim["text"], UNTESTED, claim.get("untested", "This task was not run."))
    by_setting = [list(_comparisons(claim, setting)) for setting in settings]
    comparisons, rivals = list(chain.from_iterable(by_setting)), _rivals(claim, settings[0])
    if not comparisons:
        needs = f"It takes scores of {listed(rivals, last='or')} on {FEWEST_PROMPTS} prompts or more."
        return Claim(claim["text"], UNTESTED, needs)
    covered = Counter(rival for found in by_setting for rival in {comparison.rival for comparison in found})
    evidence = list(_evidence(comparisons))
    if absent := [rival for rival in rivals if not covered[rival]]:
        evidence.append(f"It was not compared with {listed(absent)}.")
    if partial := [rival for rival in rivals if 0 < covered[rival] < len(settings)]:
        evidence.append(f"Some settings lack {listed(partial)}.")
    verdict = _verdict(comparisons, as_good=claim.get("as_good", False), is_whole=not (absent or partial))
    return Claim(claim["text"], verdict, " ".join(evidence))


def _rivals(claim: Mapping[str, Any], setting: Setting) -> dict[str, Entry | None]:
    if "against" in claim:
        return {name: standard_row(setting.group, settings) for name, settings in claim["against"].items()}
    return {name: entry for name, entry in setting.rows.items() if name != DAB}


def _comparisons(claim: Mapping[str, Any], setting: Setting) -> Iterator[Comparison]:
    paired = setting.paired
    for name, rival in _rivals(claim, setting).items():
        for column in setting.columns.values():
            gap = paired.from_reference(rival, column) if rival and column.name in claim["metrics"] else None
            if rival and gap and gap.p is not None:
                lead = (gap.mean or 0) * (1 if column.kind.lower_is_better else -1)  # the gap is rival minus DAB
                yield Comparison(name, paired.advantage(paired.reference, rival, column), lead, gap.p)


def _verdict(comparisons: Sequence[Comparison], as_good: bool, is_whole: bool) -> str:
    """`is_whole` says whether every rival was compared in every setting."""
    advantages = {comparison.advantage for comparison in comparisons}
    if -1 in advantages:
        return MIXED if 1 in advantages else FAILS
    if as_good:
        return HOLDS if is_whole and all(comparison.lead >= 0 for comparison in comparisons) else UNCONTRADICTED
    if 1 in advantages:
        return HOLDS if is_whole and advantages == {1} else IN_PART
    return UNDECIDED


def _evidence(comparisons: Sequence[Comparison]) -> Iterator[str]:
    totals = Counter(comparison.rival for comparison in comparisons)
    for word, advantage in (("better", 1), ("worse", -1)):
        counts = Counter(comparison.rival for comparison in comparisons if comparison.advantage == advantage)
        names = [
            rival if count == totals[rival] else f"{rival} (in {count} of {totals[rival]})"
            for rival, count in counts.items()
        ]
        if names:
            yield f"DAB is clearly {word} than {listed(names)}."
    decided = {comparison.rival for comparison in comparisons if comparison.advantage}
    if undecided := [rival for rival in totals if rival not in decided]:
        yield f"{'It' if decided else 'DAB'} cannot be told apart from {listed(undecided)}."
    ahead = sum(comparison.lead > 0 for comparison in comparisons)
    level = sum(comparison.lead == 0 for comparison in comparisons)
    same = f", and the same in {level}" * bool(level)
    yield f"It has the better mean in {ahead} of {counted(len(comparisons), 'comparison')}{same}."
    # The correction guards against chance, but it also hides differences, in DAB's favour as well as against it.
    alone = [comparison for comparison in comparisons if comparison.p <= 0.05 and not comparison.advantage]
    sides = {word: [c.rival for c in alone if (c.lead > 0) == wins] for word, wins in (("win", True), ("lose", False))}
    if also := [
        f"{word} {len(rivals)} (against {listed(dict.fromkeys(rivals))})" for word, rivals in sides.items() if rivals
    ]:
        yield f"Of the unclear ones, without the correction for many tests, it would {listed(also)}."

"""The verdict in words that cannot be misread.

They come in the order of what matters: harm, what cannot be trusted, the decision, rivals, size.
"""

from dataclasses import dataclass
from math import floor, inf, isfinite, log10

from peekproof.design.metric import Metric
from peekproof.design.registration import Registration
from peekproof.health.state import Check, undermined
from peekproof.looks.results import Alarm, Result
from peekproof.timing import DAY
from peekproof.verdicts.serving import HOW_TO_WITHDRAW
from peekproof.verdicts.verdict import Treatment, Verdict, grounds_of, harms_among, treatments_of

_MOST_CLAUSES = 3
_NO_WINNER = ("futile", "inconclusive")
_NO_FINAL_LOOK = (
    " The exposures fall short of the minimum duration, so there is no final look: a test that is "
    'meant to be this short needs "min_duration": "none".'
)


@dataclass(frozen=True)
class Situation:
    registration: Registration
    verdict: Verdict
    winner: str | None
    rivals: list[str]
    results: list[Result]
    """Those of segments too."""
    health: list[Check]
    drifted: set[tuple[str, str]]
    """The metrics and variants whose effect has changed since its decision."""
    progress: float
    blind: bool
    stopped: bool
    served: list[str]
    """The variants that units still get."""
    open_units: int
    alarms: list[Alarm]
    withdrawn: list[str]
    too_early: bool
    """Whether `min_duration` is still to be filled."""
    lifted: bool
    """Whether no more units can come, so that only the final look waits for it."""
    older: bool
    """Whether the rule has no calendar: `min_duration` then holds every look, and so do windows."""
    lagging: bool
    """Whether looks are waiting for one variant to catch up with another."""
    outweighed: list[tuple[str, str]]
    """The metrics and variants that only the allowance for an unseen failure leaves undecided."""


def summarise(situation: Situation) -> str:
    proven = {
        (r.variant, r.metric) for r in situation.results if r.verdict == "worse" and not r.segment
    }
    alarms = [a.summary for a in situation.alarms if (a.variant, a.metric) not in proven]
    if (more := len(alarms) - _MOST_CLAUSES) > 0:
        alarms[_MOST_CLAUSES:] = [f"More alarms: {more}."]
    before, advice, after = " ".join([*alarms, _verdict(situation)]).partition(HOW_TO_WITHDRAW)
    return before + advice + after.replace(f" {HOW_TO_WITHDRAW}", "")


def _verdict(situation: Situation) -> str:
    wording = _Wording(situation)
    harms = wording.harms()
    opening = f"Harm: {harms}.{wording.withdrawals()} " if harms else ""
    if situation.verdict == "invalid":
        cause = next(check for check in situation.health if check.state == "fail")
        until = "" if cause.check == "effect_drift" else " until a data problem is fixed"
        opening = f"Possible harm: {harms}. " if harms else ""
        sequel = {"effect_drift": wording.drifts, "sample_ratio": wording.dropped}.get(cause.check)
        more = sequel() if sequel else ""
        return f"{opening}Do not trust these results{until}. {cause.detail}{more}"
    warned = [check for check in situation.health if check.state == "warn" and not check.undermines]
    warnings = [check.check.replace("_", " ") for check in warned]
    doubts = f"Health warning: {', '.join(warnings)}." if warnings else ""
    doubts += "".join(f" {c.detail}" for c in warned if c.check == "event_times")
    if situation.verdict != "worse":
        parts = [opening.strip(), wording.hold(), doubts, wording.headline()]
    elif wording.undermined:
        parts = [wording.hold(), f"As measured, {harms}.", doubts]
    else:
        parts = [f"Keep {wording.control}: {harms}.", doubts]
    return " ".join(filter(None, parts)) + wording.limits()


def format_change(metric: Metric, amount: float, width: float = inf) -> str:
    """A difference with its sign: in points for a rate, else in the metric's own unit.

    It has the digits to show on which side of zero it lies, and to tell apart the ends of an
    interval of that `width`.
    """
    scale = 100 if metric.is_binary else 1
    amount, detail = amount * scale + 0.0, min(abs(amount), width or inf) * scale
    if not 1e-6 <= detail < 1e12:
        return f"{amount:+.3g}"
    return f"{amount:+,.{max(1 - floor(log10(detail)), int(abs(amount) < 100))}f}"


class _Wording:
    def __init__(self, situation: Situation) -> None:
        self.situation = situation
        self.metrics = {metric.key: metric for metric in situation.registration.metrics}
        overall = [result for result in situation.results if not result.segment]
        self.treatments = treatments_of(situation.registration, overall)
        gone = {*situation.withdrawn} - {situation.winner}
        deciding = [result for result in overall if result.role != "secondary"]
        # What a withdrawn treatment lacks is no longer awaited.
        self.deciding = [r for r in deciding if r.decision or r.variant not in gone] or deciding
        self.control = situation.registration.variants[0]
        self.undermined = undermined(situation.health)

    def hold(self) -> str:
        """Why no advice is given on some treatments."""
        now = self.situation
        names = ", ".join(
            name
            for name in self.undermined
            if name == now.winner or self.treatments[name].harms or now.verdict in _NO_WINNER
        )
        causes = " ".join(check.detail for check in now.health if check.undermines)
        if names:
            return f"Do not act on the result for {names} yet. {causes}"
        return f"Check {', '.join(self.undermined)} now. {causes}" if causes else ""

    def harms(self) -> str:
        """Every result that is `worse`, those that decide first. Only the first few get figures."""
        worse = harms_among(self.situation.results)
        worse.sort(key=lambda result: (bool(result.segment), result.role == "secondary"))
        others: dict[str, list[str]] = {}
        for result in worse[_MOST_CLAUSES:]:
            others.setdefault(result.variant, []).append(result.metric + _where(result))
        clauses = [self._harm(result) for result in worse[:_MOST_CLAUSES]]
        clauses += (f"{name} is worse on {', '.join(own)}" for name, own in others.items())
        return "; ".join(clauses)

    def _harm(self, harm: Result) -> str:
        guards = harm.role == "guardrail" and not harm.segment
        kind = "breaks a guardrail" if guards else f"is worse{_where(harm)}"
        gains = self.treatments[harm.variant].gains
        if gains and harm in self.treatments[harm.variant].harms[:1]:
            kind = f"is better on {gains[0].metric}{self._about(gains[0])} but {kind}"
        return f"{harm.variant} {kind}, as it {self._established(harm)}"

    def withdrawals(self) -> str:
        now = self.situation
        harmful = [
            name
            for name, own in self.treatments.items()
            if own.harms and name in now.served and name not in self.undermined
        ]
        return (
            f" Withdraw {', '.join(harmful)}. {HOW_TO_WITHDRAW}"
            if harmful and not now.stopped
            else ""
        )

    def dropped(self) -> str:
        """A team that takes a harmful variant out by its own flags upsets the split."""
        now = self.situation
        suspects = {a.variant for a in now.alarms} | {
            n for n, t in self.treatments.items() if t.harms
        }
        if len(self.treatments) < 2 or not (names := [n for n in now.served if n in suspects]):
            return ""
        return (
            f" If you have taken out {', '.join(names)}, record that in `withdrawn` at the "
            "experiment's `/serving` route: the split is then tested among the rest."
        )

    def drifts(self, variant: str | None = None) -> str:
        """Each deciding estimate that has changed since its decision, of one treatment or all."""
        clauses = []
        for result in grounds_of(self.deciding, variant):
            if result.decision and (result.metric, result.variant) in self.situation.drifted:
                then = format_change(
                    self.metrics[result.metric], result.decision.difference.estimate
                )
                clauses.append(
                    f"{result.variant}'s estimate for {result.metric} was {then} at the decision, "
                    f"and is now {self._seen(result)}"
                )
        return f" The effect has not held steady: {_listed(clauses)}." if clauses else ""

    def headline(self) -> str:
        now = self.situation
        # Rounded down, so that 100% is never shown early.
        sample = f"{int(round(now.progress * 100, 9))}% of the planned sample"
        if now.blind:
            if now.verdict == "inconclusive":
                return f"Stopped at {sample}, before its one look, so there is no result."
            return (
                f"Results stay hidden until the one planned look; now at {sample}.{self._waits()}"
            )
        if now.winner:
            return self._win(now.winner)
        left = [treatment for treatment in self.treatments.values() if not treatment.harms]
        left.sort(key=lambda treatment: (not treatment.gains, treatment.is_out))
        alike: dict[str, list[str]] = {}
        for treatment in left:
            alike.setdefault(self._finding(treatment), []).append(treatment.primaries[0].variant)
        findings = _listed([f"{_each_of(names)} {finding}" for finding, names in alike.items()])
        if now.verdict == "futile":
            advice = "Not worth running on" if now.stopped else "Stopping is advised"
            advice = "As measured" if self.undermined else advice
            return f"{advice}: {findings}. This does not show that there is no effect."
        if now.verdict == "inconclusive":
            return self._inconclusive(findings, sample)
        return f"No decision yet: {findings}, at {sample}.{self._waits()}"

    def _waits(self) -> str:
        now = self.situation
        if len(now.served) == 1 and not now.stopped:
            return " The test is paused: return to the split, or stop it."
        text = self._wait_for_span() if now.too_early else ""
        if now.lagging:
            text += " The variants came in turn, so looks wait: call `settle` once all are sent."
        if now.stopped:
            text += " Enrolment is closed."
        if now.open_units:
            whole = now.older or now.blind
            kind = (
                "that count only once their window closes" if whole else "with a window still open"
            )
            text += f" Units {kind}: {now.open_units:,}."
        return text

    def _wait_for_span(self) -> str:
        if self.situation.older:
            return " No look is taken until the minimum duration has passed."
        least = _days(self.situation.registration.least_span(timed=True) / DAY)
        span = min((result.span_days or 0) for result in self.deciding)
        so_far = f" ({_days(span)} so far)" if span else ""
        wait = f"the analysed exposures span the minimum duration, {least}{so_far}"
        now = self.situation
        if now.lifted:
            return "" if now.blind or now.progress < 1 else _NO_FINAL_LOOK
        text = (
            f" That look waits until {wait}."
            if now.blind
            else f" Only harm is declared until {wait}."
        )
        return text + " If no more units will come, `stop` lifts the wait." * (now.progress >= 1)

    def limits(self) -> str:
        """What the verdict rests on, where that is less than a reader would suppose."""
        now, text = self.situation, ""
        spans = [
            (result.decision or result).span_days
            for result in grounds_of(self.deciding, now.winner)
            if result.p_value is not None and (now.verdict != "worse" or result.verdict == "worse")
        ]
        span = min((span for span in spans if span is not None), default=7)
        if now.verdict != "continue" and span < 7:
            text += f" This rests on exposures that span only {_days(span)}, not a whole week."
        if unlike := [result for result in self.deciding if result.closed_windows_only]:
            text += (
                f" {unlike[0].metric} comes at other times in {unlike[0].variant} than in "
                f"{self.control}, so only units whose windows have ended are compared."
            )
        if linked := [r for r in self.deciding if r.widened_by_aliases and not r.decision]:
            text += (
                f" People sign in at other rates in {linked[0].variant} than in {self.control}, so "
                f"the range for {linked[0].metric} allows for what the rest may do unseen. More "
                "units will not narrow that part."
            )
            alarmed = {(alarm.variant, alarm.metric) for alarm in now.alarms}
            if any((result.variant, result.metric) in alarmed for result in linked):
                text += " The alarm makes no such allowance."
        for metric, variant in now.outweighed[: now.verdict in ("continue", "inconclusive")]:
            text += (
                f" These pairs would decide {metric} for {variant}, but are too few to outweigh "
                "a rare outright failure that they may have missed."
            )
            if not isfinite(sum(self.metrics[metric].limits)):
                text += " If a score cannot fall far, register its range as the `cap`."
        return text

    def _win(self, winner: str) -> str:
        treatment = self.treatments[winner]
        gain = treatment.gains[0]
        text = "As measured, " * (winner in self.undermined)
        text += f"{winner} is better than {self.control}: it {self._established(gain)}."
        if others := [result for result in treatment.primaries if result.verdict != "better"]:
            changes = " and ".join(map(self._change, others[:_MOST_CLAUSES]))
            text += f" No gain is shown where it {changes}."
        drifted = {metric for metric, variant in self.situation.drifted if variant == winner}
        if winner in self.undermined:
            return text + self.drifts(winner)
        if treatment.guardrails:
            moved = any(result.metric in drifted for result in treatment.guardrails)
            text += f" Every guardrail {'was' if moved else 'is'} safe"
            text += f" for {winner}" * (len(self.treatments) > 1) + " when decided" * moved + "."
            text += self._rises(treatment.guardrails)
        text += self._rivals(gain) + self.drifts(winner)
        # Values that are missing, even since the decision, are missing from the forecast too.
        lacks = any(
            check.lacks_values and repr(name) in check.detail
            for check in self.situation.health
            for name in self.metrics[gain.metric].inputs
        )
        if not (lacks or gain.metric in drifted) and (expected := self._expected(gain)):
            after = "After shipping" + f" {winner}" * (len(self.treatments) > 1)
            text += f" {after}, expect about {expected}, allowing for the luck in a win."
        if gain.exceeds_mde is False:
            text += " The gain is smaller than the least that you said matters."
        return text

    def _rises(self, guardrails: list[Result]) -> str:
        """Higher is better by default, so a crash rate that lacks its `direction` is `safe`."""
        rises = [
            f"{result.metric} ({self._seen(result)})"
            for result in guardrails
            if self.metrics[result.metric].sign > 0
            and result.difference
            and result.difference.estimate > 0
        ]
        return f" That counts a rise as good in {', '.join(rises)}." if rises else ""

    def _rivals(self, gain: Result) -> str:
        now, clauses = self.situation, []
        for rival in map(self.treatments.__getitem__, now.rivals):
            own = next(result for result in rival.primaries if result.metric == gain.metric)
            doubt = rival.unproven if rival.gains else []
            unsafe = f", not shown to be safe on {doubt[0].metric}" if doubt else ""
            clauses.append(f"{own.variant}{self._about(own)}{unsafe}")
        if not clauses:
            return ""
        text = f" {gain.variant} is not shown to beat {'; '.join(clauses)}."
        if now.progress < 1 and not now.stopped:
            plan = now.registration
            others = 1 - plan.shares[plan.variants.index(gain.variant)] * (not plan.paired)
            units = round((1 - now.progress) * (plan.sample_size or 0) * others)
            cost = "score" if plan.paired else f"keep {gain.variant} from"
            text += f" Running to the plan may tell, and would {cost} about {units:,} more units."
        return text

    def _expected(self, result: Result) -> str:
        """As a lift, unless the `mde` is absolute: the pages give the change in that form too."""
        metric, change = self.metrics[result.metric], result.forecast_difference
        if result.forecast and not (metric.mde and metric.mde.absolute):
            return f"{result.forecast.estimate:+.1%}"
        return format_change(metric, change.estimate) + _unit(metric) if change else ""

    def _about(self, result: Result) -> str:
        return f" (forecast {expected})" if (expected := self._expected(result)) else ""

    def _established(self, result: Result) -> str:
        """The change that bears out a verdict, even if the estimate has moved since."""
        if not (result.decision and _has_moved(result)):
            return self._change(result)
        then = self._change(result.model_copy(update={"difference": result.decision.difference}))
        return f"{then} up to the decision (the estimate is now {self._seen(result)})"

    def _seen(self, result: Result) -> str:
        assert result.difference
        metric = self.metrics[result.metric]
        return format_change(metric, result.difference.estimate) + _unit(metric)

    def _inconclusive(self, findings: str, sample: str) -> str:
        stopped = f", stopped at {sample}" if self.situation.stopped else ""
        text = f"Inconclusive{stopped}: {findings}."
        if all(result.waiting_for is None for result in self.deciding):
            text += " Any change in that range remains plausible."
        now, needed = self.situation, max((result.units_to_settle or 0) for result in self.deciding)
        if now.too_early and now.progress >= 1 and not now.older:
            text += _NO_FINAL_LOOK
        # More units would neither tame an outlier nor mend a feed.
        elif needed and not any(
            c.lacks_values or c.undermines or (c.check, c.state) == ("outliers", "warn")
            for c in now.health
        ):
            text += f" A new experiment of about {needed:,} units should settle it."
        elif self.situation.progress < 1:
            text += f" The plan called for {self.situation.registration.sample_size:,} units."
        return text

    def _finding(self, treatment: Treatment) -> str:
        first = treatment.primaries[0]
        if first.variant in self.situation.withdrawn and first.p_value is None:
            return "was withdrawn before it had a result"
        if treatment.gains:
            gain, unproven = treatment.gains[0].metric, self._change(treatment.unproven[0])
            return f"is better on {gain} but not shown to be safe, as it {unproven}"
        changes = " and ".join(map(self._change, treatment.primaries[:_MOST_CLAUSES]))
        if treatment.is_out:
            # The interval meets a stricter standard than futility, so it may still hold the `mde`.
            return f"{changes}, and is unlikely to reach the gain that matters"
        return changes

    def _change(self, result: Result) -> str:
        metric, difference = self.metrics[result.metric], result.difference
        bounds = (difference.lower, difference.upper) if difference else (None, None)
        lower, upper = bounds
        width = inf if lower is None or upper is None else upper - lower
        low, high = (None if end is None else format_change(metric, end, width) for end in bounds)
        if not low and not high:
            needs = "needed" if self.situation.stopped else "needs"
            reason = f" (it {needs} {result.waiting_for})" if result.waiting_for else ""
            return f"has no result for {metric.key}{reason}"
        unit = _unit(metric)
        if low and high:
            return f"changes {metric.key} by between {low} and {high}{unit}"
        # "-2 or more" would read as a loss of at least 2.
        end = "worst" if bool(low) == (metric.sign > 0) else "best"
        text = f"changes {metric.key} by {low or high}{unit} at {end}"
        if difference and metric.sign * difference.estimate < 0 and result.verdict != "better":
            # A one-sided test never calls a loss, however plain it is.
            text += f" (observed: {self._seen(result)})"
        return text


def _has_moved(result: Result) -> bool:
    """Whether the estimate has left the interval of the decision."""
    if not (result.difference and result.decision):
        return False
    now, then = result.difference.estimate, result.decision.difference
    return (then.lower is not None and now < then.lower) or (
        then.upper is not None and now > then.upper
    )


def _where(result: Result) -> str:
    return f" where {result.segment.name} is {result.segment.level}" if result.segment else ""


def _days(days: float) -> str:
    """Rounded down, so that a week is never claimed early."""
    amount, unit = next(
        (days * many, unit)
        for many, unit in ((1, "day"), (24, "hour"), (1440, "minute"), (86400, "second"))
        if days * many >= 1 or unit == "second"
    )
    amount = floor(round(amount * 10, 6)) / 10
    return f"{amount:g} {unit}{'s' * (amount != 1)}"


def _unit(metric: Metric) -> str:
    return " points" if metric.is_binary else ""


def _each_of(names: list[str]) -> str:
    return f"each of {', '.join(names[:-1])} and {names[-1]}" if names[1:] else names[0]


def _listed(clauses: list[str]) -> str:
    hidden = len(clauses) - _MOST_CLAUSES
    return "; ".join(clauses[:_MOST_CLAUSES] + [f"and {hidden} more"] * (hidden > 0))

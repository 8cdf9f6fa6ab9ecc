"""What a status asks people to do, on a page or in a terminal."""

import re
from datetime import datetime, timedelta

from peekproof.health.state import undermined
from peekproof.looks.results import Alarm
from peekproof.verdicts.serving import HOW_TO_WITHDRAW
from peekproof.verdicts.status import Status
from peekproof.web.wording import moment

# A nightly export may miss a night.
_SILENCE = timedelta(days=2)
_MEND = "Look into the health warning: values may be missing."


def open_alarms(status: Status) -> list[Alarm]:
    """Those that no verdict of `worse` has overtaken."""
    proven = {(r.variant, r.metric) for r in status.results if r.verdict == "worse"}
    return [alarm for alarm in status.alarms if (alarm.variant, alarm.metric) not in proven]


def summary_after_alarms(status: Status) -> str:
    """The summary opens with the alarms, which a reader who is shown them does not need twice."""
    text = status.summary
    for alarm in status.alarms:
        # Only the first says how to withdraw.
        for form in (alarm.summary, alarm.summary.removesuffix(f" {HOW_TO_WITHDRAW}")):
            text = text.removeprefix(f"{form} ")
    return re.sub(r"^More alarms: \d+\. ", "", text)


def beside_buttons(text: str) -> str:
    """A page has a button for what the words tell a program to do."""
    text = text.replace(f" {HOW_TO_WITHDRAW}", "")
    text = re.sub(r" GET /v1/\w+ lists them.*", "", text)
    return text.replace("Call `settle`", "Settle it").replace("call `settle`", "settle it")


def harmful(status: Status) -> list[str]:
    """The treatments that have an alarm, or are worse on a metric that decides."""
    proven = [r for r in status.results if r.verdict == "worse" and r.role != "secondary"]
    names = [result.variant for result in proven] + [alarm.variant for alarm in status.alarms]
    return list(dict.fromkeys(names))


def to_withdraw(status: Status) -> list[str]:
    # A treatment whose values have stopped is all the more likely to be doing harm.
    doubted = undermined([check for check in status.health if check.check != "missing_outcomes"])
    return [name for name in harmful(status) if is_served(status, name) and name not in doubted]


def in_doubt(status: Status) -> bool:
    """Whether a warning undermines the experiment's verdict, and not only a loser's."""
    doubted = undermined(status.health)
    decided = status.verdict not in ("continue", "invalid")
    return status.winner in doubted if status.winner else decided and bool(doubted)


def doubt_on_shipping(status: Status, variant: str) -> str | None:
    """Why the data do not bear out serving it to everyone."""
    if in_doubt(status):
        return "A health warning puts the verdict in doubt. Rule out its cause first."
    if variant == next(iter(status.units)):
        won = status.winner and status.winner not in harmful(status)
        return f"{status.winner} has won, and this gives up its gain." if won else None
    if variant in harmful(status):
        return f"{variant} has done worse than the control."
    if status.verdict == "invalid":
        return "A health check fails, so nothing is known of its effect."
    if variant != status.winner:
        return f"The test has not named {variant} the winner, so it may be no better, or worse."
    if any(check.state == "warn" for check in status.health):
        return "A health check warns. Make sure that its cause is harmless."
    return None


def has_gone_silent(status: Status, now: datetime | None) -> bool:
    """Whether an experiment that still needs data has stopped getting them."""
    waiting = status.state == "running" and status.verdict == "continue"
    return bool(waiting and now and status.last_event_at and is_old(status.last_event_at, now))


def is_old(latest: datetime, now: datetime) -> bool:
    return now - latest > _SILENCE


def next_step(status: Status, now: datetime | None = None, *, behind: bool = False) -> str:
    """Without `now`, as for a replayed file, nothing is said of how old the data are.

    `behind` says that looks are due on data that have come, and only wait out their `grace`.
    """
    alarmed = list(dict.fromkeys(alarm.variant for alarm in open_alarms(status)))
    if advice := _after_the_decision(status):
        return advice
    if status.verdict == "better" and status.winner in alarmed:
        return f"Ship nothing until you know why {status.winner} set off the alarm."
    if status.winner and not is_served(status, status.winner):
        return (
            f"{status.winner} has won, but was taken back. Ship it only if the fault lay "
            "elsewhere: a mended variant needs a new test."
        )
    if in_doubt(status):
        return "Decide nothing yet: the verdict holds only if the health warning proves harmless."
    if advice := _on_what_is_served(status):
        return advice
    advice = _on_the_verdict(status)
    alarmed = [variant for variant in alarmed if is_served(status, variant)]
    if alarmed and status.state == "running" and status.verdict != "worse":
        names = " and ".join(alarmed)
        first = f"Check {names} now: users may be meeting a fault. If so, withdraw {names}."
        return f"{first} {advice}" if advice else first
    return advice or _while_undecided(status, now, behind)


def is_served(status: Status, variant: str) -> bool:
    serving = status.serving
    return variant == serving.variant if serving.variant else variant not in serving.withdrawn


def _after_the_decision(status: Status) -> str | None:
    """Someone has chosen a variant, with the verdict or against it."""
    everyone, shipped = status.serving.variant, status.serving.shipped
    control = next(iter(status.units))
    if not shipped or not everyone:
        return None
    if everyone in harmful(status):
        return f"Everyone gets {everyone}, which has done worse than {control}. Withdraw it."
    if status.verdict == "invalid" and everyone != control:
        return f"Everyone gets {everyone}, but these figures are no ground for it."
    if in_doubt(status) and everyone != control:
        return f"Everyone gets {everyone}, but its result is in doubt: see the health warning."
    if everyone != shipped:
        return f"{shipped} was shipped and then taken back: everyone gets {everyone}."
    return _all_done(everyone)


def _all_done(everyone: str) -> str:
    return f"Nothing more: everyone gets {everyone}. If your own flags assign, serve it there too."


def _on_what_is_served(status: Status) -> str | None:
    """Where the usual advice would be to do what has been done, or to wait for data in vain."""
    control, *treatments = status.units
    everyone = status.serving.variant
    if not any(is_served(status, variant) for variant in treatments):
        everyone = control
    if everyone is None or status.verdict == "invalid":
        return None
    if status.state == "running" and status.verdict == "continue":
        return (
            f"Everyone gets {everyone}, so the test is paused. Return to the split, or stop it and "
            "test a mended variant under a new key."
        )
    if status.verdict == "continue" or everyone != (status.winner or control):
        return None
    if status.state == "running":
        return f"Everyone already gets {everyone}. Stop the experiment."
    return _all_done(everyone)


def _on_the_verdict(status: Status) -> str | None:
    control = next(iter(status.units))
    stop = ", and stop the experiment" if status.state == "running" else ""
    harming = {r.variant for r in status.results + status.segments if r.verdict == "worse"}
    warned = any(check.state == "warn" for check in status.health)
    match status.verdict:
        case "invalid":
            return (
                "Ship nothing on these figures. If data are only held back, send them; "
                "otherwise fix the cause and register a new experiment."
            )
        case "better" if status.winner in harming:
            return f"Weigh the harm against the gain before you ship {status.winner}."
        case "better" if warned:
            return f"Look into the health warning. If it is harmless, ship {status.winner}{stop}."
        case "better" if status.rivals and stop and status.progress < 1:
            rivals = " or ".join(status.rivals)
            return f"Ship {status.winner} now, or run on: {rivals} may yet do better."
        case "better":
            return f"Ship {status.winner}{stop}."
        case "worse" if _lacks_values(status):
            return f"Send all traffic to {control}. {_MEND} The harm may lie only in the data."
        case "worse":
            return f"Send all traffic to {control}{stop}."
        case "futile" if warned:
            return f"Look into the health warning. If it is harmless, keep {control}{stop}."
        case "futile":
            return f"Keep {control}{stop}. Spend the traffic on your next idea."
        case "inconclusive" if status.alarms:
            return f"Keep {control}."
        case "inconclusive" if _lacks_values(status):
            return f"{_MEND} A verdict may still come. Until then, keep {control}."
        case "inconclusive" if all(result.p_value is None for result in status.results):
            return f"Keep {control}, or test again: there is no result to go by."
        case "inconclusive":
            return f"Keep {control}, or decide on other grounds if the whole range is acceptable."
    return None


def _lacks_values(status: Status) -> bool:
    return any(check.lacks_values for check in status.health)


def _while_undecided(status: Status, now: datetime | None, behind: bool) -> str:
    if status.state != "running":
        if _lacks_values(status):
            return _MEND
        if behind or not status.pipeline.open_units:
            return "Call `settle` once every variant's values have been sent."
        return "Wait for the last windows to end."
    if names := " and ".join(to_withdraw(status)):
        return f"Withdraw {names}, for proven harm. The other treatments have no verdict yet."
    if behind:
        return (
            "The figures trail the data, as looks wait for values that may be on their way. "
            "Call `settle` if all have been sent."
        )
    if not status.traffic_share:
        return "The traffic share is 0%, so assignment enrols nobody new. Raise it to go on."
    if not any(status.units.values()):
        return "Start sending data."
    if has_gone_silent(status, now):
        return (
            f"Data have stopped: none has come since {moment(status.last_event_at)}. "
            "Mend what sends them, or stop the experiment."
        )
    late = any((check.check, check.state) == ("late_events", "warn") for check in status.health)
    if late or _lacks_values(status) or undermined(status.health):
        return "Look into the health warning, and keep it running meanwhile."
    return "Keep it running, and act only on a verdict or an alarm. Looking again costs nothing."

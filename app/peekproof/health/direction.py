"""Higher is better by default, so a crash rate that lacks its `direction` is judged backwards."""

import re
from collections.abc import Iterator

from peekproof.design.registration import Registration
from peekproof.health.grading import FLATTERED, SLIGHTED, Symptom, warning

# The name must end with the harm, so that `crash_free` and `errors_caught` are none.
_HARM = re.compile(
    r"(?!(.*_)?(no|non|not|without|zero|fixed|caught|found|resolved)_)(.*_)?"
    r"(crash|error|exception|fail(ure)?|timeout|latency|load_time|response_time|bounce|churn|refund"
    r"|chargeback|complaint|unsubscribe|uninstall|cancel(lation)?)(e?[sd]|led)?"
    r"(_(rate|count|pct|ms|s|sec|seconds|mean|avg|p\d+|\d+d|per_\w+))*"
)


def backward_metrics(registration: Registration) -> Iterator[Symptom]:
    for metric in registration.metrics:
        if metric.sign > 0 and _HARM.fullmatch(re.sub(r"\W", "_", metric.key.lower())):
            detail = (
                f"A rise in {metric.key} counts as a gain, though its name suggests a harm. If it "
                'is one, it needs "direction": "decrease", in a new experiment once this has units.'
            )
            verdicts = (*FLATTERED, *SLIGHTED, "worse")
            yield warning("direction", True, detail).doubting(
                [metric.key], registration.variants[1:], verdicts
            )

"""The planner's form as a registration."""

from collections.abc import Mapping

from peekproof.design.metric import Metric
from peekproof.web.forms import Fields, Form, FormFields, effect_of, entries_of, given
from peekproof.web.metric_form import definition_fields, figure_fields, is_rate

Catalogued = Mapping[str, Metric]


def registration_fields(form: Form, catalogued: Catalogued) -> Fields:
    fields = FormFields(dict(form))
    paired = fields.text("design") == "paired"
    variants, method = entries_of(form, "variant"), fields.text("method") or "anytime"
    options: dict[str, Fields] = {
        "group_sequential": {"looks": fields.number("looks"), "spending": fields.text("spending")},
        "bayesian": {"prior_sd": fields.number("prior_sd")},
    }
    return given(
        **{name: fields.text(name) for name in ("key", "hypothesis")},
        variants=[variant.text("name") or "" for variant in variants],
        weights=None if paired else [variant.number("weight") for variant in variants],
        metrics=[_metric(entry, catalogued) for entry in entries_of(form, "metric")],
        method=given(type=method, **options.get(method, {})),
        **{name: fields.text(name) for name in ("design", "source", "on_alarm")},
        **{name: fields.percent(name) for name in ("alpha", "power", "share")},
        **{name: fields.levels(name) or None for name in ("segments", "audience")},
        layer=_layer(fields),
        sides=fields.number("sides"),
        sample_size=fields.count("sample_size"),
        min_duration=_min_duration(fields),
    )


def planning_fields(form: Form) -> Fields:
    """Those that only the estimate of the duration reads."""
    fields = FormFields(dict(form))
    return given(
        units_per_day=fields.count("units_per_day"),
        first_day_share=fields.percent("first_day_share"),
    )


def _metric(entry: FormFields, catalogued: Catalogued) -> Fields:
    use, role = entry.text("use"), entry.text("role")
    if use and use not in catalogued:
        raise entry.refusal("use", f"has no metric {use!r:.120} any more. Choose another.")
    rate = catalogued[use].is_binary if use else is_rate(entry.text("type"))
    return given(
        use=use,
        key=entry.text("key"),
        **figure_fields(entry, rate) if use else definition_fields(entry),
        role=role,
        mde=effect_of(entry, rate) if role == "primary" else None,
        margin=effect_of(entry, rate) if role == "guardrail" else None,
    )


def _layer(fields: FormFields) -> Fields | None:
    key, start, end = fields.text("layer"), fields.percent("layer_from"), fields.percent("layer_to")
    if not key:
        return None
    start, end = start or 0, 1 if end is None else end
    if not 0 <= start < 1:
        raise fields.refusal("layer_from", "must be at least 0%, and below 100%.")
    if not start < end <= 1:
        raise fields.refusal("layer_to", "must be above its start, and at most 100%.")
    return {"key": key, "range": [start, end]}


def _min_duration(fields: FormFields) -> str | None:
    if (choice := fields.text("min_duration")) != "days":
        return choice
    if not (days := fields.number("min_days")) or days < 0:
        raise fields.refusal("min_days", "must be above 0.")
    return f"P{days}D"

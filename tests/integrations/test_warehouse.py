from datetime import UTC, datetime
from fractions import Fraction
from statistics import mean, variance

import numpy as np
import pytest
import sqlalchemy as sa
from scipy.stats import skew

from peekproof.design.registration import Registration
from peekproof.errors import InvalidInputError, UnavailableError
from peekproof.integrations.warehouse import statements
from peekproof.integrations.warehouse.dialects import dialect_of
from peekproof.integrations.warehouse.summary import summarise

PLAN = Registration(
    key="checkout",
    source="totals",
    variants=["control", "it's 50%: b"],
    metrics=[
        {"key": "revenue", "type": "mean", "window": "none"},
        {"key": "purchase", "type": "binary", "window": "none", "field": "bought"},
    ],
)


@pytest.fixture(scope="module", params=["postgresql", "duckdb", "sqlite"])
def url(request, tmp_path_factory):
    if request.param == "postgresql":
        return request.getfixturevalue("postgres").new_database()
    return f"{request.param}:///{tmp_path_factory.mktemp('warehouse') / 'data.db'}"


def rows(*rows):
    """A query of (unit, variant, revenue, bought), each written as SQL."""
    selects = (
        f"SELECT {u} AS unit, {v} AS variant, {r} AS revenue, {b} AS bought" for u, v, r, b in rows
    )
    return " UNION ALL ".join(selects)


@pytest.mark.parametrize("offsets", [(0, 0), (90, -90), (1e9, 0), (1e12, -1e9)])
def test_moments_are_right_however_far_from_zero(url, offsets):
    rng = np.random.default_rng(7)
    arms = {
        v: offset + rng.lognormal(0, 0.7, 200)
        for v, offset in zip(PLAN.variants, offsets, strict=True)
    }
    table = sa.Table(
        "t", sa.MetaData(), sa.Column("variant", sa.Text), sa.Column("revenue", sa.Double)
    )
    engine = sa.create_engine(url.replace("postgresql", "postgresql+psycopg"))
    with engine.begin() as connection:
        connection.execute(sa.schema.DropTable(table, if_exists=True))
        connection.execute(sa.schema.CreateTable(table))
        connection.execute(table.insert().values([(v, float(x)) for v in arms for x in arms[v]]))
    engine.dispose()

    summary = summarise(url, "SELECT * FROM t", PLAN)
    for (variant, values), offset in zip(arms.items(), offsets, strict=True):
        arm, exact = summary.totals["revenue"][variant], list(map(Fraction, values))
        assert arm.n == 200
        assert arm.mean == pytest.approx(float(mean(exact)), rel=1e-14)
        assert arm.variance == pytest.approx(float(variance(exact)), rel=1e-9)
        assert arm.skewness == pytest.approx(skew(values - offset), rel=1e-7)
    assert list(summary.totals) == ["revenue"]
    assert len(summary.warnings) == 2


def test_integers_booleans_and_an_empty_variant(url):
    query = rows(*((n, "'control'", 10**9 + n, n == 1) for n in (1, 2, 3)))
    totals = summarise(url, query, PLAN).totals
    control, treatment = totals["revenue"].values()
    assert (control.mean, control.variance, treatment.n) == (10**9 + 2, 1, 0)
    assert totals["purchase"]["control"].mean == pytest.approx(1 / 3)


def test_equal_values_have_exactly_no_variance(url):
    query = rows(*((n, "'control'", 9.99, 0) for n in range(12)))
    arm = summarise(url, query, PLAN).totals["revenue"]["control"]
    assert (arm.mean, arm.variance) == (9.99, 0)


def test_the_query_may_be_written_as_people_write_them(url):
    cast = "2" if url.startswith("sqlite") else "'2'::int"
    query = f"""-- Note: 100% of :units
        WITH people AS (SELECT 1 AS "UNIT", 'it''s 50%: b' AS Variant, {cast} AS "Revenue")
        SELECT * FROM people WHERE ' :x \\:y' LIKE '% :x _:y' ORDER BY 1; -- done
    """
    assert summarise(url, query, PLAN).totals["revenue"]["it's 50%: b"].mean == 2


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        ((1, "'control'", 1, 1), "has 2 rows"),
        ((1, "'it''s 50%: b'", 1, 1), "has 2 rows"),
        ((2, "'pink'", 1, 1), "Unknown variant 'pink'"),
        ((2, "NULL", 1, 1), "Unknown variant None"),
        ((2, "'control'", "NULL", 1), "'revenue' in 'control' is NULL for 1 of 2"),
        ((2, "'control'", 1e60, 1), "finite number"),
        ((2, "'control'", 1, 7), "is binary"),
        ((2, "'control'", 1, 0.4), "is binary"),
    ],
)
def test_wrong_rows_are_refused(url, second, cause):
    with pytest.raises(InvalidInputError, match=cause):
        summarise(url, rows((1, "'control'", 1, 0), second), PLAN)


def test_a_wrong_query_or_url_is_explained(url):
    with pytest.raises(InvalidInputError, match="must return `variant`"):
        summarise(url, "SELECT 1 AS revenue", PLAN)
    with pytest.raises(UnavailableError, match="nowhere"):
        summarise(url, "SELECT * FROM nowhere", PLAN)
    for wrong, advice in [("warehouse", "SQLAlchemy URL"), ("unheard://", "driver")]:
        with pytest.raises(InvalidInputError, match=advice):
            summarise(wrong, "SELECT 1", PLAN)


def test_text_that_is_a_number_or_a_truth_is_read(url):
    texts = [("'12.50'", "'t'"), ("'-5e-1'", "'YES'"), ("'3'", "'no'"), ("'1'", "'1'")]
    query = rows(*((n, "'control'", *text) for n, text in enumerate(texts)))
    totals = summarise(url, query, PLAN).totals
    assert [arms["control"].mean for arms in totals.values()] == [4, 0.75]


@pytest.mark.parametrize(
    "text", [("'1,200.50'", "'1'"), ("'$5'", "'1'"), ("''", "'1'"), ("'1'", "'maybe'")]
)
def test_other_text_is_refused(url, text):
    with pytest.raises((InvalidInputError, UnavailableError), match=r"is not|invalid|convert"):
        summarise(url, rows((1, "'control'", "'1'", "'0'"), (2, "'control'", *text)), PLAN)


def test_a_column_that_ignores_case_merges_no_unit_and_no_variant(tmp_path):
    url = f"sqlite:///{tmp_path}/data.db"
    query = (
        "SELECT unit COLLATE NOCASE AS unit, variant COLLATE NOCASE AS variant, bought FROM ({})"
    )
    first = ("'a1'", "'control'", 1, 1)
    totals = summarise(url, query.format(rows(first, ("'A1'", "'control'", 1, 0))), PLAN).totals
    assert totals["purchase"]["control"].n == 2
    with pytest.raises(InvalidInputError, match="Unknown variant 'Control'"):
        summarise(url, query.format(rows(first, ("'b'", "'Control'", 1, 0))), PLAN)


@pytest.mark.parametrize(
    ("kind", "ended", "still_open"),
    [
        ("TIMESTAMP", "2026-03-05 11:59:00", "2026-03-05 12:01:00"),
        ("TIMESTAMPTZ", "2026-03-05T13:59:00+02:00", "2026-03-05T07:01:00-05:00"),
        ("DATE", "2026-03-04", "2026-03-05"),
        ("VARCHAR", "2026-03-04", "2026-03-05"),
    ],
)
def test_units_whose_window_is_open_are_left_out(url, kind, ended, still_open):
    def summary(*times):
        kinds = ("{}" if url.startswith("sqlite") else f"CAST({{}} AS {kind})",) * len(times)
        query = " UNION ALL ".join(
            f"SELECT {unit} AS unit, 'control' AS variant, {value} AS revenue, {time} AS exposed_at"
            for unit, (value, time) in enumerate(
                zip((5, "NULL"), map(str.format, kinds, times), strict=True)
            )
        )
        return summarise(url, query, PLAN, {"revenue": datetime(2026, 3, 5, 12, tzinfo=UTC)})

    control = summary(repr(ended), repr(still_open)).totals["revenue"]["control"]
    assert (control.n, control.mean) == (1, 5)
    with pytest.raises(InvalidInputError, match="`exposed_at` is NULL"):
        summary(repr(ended), "NULL")


@pytest.mark.parametrize("time", ["'12/28/2026'", "'1798416000'", "'March 6, 2026'"])
def test_text_that_does_not_sort_by_time_is_no_time(url, time):
    query = f"SELECT 'control' AS variant, 5 AS revenue, CAST({time} AS VARCHAR) AS exposed_at"
    with pytest.raises(InvalidInputError, match="text that begins YYYY-MM-DD"):
        summarise(url, query, PLAN, {"revenue": datetime(2026, 3, 5, 12, tzinfo=UTC)})


def test_a_rate_of_everyone_is_questioned(url):
    (warning,) = summarise(url, rows((1, "'control'", 1, 1), (2, "'control'", 1, 1)), PLAN).warnings
    assert "'purchase' is 1 for every unit" in warning


def test_redshifts_form_reads_booleans_and_numbers_on_postgresql(postgres, monkeypatch):
    monkeypatch.setattr(statements, "dialect_of", lambda _: dialect_of("redshift"))
    url = postgres.new_database()
    for yes, no in (("true", "false"), (1, 0), (1.0, 0.0)):
        query = rows((1, "'control'", 1, yes), (2, "'control'", 1, no))
        assert summarise(url, query, PLAN).totals["purchase"]["control"].mean == 0.5
    with pytest.raises(InvalidInputError, match="is not 0, 1 or a boolean"):
        summarise(url, rows((1, "'control'", 1, 0.4)), PLAN)

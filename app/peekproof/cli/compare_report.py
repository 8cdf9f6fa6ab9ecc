"""A comparison as text for the terminal."""

from rich.console import Console

from peekproof.cli.terminal import table_of
from peekproof.comparison.reply import Comparison
from peekproof.comparison.summary import amount, p_text


def show_comparison(comparison: Comparison, console: Console) -> None:
    def show_table(titles: list[str], rows: list[list[str]]) -> None:
        console.print("", table_of(titles, rows))

    def number(value: float | None) -> str:
        return "unknown" if value is None else f"{value:.5g}"

    def bound(value: float | None, endless: str) -> str:
        return endless if value is None else amount(value, comparison.measure)

    if comparison.read:
        console.print(comparison.read, end="\n\n", soft_wrap=True)
    console.print(comparison.summary, style="bold", soft_wrap=True)
    ranks = comparison.mean_ranks or {}
    show_table(
        ["Model", "Scores", "Mean", *(["Mean rank"] if ranks else [])],
        [
            [
                entry.name + (" (control)" if entry.name == comparison.control else ""),
                f"{entry.n:,}",
                number(entry.mean),
                *([f"{ranks[entry.name]:.3f}"] if ranks else []),
            ]
            for entry in sorted(comparison.entries, key=lambda entry: ranks.get(entry.name, 0))
        ],
    )
    if comparison.pairs:
        unit = {"rate": "Points", "mean_rank": "Ranks"}.get(comparison.measure, "Difference")
        show_table(
            ["Pair", unit, "Interval", "Corrected p", "Verdict"],
            [
                [
                    f"{pair.b} vs {pair.a}",
                    amount(pair.difference.estimate, comparison.measure),
                    f"{bound(pair.difference.lower, '-inf')} to "
                    f"{bound(pair.difference.upper, '+inf')}",
                    "unknown" if pair.p_value is None else f"{pair.p_value:.3g}",
                    pair.verdict,
                ]
                for pair in comparison.pairs
            ],
        )
    facts = [f"{comparison.test}, {comparison.design} design"]
    if comparison.statistic is not None:
        facts.append(f"statistic {number(comparison.statistic)}")
    if comparison.p_value is not None:
        facts.append(p_text(comparison.p_value))
    if comparison.critical_difference:
        facts.append(f"critical difference {comparison.critical_difference:.3f}")
    notes = [f"Note: {warning}" for warning in comparison.warnings]
    lines = ["", f"Test: {', '.join(facts)}. {comparison.why}", *notes, comparison.validity]
    console.print("\n".join(lines), soft_wrap=True)

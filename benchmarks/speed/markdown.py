"""Results as Markdown tables."""

from collections.abc import Iterable

from .results import Goal, Table

_TIMES = "\N{MULTIPLICATION SIGN}"


def details(name: str, table: Table) -> str:
    rows = [
        (
            contender,
            f"{table.median(contender):,.0f}",
            f"{min(rates):,.0f} to {max(rates):,.0f}",
            table.labels[contender],
        )
        for contender, rates in table.rates.items()
    ]
    rows += [(contender, "not run", "", reason) for contender, reason in table.missing.items()]
    grid = _grid(("Contender", table.unit, "Range", "Settings"), rows)
    return f"### {table.title} (`{name}`)\n\n{grid}\n{table.method}\n"


def summary(tables: dict[str, Table]) -> str:
    rows = [_goal_row(table, goal) for table in tables.values() for goal in table.goals]
    grid = _grid(("Work", "Timed", "Against", "Ratio", "Target", "Outcome"), rows)
    by_setting: dict[str, list[str]] = {}
    for name, table in tables.items():
        by_setting.setdefault(table.setting, []).append(f"`{name}`")
    settings = "".join(
        f"{setting}{': ' + ', '.join(names) if len(by_setting) > 1 else ''}.\n"
        for setting, names in by_setting.items()
    )
    return f"### Ratios\n\n{grid}\n{settings}"


def times(ratio: float, digits: int = 2) -> str:
    return f"{ratio:.{digits}f}{_TIMES}"


def _goal_row(table: Table, goal: Goal) -> tuple[str, ...]:
    target = "" if goal.reach is None else "ahead" if goal.reach == 1 else f"{goal.reach:g}{_TIMES}"
    ours, rival, ratio = _with_rate(table, goal.ours), table.rival(goal), table.ratio(goal)
    if rival is None or ratio is None:
        return table.title, ours, goal.against[0], "", target, "not run"
    outcome = ""
    if goal.reach:
        outcome = "met" if ratio >= goal.reach else f"short by {1 - ratio / goal.reach:.1%}"
    if absent := [name for name in goal.against if name in table.missing]:
        outcome += f", without {' and '.join(absent)}"
    return table.title, ours, _with_rate(table, rival), times(ratio), target, outcome


def _with_rate(table: Table, contender: str) -> str:
    return f"{contender}, {table.median(contender):,.0f}"


def _grid(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [f"| {' | '.join(row)} |\n" for row in (head, *rows)]
    return "".join([lines[0], "|---" * len(head) + "|\n", *lines[1:]])

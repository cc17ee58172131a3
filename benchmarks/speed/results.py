"""What a run measures, and the JSON file that keeps it."""

import dataclasses
import json
import statistics
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Goal:
    """The ratio of `ours` to the quickest of `against`, which should come to `reach`."""

    ours: str
    against: list[str]
    reach: float | None = None


@dataclass
class Table:
    rates: dict[str, list[float]]  # For each contender, one for each round.
    missing: dict[str, str]  # Why a contender did not run.
    goals: list[Goal]
    method: str
    unit: str = "images/s"
    title: str = ""
    setting: str = ""  # The machine and the build.
    labels: dict[str, str] = field(default_factory=dict)  # How each peer is set up.

    def median(self, contender: str) -> float:
        return statistics.median(self.rates[contender])

    def rival(self, goal: Goal) -> str | None:
        return max(filter(self.rates.__contains__, goal.against), key=self.median, default=None)

    def ratio(self, goal: Goal) -> float | None:
        rival = self.rival(goal)
        return self.median(goal.ours) / self.median(rival) if rival else None


def save(tables: dict[str, Table], path: Path) -> None:
    plain = {name: dataclasses.asdict(table) for name, table in tables.items()}
    path.write_text(json.dumps(plain, indent=1) + "\n")


def load(path: Path) -> dict[str, Table]:
    return {
        name: Table(**table | {"goals": [Goal(**goal) for goal in table["goals"]]})
        for name, table in json.loads(path.read_text()).items()
    }

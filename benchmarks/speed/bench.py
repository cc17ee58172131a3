"""What every comparison needs: the corpora, the run's settings, and the ways to time."""

import dataclasses
import json
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .contenders.common import CORES
from .corpora import Corpora
from .results import Goal, Table
from .timing import SCRATCH, Contender, Process, Timings, alternate, empty

OURS = "Shardline"
PEERS = "peers"  # Their environment.


@dataclass(frozen=True)
class Bench:
    corpora: Corpora
    work: Path
    rounds: int
    quick: bool
    variants: bool  # Whether to time the peers' slower settings too.
    only_ours: bool

    @property
    def scratch(self) -> Path:
        return SCRATCH

    def job(self, source: Path, images_per_core: int) -> Path:
        """A source for one timed job."""
        return self.corpora.repeated(source, images_per_core * CORES // (4 if self.quick else 1))

    def tuned(self, best: Contender, *changes: dict[str, Any]) -> list[Contender]:
        """A peer at the best settings found, and on request at each of those that lost to them."""
        if self.only_ours:
            return []
        others = [
            dataclasses.replace(
                best, name=f"{best.name} with {_spelled(change)}", arguments=best.arguments | change
            )
            for change in changes
        ]
        return [best, *others] if self.variants else [best]

    def take_turns(
        self,
        contenders: list[Contender],
        goals: list[Goal],
        method: str,
        seconds: float = 1.0,
        stride: int = 1,
    ) -> Table:
        seconds /= 3 if self.quick else 1
        timings = alternate(contenders, self.work, self.rounds, seconds, stride)
        return _table(contenders, timings, goals, method)

    def race_on_beam(
        self, contenders: list[Contender], goals: list[Goal], method: str, source: Path, tiny: Path
    ) -> Table:
        race = {
            "contenders": [dataclasses.asdict(contender) for contender in contenders],
            "source": source,
            "tiny": tiny,
            "scratch": empty(self.scratch),
            "rounds": self.rounds,
        }
        log = empty(self.work / "logs") / "beam.log"
        arguments = [json.dumps(race, default=str)]
        with closing(Process(sys.executable, "beam_race", arguments, log)) as process:
            return _table(contenders, Timings(process.answer()), goals, method)


def names(contenders: list[Contender]) -> list[str]:
    return [contender.name for contender in contenders]


def _table(contenders: list[Contender], timings: Timings, goals: list[Goal], method: str) -> Table:
    labels = {contender.name: _spelled(contender.arguments) for contender in contenders}
    goals = [goal for goal in goals if goal.against]
    return Table(timings.rates, timings.missing, goals, method, labels=labels)


def _spelled(arguments: dict[str, Any]) -> str:
    return ", ".join(
        f"{name}={value}"
        for name, value in arguments.items()
        if not isinstance(value, Path) and name not in ("batch_size", "url", "command", "amount")
    )

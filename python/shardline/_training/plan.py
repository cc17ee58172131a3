"""A run's plan, which the engine makes: see cpp/shardline/run/plan.h."""

import dataclasses
import json
import math
import time
from collections.abc import Sequence

from shardline import _engine
from shardline._base.escapes import unescape
from shardline._base.tasks import Workers
from shardline._base.types import Callback, JsonObject, ModelFunction
from shardline._options import Options, Runtime

__all__ = ["Options", "Plan", "Runtime", "make_plan", "option_changes"]


@dataclasses.dataclass(frozen=True)
class Plan:
    dataset: str
    output: str
    options: Options
    runtime: Runtime
    reason: str = ""  # For the model, if the engine chose it.
    earlier_model: str = ""  # The folder that `options.weights` stands for, if it names a run.
    inherits_model: bool = False  # That one's card named the model, and the user did not.
    previous: str = ""  # The accepted run of its series, which it is compared with.
    in_series: bool = False  # From `run`: it is audited, and may become what OUTPUT means.
    steps: Sequence[JsonObject] = ()  # Of a search, as cpp/shardline/run/model_choice.h has them.
    found: JsonObject | None = None  # What the search found: see search/record.py.
    deadline: float = math.inf  # As `time.time` counts.
    # From Python, `model=` may be a function. `options.model` then holds its name.
    model_function: ModelFunction | None = None
    callbacks: Sequence[Callback] = ()
    workers: Workers | None = None  # Other machines that compute features.

    @classmethod
    def from_json(cls, plan: JsonObject, job: JsonObject | None = None) -> "Plan":
        """`job` may hold code, which JSON cannot."""
        job, limit = job or {}, plan["runtime"]["time_limit"] or math.inf
        return cls(
            dataset=unescape(plan["dataset"]),
            output=unescape(plan["output"]),
            options=Options(**plan["options"]),
            runtime=Runtime(**plan["runtime"]),
            reason=plan["reason"],
            earlier_model=unescape(plan["earlier_model"]),
            inherits_model=plan["inherits_model"],
            previous=unescape(plan["previous"]),
            in_series=plan["in_series"],
            steps=plan["steps"],
            deadline=job.get("started", time.time()) + limit,
            model_function=job.get("model_function"),
            callbacks=job.get("callbacks", ()),
            workers=job.get("workers"),
        )

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()

    def for_another_process(self) -> "Plan":
        return dataclasses.replace(self, callbacks=(), workers=None)


def make_plan(request: JsonObject, **facts: object) -> JsonObject:
    """A fact that is left out is that of one CPU, and of photos."""
    outage = Runtime(**request["runtime"]).outage
    return dict(json.loads(_engine.native().plan(json.dumps(request), json.dumps(facts), outage)))


def option_changes(saved: JsonObject, now: JsonObject, used: JsonObject | None = None) -> list[str]:
    """What makes `now` other work than `saved`, in words.

    An option that either lacks has the value that was in force before it existed. `used` holds
    what became of those that `saved` left open, and asking for that very value is no change.
    """
    fields = dataclasses.fields(Options)
    former = {f.name: f.default for f in fields if f.default is not dataclasses.MISSING}
    before, after = former | dict(saved), former | dict(now)
    return [
        f"{name.replace('_', '-')} was {before.get(name)}, now {after.get(name)}"
        for name in after | before
        if after.get(name) not in (before.get(name), (used or before).get(name))
    ]

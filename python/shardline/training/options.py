"""A training job. The engine declares its options, in job/training/train_options.h."""

import dataclasses
from collections.abc import Sequence

from shardline._base.escapes import unescape
from shardline.commands import Callback, ModelFunction
from shardline.errors import UsageError
from shardline.options import Options, Runtime
from shardline.training.json_object import JsonObject

__all__ = ["Callback", "Job", "Options", "Runtime", "option_changes", "validates"]


@dataclasses.dataclass(frozen=True)
class Job:
    dataset: str
    output: str
    options: Options
    runtime: Runtime
    # From Python, `model=` may be a function. `options.model` then holds its name.
    model_function: ModelFunction | None = None
    callbacks: Sequence[Callback] = ()
    # The options that were given, if --model auto has yet to choose. `options` are then stand-ins.
    undecided: JsonObject | None = None
    inherits_model: bool = False  # Its name is from the card of `options.weights`.
    default_batch: bool = False  # The batch size was not given, and suits one device.
    # These two paths are still escaped, as JSON holds them.
    weights_run: str = ""  # The run that `options.weights` stands for, if that holds several.
    previous: str = ""  # The run to compare this one with.
    audits: bool = False  # Look for leaks and wrong labels, if every image's features are at hand.

    @classmethod
    def from_description(cls, description: JsonObject) -> "Job":
        try:
            return cls(
                unescape(description["dataset"]),
                unescape(description["output"]),
                Options(**description["options"]),
                Runtime(**description["runtime"]),
                description.get("model_function"),
                description.get("callbacks", ()),
                description.get("undecided"),
                description.get("inherits_model", False),
                description.get("default_batch", False),
                description.get("weights_run", ""),
                description.get("previous", ""),
                description.get("audits", False),
            )
        except (KeyError, TypeError) as error:
            raise UsageError(f"the job description is malformed: {error}") from error


def validates(options: Options, epoch: int) -> bool:
    """Whether that epoch ends with a validation."""
    return epoch % options.validate_every == 0 or epoch == options.epochs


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

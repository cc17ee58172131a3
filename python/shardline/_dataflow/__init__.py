"""Runs Beam pipelines, here or on Dataflow. Needs the `beam` extra."""

from collections.abc import Callable

from shardline._base.errors import missing_package
from shardline._base.tasks import Tasks
from shardline._base.types import JsonObject


def runner_for(
    request: JsonObject, work: str, out: str, reads: list[str]
) -> Callable[[Tasks], None]:
    """See `Launcher`. Beam is loaded only now."""
    try:
        from shardline._dataflow.tasks import Launcher
    except ImportError as error:
        raise missing_package(error, "beam") from error
    return Launcher(dict(request), work, out, reads).run

"""`predict --out`: a folder of answers, in shards that are each written whole or not at all.

inputs/ holds the listing, a file for each shard, and plan.json commits it. So whoever resumes, and
every Beam worker, works on the same images, whatever has become of their folders since.
"""

import hashlib
import json
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

from shardline._base.console import say
from shardline._base.progress import Progress
from shardline.errors import ShardlineError
from shardline.serving.answers import CSV_HEADER, LINE_OF
from shardline.serving.prediction.inputs import Input, batched
from shardline.serving.prediction.predictor import Predictor
from shardline.storage.folders import Folder

IMAGES_IN_A_SHARD = 4096

_PLAN = "plan.json"
_FAILURES = "failures"
_VARIABLES_INDEX = "variables/variables.index"  # It holds a checksum of each weight.


@dataclass(frozen=True)
class Request:
    """What decides the rows."""

    model: str  # A fingerprint.
    inputs: list[Any]  # The paths, and then --split, --root and --path-column.
    format: str
    top: int

    @property
    def places(self) -> list[str]:
        paths, _, root, _ = self.inputs
        return [*paths, root] if root else list(paths)


@dataclass(frozen=True)
class Plan:
    request: Request
    images: int
    shards: int
    batch_size: int

    def file(self, shard: int) -> str:
        return f"predictions-{shard:05}-of-{self.shards:05}.{self.request.format}"

    def images_in(self, shard: int) -> int:
        return min(IMAGES_IN_A_SHARD, self.images - shard * IMAGES_IN_A_SHARD)


def fingerprint(predictor: Predictor) -> str:
    with predictor.folder.read(_VARIABLES_INDEX) as path:
        content = path.read_bytes() + predictor.card.to_json().encode()
    return hashlib.sha256(content).hexdigest()[:16]


def begin(
    out: Folder, request: Request, batch_size: int, list_inputs: Callable[[], Iterable[Input]]
) -> Plan:
    if out.has(_PLAN):
        return _resume(out, request)
    if any(not name.startswith("inputs/") for name in out.names()):
        raise ShardlineError(f"{out} holds other files. Give --out a new or empty folder")
    images = shards = 0
    with Progress("Listing the images") as progress:
        for inputs in batched(list_inputs(), IMAGES_IN_A_SHARD):
            out.write_text(_inputs_file(shards), json.dumps(inputs))
            images, shards = images + len(inputs), shards + 1
            progress.note = f"{images:,} found"
    plan = Plan(request, images, shards, batch_size)
    if images:
        out.write_text(_PLAN, json.dumps(asdict(plan), indent=2))
    return plan


def unfinished(out: Folder, plan: Plan) -> list[int]:
    there = set(out.names())
    return [shard for shard in range(plan.shards) if plan.file(shard) not in there]


def write(
    out: Folder,
    plan: Plan,
    shard: int,
    predictor: Predictor,
    advance: Callable[[int], None] = lambda count: None,
) -> None:
    with out.read(_inputs_file(shard)) as path:
        inputs = json.loads(path.read_bytes())
    lines, failed = [CSV_HEADER] if plan.request.format == "csv" else [], 0
    for rows in predictor.rows(inputs):
        lines += map(LINE_OF[plan.request.format], rows)
        failed += sum("error" in row for row in rows)
        advance(len(rows))
    _note_failures(out / _FAILURES / f"{shard:05}", failed)
    out.write_text(plan.file(shard), "".join(lines))


def failures(out: Folder) -> int:
    """How many images could not be read. Each shard that has any leaves its count in a name."""
    return sum(int(name.partition("/")[2]) for name in (out / _FAILURES).names())


def _note_failures(notes: Folder, failed: int) -> None:
    """An attempt that was killed before it wrote its shard may have left another count."""
    for name in set(notes.names()) - {str(failed)}:
        notes.delete(name)
    if failed:
        notes.write_text(str(failed), "")


def _inputs_file(shard: int) -> str:
    return f"inputs/{shard:05}.json"


def _resume(out: Folder, request: Request) -> Plan:
    try:
        with out.read(_PLAN) as path:
            fields = json.loads(path.read_bytes())
        plan = Plan(**fields | {"request": Request(**fields["request"])})
    except (KeyError, TypeError, ValueError) as error:
        raise ShardlineError(
            f"{out}/{_PLAN} is not one of ours. Give --out a new folder"
        ) from error
    if changed := [
        key for key, value in asdict(request).items() if asdict(plan.request)[key] != value
    ]:
        raise ShardlineError(
            f"{out} holds answers from before a change of {' and '.join(changed)}. "
            "Give --out a new folder"
        )
    say(
        f"Going on with the {plan.images:,} images that were listed in {out}. "
        "For images added since, give a new --out"
    )
    return plan

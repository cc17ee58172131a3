"""`predict --out`: a folder of answers, in shards that are each written whole or not at all.

Every run lists the images afresh. A shard's key is a hash of all that decides its rows: the model,
the options, and each image with its version. plan.json holds the keys, and a shard whose key has
changed is deleted and written again, with the rows that are still right carried over.

    inputs/KEY.json         the shard's images, which is all that a Beam worker needs
    inputs/KEY.kept.json    for each, null or its line and whether that is an error
    inputs/KEY.done.json    the receipt, which is written just before the shard
"""

import contextlib
import hashlib
import json
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from shardline._base.console import say
from shardline._base.errors import ShardlineError
from shardline._base.progress import Progress
from shardline._serving.answers import Row, header_of, line_of
from shardline._serving.prediction.inputs import Input, batched, exists
from shardline._serving.prediction.predictor import Predictor
from shardline._storage import lock
from shardline._storage.folders import Folder

IMAGES_IN_A_SHARD = 4096

_PLAN = "plan.json"
_KEYED = re.compile(r"inputs/([0-9a-f]{32})(\.kept|\.done)?\.json")
_OF_RELEASE_0_2 = re.compile(r"inputs/\d{5,}\.json|failures/\d{5,}/\d+")
_OURS = re.compile(rf"predictions-\d+-of-\d+\.(csv|jsonl)|{_OF_RELEASE_0_2.pattern}")


@dataclass(frozen=True)
class Question:
    model: str  # A fingerprint.
    inputs: list[Any]  # The paths, and then --split, --root and --path-column.
    format: str
    top: int

    @property
    def row_key(self) -> list[object]:
        """What decides an image's row, besides the image."""
        return [self.model, self.format, self.top]


class Shard(NamedTuple):
    file: str
    key: str
    model: str
    format: str

    def part(self, kind: str = "") -> str:
        return f"inputs/{self.key}{kind}.json"


class Receipt(NamedTuple):
    sha256: str  # Of the shard.
    failed: list[int]  # The rows that hold an error.
    retry: list[int]  # Rows that may come out otherwise although their image has not changed.


@dataclass(frozen=True)
class Sharding:
    request: Question
    images: int
    shards: int
    batch_size: int
    # Release 0.2 noted no versions, so its plan has no keys and none of its rows is trusted.
    keys: list[str] = field(default_factory=list)
    obsolete: list[str] = field(default_factory=list)  # Files of the plan before, yet to go.

    def file(self, shard: int) -> str:
        return f"predictions-{shard:05}-of-{self.shards:05}.{self.request.format}"

    @property
    def files(self) -> list[str]:
        return [self.file(shard) for shard in range(self.shards)]

    @property
    def keyed(self) -> list[Shard]:
        model, format = self.request.model, self.request.format
        return [Shard(self.file(i), key, model, format) for i, key in enumerate(self.keys)]


class Work(NamedTuple):
    plan: Sharding
    left: dict[Shard, int]  # With the number of its images that have no row yet.


def begin(out: Folder, request: Question, batch_size: int, inputs: Iterable[Input]) -> Work:
    """Afterwards `out` holds no row that is out of date. The caller has the lock on it."""
    old = _previous_plan(out, request)
    reusable = old.request.row_key == request.row_key
    # The last digits of an answer may depend on the batch that it is in.
    plan = _list(
        out,
        Sharding(request, 0, 0, old.batch_size if reusable and old.keys else batch_size),
        inputs,
    )
    if not plan.images:
        return Work(plan, {})

    there = set(out.names())
    if foreign := there.intersection(plan.files) - set(old.files):
        raise _not_ours(out, min(foreign))
    same = (shard for shard in set(old.keyed) & set(plan.keyed) if shard.file in there)
    finished = {shard for shard in same if not _receipt(out, shard).retry}
    with _rows_by_input() as known, Progress("Comparing with the earlier answers"):
        for shard in set(old.keyed) - finished:
            rows = _rows_of(out, shard, there)  # It also stops at a file that was edited.
            known.executemany("INSERT OR REPLACE INTO rows VALUES (?, ?)", rows if reusable else ())
        left = {s: _carry_over(out, s, known) for s in plan.keyed if s not in finished}

    obsolete = there.intersection(old.files) - {shard.file for shard in finished}
    if old.shards and not old.keys:
        obsolete.update(filter(_OF_RELEASE_0_2.fullmatch, there))
    if obsolete or plan != old:
        _commit(out, replace(plan, obsolete=sorted(obsolete)))
    for name in there:
        if (match := _KEYED.fullmatch(name)) and match[1] not in plan.keys:
            out.delete(name)
    if old.shards:
        new = sum(left.values())
        say(f"{out} has up-to-date rows for {plan.images - new:,} images, and {new:,} need one")
    return Work(plan, left)


def unfinished(out: Folder, shards: Iterable[Shard]) -> list[Shard]:
    there = set(out.names())
    return [shard for shard in shards if shard.file not in there]


def write(
    out: Folder,
    shard: Shard,
    predictor: Predictor,
    advance: Callable[[int], None] = lambda count: None,
) -> None:
    if predictor.fingerprint != shard.model:
        raise ShardlineError(
            f"the model in {predictor.folder} was replaced. Run the same command again"
        )
    inputs = [Input(*each) for each in _read(out, shard.part())]
    kept = shard.part(".kept")
    rows: list[Any] = _read(out, kept) if out.has(kept) else [None] * len(inputs)
    wanted = [i for i, row in enumerate(rows) if row is None]
    places, retry = iter(wanted), []
    for batch in predictor.batches(inputs[i] for i in wanted):
        for row, i in zip(batch.rows, places, strict=False):
            rows[i] = line_of(row, shard.format, predictor.card), "error" in row
            if not _is_lasting(row, inputs[i]):
                retry.append(i)
        advance(len(batch.rows))
    text = header_of(shard.format, predictor.card) + "".join(line for line, _ in rows)
    failed = [i for i, (_, has_error) in enumerate(rows) if has_error]
    if not out.has(shard.part()):  # Workers outlive a launcher that is interrupted.
        raise ShardlineError(f"a later `shardline predict` has taken over {out}")
    receipt = Receipt(hashlib.sha256(text.encode()).hexdigest(), failed, retry)
    out.write_text(shard.part(".done"), json.dumps(receipt._asdict()))
    out.write_text(shard.file, text)
    out.delete(kept)


def failures(out: Folder, plan: Sharding) -> int:
    return sum(len(_receipt(out, shard).failed) for shard in plan.keyed)


def _is_lasting(row: Row, source: Input) -> bool:
    """Whether the row stays right for as long as the image keeps its version."""
    reason: str = row.get("error", "").partition(":")[0]
    return reason != "unreadable" and (reason == "missing") != bool(source.version)


def _previous_plan(out: Folder, request: Question) -> Sharding:
    """One of no shards, in a new folder."""
    if not out.has(_PLAN):
        for name in out.names():
            if not (name == lock.FILE or _KEYED.fullmatch(name) or _OF_RELEASE_0_2.fullmatch(name)):
                raise ShardlineError(f"{out} holds other files. Give --out a new or empty folder")
        return Sharding(request, 0, 0, 0)
    try:
        fields = _read(out, _PLAN)
        plan = Sharding(**fields | {"request": Question(**fields["request"])})
        (paths, *options), (new_paths, *new_options) = plan.request.inputs, request.inputs
        if not all(map(_OURS.fullmatch, [*plan.files, *plan.obsolete])):
            raise ValueError("it names a file that we never write")
    except (KeyError, TypeError, ValueError) as error:
        raise _not_ours(out, _PLAN) from error
    # A shell's inbox/*.jpg may gain and lose files. Answers for other images are not ours to drop.
    if options != new_options or any(map(exists, set(paths) - set(new_paths))):
        was = asdict(plan.request)
        changed = [key for key, value in asdict(request).items() if was[key] != value]
        raise ShardlineError(
            f"{out} holds answers from before a change of {' and '.join(changed)}, which would be "
            "lost. Give --out a new folder"
        )
    return _commit(out, plan) if plan.obsolete else plan


def _commit(out: Folder, plan: Sharding) -> Sharding:
    """No shard is written until this has ended, as it may have the name of an obsolete one."""
    out.write_text(_PLAN, json.dumps(asdict(plan), indent=2))
    for name in plan.obsolete:
        out.delete(name)
    return _commit(out, replace(plan, obsolete=[])) if plan.obsolete else plan


def _list(out: Folder, empty: Sharding, inputs: Iterable[Input]) -> Sharding:
    there, images, keys = set(out.names()), 0, list[str]()
    with Progress("Listing the images") as progress:
        for some in batched(inputs, IMAGES_IN_A_SHARD):
            text = json.dumps(some)
            content = json.dumps([len(keys), empty.request.row_key]) + text
            keys.append(hashlib.sha256(content.encode()).hexdigest()[:32])
            if (name := f"inputs/{keys[-1]}.json") not in there:
                out.write_text(name, text)
            images += len(some)
            progress.note = f"{images:,} found"
    return replace(empty, images=images, shards=len(keys), keys=keys)


@contextlib.contextmanager
def _rows_by_input() -> Iterator[sqlite3.Connection]:
    """In a temporary file, as there may be millions."""
    try:
        with contextlib.closing(sqlite3.connect("")) as table:
            table.execute("CREATE TABLE rows (input TEXT PRIMARY KEY, row TEXT)")
            yield table
    except sqlite3.OperationalError as error:
        raise ShardlineError(
            f"cannot gather the earlier answers: {error}. Check the free space in TMPDIR"
        ) from error


def _rows_of(out: Folder, shard: Shard, there: set[str]) -> list[tuple[str, str]]:
    """Each input and its row as JSON, for those of the shard that may be carried over."""
    rows: list[Any]
    if shard.file in there:
        receipt = _receipt(out, shard)
        content = out.read_bytes(shard.file)
        if hashlib.sha256(content).hexdigest() != receipt.sha256:
            raise _not_ours(out, shard.file)
        lines = content.decode().split("\n")[shard.format == "csv" : -1]
        failed = set(receipt.failed)
        rows = [(f"{line}\n", i in failed) for i, line in enumerate(lines)]
        for i in receipt.retry:
            rows[i] = None
    elif shard.part(".kept") in there:
        rows = _read(out, shard.part(".kept"))
    else:
        return []
    pairs = zip(_read(out, shard.part()), rows, strict=True)
    return [(json.dumps(source), json.dumps(row)) for source, row in pairs if row]


def _carry_over(out: Folder, shard: Shard, known: sqlite3.Connection) -> int:
    """Returns how many of the shard's images are left without a row."""
    query = "SELECT row FROM rows WHERE input = ?"
    found = [
        known.execute(query, [json.dumps(each)]).fetchone() for each in _read(out, shard.part())
    ]
    if any(found):
        out.write_text(
            shard.part(".kept"), json.dumps([row and json.loads(row[0]) for row in found])
        )
    return found.count(None)


def _receipt(out: Folder, shard: Shard) -> Receipt:
    if not out.has(shard.part(".done")):
        raise _not_ours(out, shard.file)
    return Receipt(**_read(out, shard.part(".done")))


def _read(out: Folder, name: str) -> Any:
    try:
        return json.loads(out.read_bytes(name))
    except ValueError as error:
        raise ShardlineError(f"{out}/{name} is damaged. Give --out a new folder") from error


def _not_ours(out: Folder, name: str) -> ShardlineError:
    return ShardlineError(
        f"{out}/{name} is not as Shardline wrote it, and would be replaced. Move it away, or give "
        "--out a new folder"
    )

"""What manifest.json says, for Python."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shardline._base import escapes
from shardline.errors import ShardlineError

FORMAT_VERSION = 1

_RENDERING = ("range", "bands", "background")


class Shard(NamedTuple):
    stem: str  # train-00000-of-00008
    records: int
    size: int


@dataclass(frozen=True)
class Split:
    records: int
    shards: int
    class_counts: list[int] = field(repr=False)
    files: list[Shard] = field(repr=False)

    def __getitem__(self, key: str) -> Any:
        """So that `split["records"]` reads as it does in `inspect --json`."""
        return vars(self)[key]


@dataclass(frozen=True)
class Manifest:
    classes: list[str]
    multi_label: bool
    splits: dict[str, Split]
    image_size: tuple[int, int]
    fingerprint: str
    rendering: dict[str, Any] = field(default_factory=dict)


def parse(text: str | bytes, folder: str) -> Manifest:
    try:
        fields = json.loads(text)
        if fields["format_version"] != FORMAT_VERSION:
            raise ShardlineError(
                f"{folder} has format version {fields['format_version']}, and this Shardline "
                f"reads version {FORMAT_VERSION}. Upgrade Shardline"
            )
        content = json.dumps([fields["classes"], fields["splits"]], sort_keys=True)
        return Manifest(
            classes=[escapes.unescape(name) for name in fields["classes"]],
            multi_label=fields["multi_label"],
            splits={name: _split(name, split) for name, split in fields["splits"].items()},
            image_size=(fields["mean_width"], fields["mean_height"]),
            fingerprint=hashlib.sha256(content.encode()).hexdigest()[:16],
            rendering={k: v for k, v in fields.get("options", {}).items() if k in _RENDERING},
        )
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise ShardlineError(f"{folder}/manifest.json is malformed: {error!r}") from error


def _split(name: str, fields: dict[str, Any]) -> Split:
    count = len(fields["shards"])
    files = [
        Shard(f"{name}-{i:05}-of-{count:05}", shard["records"], shard["size"])
        for i, shard in enumerate(fields["shards"])
    ]
    return Split(fields["records"], count, fields["class_counts"], files)

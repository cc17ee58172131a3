"""How far a pack on any runner is, as its dataset's folder shows."""

import functools
import json

from shardline._base.waiting import Countdown
from shardline.storage.folders import Folder, open_folder
from shardline.storage.outage import Outage


class PackProgress:
    def __init__(self, dataset: str) -> None:
        self._dataset = dataset
        self._countdown = Countdown("shards")

    def __call__(self) -> str:
        if self._folder.has("manifest.json"):  # Ours, or one that is yet to be overwritten.
            return ""
        sources = self._folder / "sources"
        names = sources.names()
        if "plan.json" not in names:
            return "starting, and listing the images"
        done = sum(name.endswith(".receipt.json") for name in names)
        with sources.read("plan.json") as path:
            splits = json.loads(path.read_bytes())["splits"]
        return self._countdown.at(done, sum(split["shards"] for split in splits.values()))

    @functools.cached_property
    def _folder(self) -> Folder:
        return open_folder(self._dataset, Outage(0))

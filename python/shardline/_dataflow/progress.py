"""How far a pack on any runner is, as its dataset's folder shows."""

import json

from shardline._storage.folders import open_folder


class PackProgress:
    def __init__(self, dataset: str) -> None:
        self._dataset = dataset

    def __call__(self) -> str | tuple[int, int]:
        folder = open_folder(self._dataset, outage=0)
        if folder.has("manifest.json"):  # Ours, or one that is yet to be overwritten.
            return ""
        if not (plan := folder.read_text("sources/plan.json")):
            return "starting, and listing the images"
        done = sum(name.endswith(".receipt.json") for name in (folder / "sources").names())
        return done, sum(split["shards"] for split in json.loads(plan)["splits"].values())

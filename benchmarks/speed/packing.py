"""The comparisons of `pack` and `verify`."""

from pathlib import Path
from typing import Any

from .bench import OURS, PEERS, Bench, names
from .corpora import PROGRAM
from .results import Goal, Table
from .timing import Contender


def check_flowers(bench: Bench) -> Table:
    return _check(bench, bench.job(bench.corpora.flowers(), 1575))


def check_large(bench: Bench) -> Table:
    return _check(bench, bench.job(bench.corpora.large(), 51))


def check_on_disk(bench: Bench) -> Table:
    job = {"source": bench.job(bench.corpora.flowers(), 1575), "scratch": bench.work / "written"}
    peers = bench.tuned(Contender("Pillow", "packers.pack_script.pack", job, PEERS))
    disk = Contender("Writing and syncing alone", "packers.pack_script.only_write", job, PEERS)
    goals = [Goal(OURS, names(peers), 2), Goal(OURS, [disk.name])]
    table = _time(bench, [Contender(OURS, "ours.pack", job), *peers, disk], goals)
    table.method = table.method.replace("tmpfs", "the disk. The script does not sync")
    return table


def check_png(bench: Bench) -> Table:
    job = _job(bench, bench.job(bench.corpora.as_png(bench.corpora.flowers()), 315))
    peers = [
        peer
        for name in ("Pillow", "OpenCV", "spng")
        for peer in bench.tuned(
            Contender(name, "packers.pack_script.pack", job | {"library": name.lower()}, PEERS)
        )
    ]
    ours = Contender(OURS, "ours.pack", job | {"format": "png"})
    return _time(bench, [ours, *peers], [Goal(OURS, names(peers), 2)])


def resize_flowers(bench: Bench) -> Table:
    return _resize(bench, bench.job(bench.corpora.flowers(), 945), 160)


def resize_large(bench: Bench) -> Table:
    return _resize(bench, bench.job(bench.corpora.large(), 51), 256)


def beam_flowers(bench: Bench) -> Table:
    return _on_beam(bench, bench.job(bench.corpora.flowers(), 1260), 160)


def beam_large(bench: Bench) -> Table:
    return _on_beam(bench, bench.job(bench.corpora.large(), 68), 256)


def threads(bench: Bench) -> Table:
    job = _job(bench, bench.job(bench.corpora.flowers(), 945), resize=160)
    two = Contender("Two threads", "ours.pack", job | {"threads": 2})
    one = Contender("One thread", "ours.pack", job | {"threads": 1})
    return _time(bench, [two, one], [Goal(two.name, [one.name], 1.8)])


def verify(bench: Bench) -> Table:
    dataset = bench.corpora.packed(bench.corpora.repeated(bench.corpora.flowers(), 6300))
    shards = sorted(dataset.glob("*.tfrecord"))
    megabytes = sum(shard.stat().st_size for shard in shards) / 1e6
    contenders = [
        Contender(name, "command.repeat", {"command": command, "amount": megabytes})
        for name, command in ((OURS, [PROGRAM, "verify", dataset]), ("cat", ["cat", *shards]))
    ]
    method = (
        f"Whole commands, start-up included, on {megabytes:.0f} MB in the page cache. `verify` "
        "uses every core; `cat` uses one, and writes to /dev/null."
    )
    table = bench.take_turns(contenders, [Goal(OURS, ["cat"])], method, seconds=0.4)
    table.unit = "MB/s"
    return table


def _check(bench: Bench, source: Path) -> Table:
    job = _job(bench, source)
    peers = bench.tuned(Contender("Pillow", "packers.pack_script.pack", job, PEERS))
    ours = Contender(OURS, "ours.pack", job)
    return _time(bench, [ours, *peers], [Goal(OURS, names(peers), 3)])


def _resize(bench: Bench, source: Path, resize: int) -> Table:
    job = _job(bench, source, resize=resize)

    def script(name: str, library: str) -> Contender:
        return Contender(name, "packers.pack_script.pack", job | {"library": library}, PEERS)

    peers = [
        *bench.tuned(script("Pillow", "pillow")),
        *bench.tuned(script("OpenCV", "opencv")),
        *bench.tuned(script("pyvips", "vips_resize"), {"library": "vips_thumbnail"}),
    ]
    ours = Contender(OURS, "ours.pack", job)
    return _time(bench, [ours, *peers], [Goal(OURS, names(peers), 1.5)])


def _on_beam(bench: Bench, source: Path, resize: int) -> Table:
    peers = bench.tuned(
        Contender("Beam + TF", "recipe", {"resize": resize, "ratio": True}), {"ratio": False}
    )
    contenders = [Contender(OURS, "ours", {"resize": resize}), *peers]
    method = (
        f"Jobs of {_count(source)} images, chained in one FnApiRunner pipeline with a worker "
        "process for each core. A first job warms the workers, and the time of a job of two "
        "images is taken off each."
    )
    tiny = bench.corpora.repeated(bench.corpora.flowers(), 2)
    return bench.race_on_beam(contenders, [Goal(OURS, names(peers), 2)], method, source, tiny)


def _job(bench: Bench, source: Path, **options: Any) -> dict[str, Any]:
    return {"source": source, "scratch": bench.scratch} | options


def _time(bench: Bench, contenders: list[Contender], goals: list[Goal]) -> Table:
    method = (
        f"Jobs of {_count(contenders[0].arguments['source'])} images, from listing to the last "
        "shard, in processes that are already running and have done the job before. They "
        "write to tmpfs."
    )
    return bench.take_turns(contenders, goals, method, seconds=0.4)


def _count(source: Path) -> str:
    return f"{len(list(source.glob('*/*'))):,}"

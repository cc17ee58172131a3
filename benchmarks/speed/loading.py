"""The comparisons of training and evaluation batches."""

import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

from .bench import OURS, PEERS, Bench, names
from .contenders.common import CORES
from .contenders.loaders.downloads import BUCKET, object_name
from .results import Goal, Table
from .timing import Contender

BATCH_SIZE = 64
LARGE_BATCH_SIZE = 8  # A turn should hold many batches.
TINY_BATCH_SIZE = 128
LATENCY = 0.03
ERASE = 0.1
IMAGENET: dict[str, Any] = {"augment": "imagenet"}


def flowers(bench: Bench) -> Table:
    source = _many_flowers(bench)
    return _against_all(bench, bench.corpora.packed(source), source)


def flowers_256(bench: Bench) -> Table:
    dataset = bench.corpora.packed(_many_flowers(bench), resize=256)
    return _against_all(bench, dataset, bench.corpora.unpacked(dataset))


def large(bench: Bench) -> Table:
    source = bench.corpora.repeated(bench.corpora.large(), 272)
    return _against_all(bench, bench.corpora.packed(source), source, is_large=True)


def lossless(bench: Bench) -> Table:
    source = bench.corpora.repeated(bench.corpora.as_png(bench.corpora.flowers()), 1890)
    shards = {"dataset": bench.corpora.packed(source), "batch_size": BATCH_SIZE}
    peer = Contender("tf.data", "loaders.tf_data.from_shards", shards | {"png": True})
    return _both_ways(bench, shards, bench.tuned(peer, {"autotune": False}), 3)


def tiny(bench: Bench) -> Table:
    dataset = bench.corpora.packed(bench.corpora.repeated(bench.corpora.flowers(), 25_200), 32)
    shards = {"dataset": dataset, "batch_size": TINY_BATCH_SIZE, "size": 32}
    peer = Contender("tf.data", "loaders.tf_data.from_shards", shards)
    return _both_ways(bench, shards, bench.tuned(peer, {"autotune": False}), 5)


def release(bench: Bench) -> Table:
    return _against_release(bench, bench.corpora.packed(_many_flowers(bench)))


def release_256(bench: Bench) -> Table:
    return _against_release(bench, bench.corpora.packed(_many_flowers(bench), resize=256))


def policy(bench: Bench) -> Table:
    source = _many_flowers(bench)
    shards = {"dataset": bench.corpora.packed(source), "batch_size": BATCH_SIZE} | IMAGENET
    loose = {"source": source, "batch_size": BATCH_SIZE, "decoder": "decode_jpeg", "erase": ERASE}
    torch = bench.tuned(
        Contender("PyTorch", "loaders.torch_loader.with_policy", loose, PEERS),
        {"decoder": "pillow"},
    )
    ours = Contender(OURS, "ours.batches", shards | {"policy": "trivial", "erase": ERASE})
    plain = Contender(f"{OURS} without them", "ours.batches", shards)
    goals = [Goal(OURS, [plain.name], 0.7), Goal(OURS, names(torch), 6)]
    return _time(bench, [ours, plain, *torch], goals)


def progressive(bench: Bench) -> Table:
    def loader(name: str, source: Path, progressive: str = "keep") -> Contender:
        dataset = bench.corpora.packed(bench.corpora.repeated(source, 3150), "keep", progressive)
        arguments = {"dataset": dataset, "batch_size": BATCH_SIZE} | IMAGENET
        return Contender(name, "ours.batches", arguments)

    photos = bench.corpora.rewritten(bench.corpora.flowers(), "progressive")
    recoded, kept = loader("Recoded", photos, "baseline"), loader("Kept", photos)
    baseline = loader("Baseline", bench.corpora.rewritten(bench.corpora.flowers(), "optimize"))
    goals = [Goal(recoded.name, [baseline.name], 0.9), Goal(recoded.name, [kept.name])]
    return _time(bench, [recoded, baseline, kept], goals)


def light(bench: Bench) -> Table:
    return _against_tf_data(bench, augment="light")


def evaluation(bench: Bench) -> Table:
    return _against_tf_data(bench, training=False)


def tf_engine(bench: Bench) -> Table:
    dataset = bench.corpora.packed(_many_flowers(bench))
    arguments = {"dataset": dataset, "batch_size": BATCH_SIZE} | IMAGENET
    peers = bench.tuned(
        Contender("tf.data", "loaders.tf_data.from_shards", arguments | {"antialias": True})
    )
    stock = Contender("The tf engine", "ours.tf_dataset", arguments | {"engine": "tf"})
    native = Contender(OURS, "ours.tf_dataset", arguments)
    goals = [Goal(stock.name, names(peers), 0.8), Goal(OURS, [stock.name])]
    return _time(bench, [stock, native, *peers], goals, seconds=1.5)


def files(bench: Bench) -> Table:
    source = _many_flowers(bench)
    shards = {"dataset": bench.corpora.packed(source), "batch_size": BATCH_SIZE}
    loose = {"source": source, "batch_size": BATCH_SIZE}
    peers = bench.tuned(Contender("tf.data on files", "loaders.tf_data.from_files", loose))
    ours = Contender(OURS, "ours.batches", shards | IMAGENET)
    return _time(bench, [ours, *peers], [Goal(OURS, names(peers))])


def bucket(bench: Bench) -> Table:
    source = _many_flowers(bench)
    dataset = bench.corpora.packed(source)
    with _slow_bucket(source, dataset) as url:
        shards = {"dataset": f"gs://{BUCKET}/{dataset.name}", "batch_size": BATCH_SIZE}
        objects = {"url": url, "source": source, "batch_size": BATCH_SIZE, "connections": 128}
        peers = bench.tuned(
            Contender("tf.data on objects", "loaders.tf_data.from_objects", objects),
            *({"connections": count} for count in (32, 64, 256)),
        )
        ours = Contender(OURS, "ours.batches", shards | IMAGENET)
        table = _time(bench, [ours, *peers], [Goal(OURS, names(peers))])
    table.method += (
        f" The tests' bucket server adds {LATENCY * 1000:.0f} ms to each request, and shares the "
        "cores. Python threads download for tf.data."
    )
    return table


def threads(bench: Bench) -> Table:
    shards = {"dataset": bench.corpora.packed(_many_flowers(bench)), "batch_size": BATCH_SIZE}
    two, one = (
        Contender(name, "ours.batches", shards | IMAGENET | {"threads": count})
        for name, count in (("Two threads", 2), ("One thread", 1))
    )
    return _time(bench, [two, one], [Goal(two.name, [one.name], 1.8)])


def _many_flowers(bench: Bench) -> Path:
    """Several times the loader's window of 128 MB."""
    return bench.corpora.repeated(bench.corpora.flowers(), 6300)


def _against_all(bench: Bench, dataset: Path, source: Path, is_large: bool = False) -> Table:
    batch_size = LARGE_BATCH_SIZE if is_large else BATCH_SIZE
    shards = {"dataset": dataset, "batch_size": batch_size}
    loose = {"source": source, "batch_size": batch_size}
    tf_data = bench.tuned(
        Contender("tf.data", "loaders.tf_data.from_shards", shards | {"ratio": is_large}),
        {"ratio": not is_large},
        {"dct_method": "INTEGER_ACCURATE"},
        {"autotune": False},
        {"dtype": "float32"},
        {"flip_first": False},
    )
    decoder = "pillow" if is_large else "decode_jpeg"
    torch = bench.tuned(
        Contender("PyTorch", "loaders.torch_loader.batches", loose | {"decoder": decoder}, PEERS),
        *({"decoder": name} for name in ("decode_jpeg", "pillow_v2", "pillow") if name != decoder),
    )
    dali = bench.tuned(
        Contender(
            "DALI", "loaders.dali.batches", shards | {"antialias": False, "fast_idct": True}, PEERS
        ),
        {"antialias": True},
        {"fast_idct": False},
    )
    best_grain = {"decoder": "opencv", "processes": False}
    grain = bench.tuned(
        Contender("Grain", "loaders.grain_loader.batches", loose | best_grain, PEERS),
        {"decoder": "pillow"},
        {"processes": True},
    )
    ours = Contender(OURS, "ours.batches", shards | IMAGENET)
    wrapped = Contender(f"{OURS} tf_dataset", "ours.tf_dataset", shards | IMAGENET)
    goals = [
        Goal(OURS, names(tf_data), 3 if is_large else 2.5),
        Goal(wrapped.name, [OURS], 0.9),
        *(Goal(OURS, names(peer), 1) for peer in (torch, dali, grain)),
    ]
    contenders = [ours, wrapped, *tf_data, *torch, *dali, *grain]
    if not is_large:
        native = _native_loaders(bench, source)
        contenders += native
        goals.append(Goal(OURS, names(native), 3))
    return _time(bench, contenders, goals, seconds=1.5 if is_large else 0.8)


def _both_ways(bench: Bench, shards: dict[str, Any], peers: list[Contender], reach: float) -> Table:
    ours = [
        Contender(OURS, "ours.batches", shards | IMAGENET),
        Contender(f"{OURS} tf_dataset", "ours.tf_dataset", shards | IMAGENET),
    ]
    return _time(bench, [*ours, *peers], [Goal(each.name, names(peers), reach) for each in ours])


def _native_loaders(bench: Bench, source: Path) -> list[Contender]:
    loose = {"source": source, "batch_size": BATCH_SIZE}
    tar = {"tar": bench.corpora.archived(source), "batch_size": BATCH_SIZE}
    best_turbo = {"output_format": "pytorch", "normalize": True}
    best_spdl = {"scaler": "bilinear", "threads_per_core": 1}
    return [
        *bench.tuned(
            Contender("TurboLoader", "loaders.turbo.batches", tar | best_turbo, PEERS),
            {"output_format": "numpy"},
            {"normalize": False},
        ),
        *bench.tuned(
            Contender("SPDL", "loaders.spdl_loader.batches", loose | best_spdl, PEERS),
            {"scaler": "fast_bilinear"},
            {"threads_per_core": 2},
        ),
        *bench.tuned(Contender("FFCV", "loaders.ffcv_loader.batches", loose, "ffcv")),
    ]


def _against_release(bench: Bench, dataset: Path) -> Table:
    contenders, goals = [], []
    for augment in ("imagenet", "light"):
        arguments = {"dataset": dataset, "batch_size": BATCH_SIZE, "augment": augment}
        ours = Contender(f"{OURS}, {augment}", "ours.batches", arguments)
        earlier = bench.tuned(Contender(f"0.2.0, {augment}", "ours.batches", arguments, "release"))
        contenders += [ours, *earlier]
        goals.append(Goal(ours.name, names(earlier), 1.25))
    return _time(bench, contenders, goals)


def _against_tf_data(bench: Bench, **options: Any) -> Table:
    dataset = bench.corpora.packed(_many_flowers(bench))
    arguments = {"dataset": dataset, "batch_size": BATCH_SIZE} | options
    peers = bench.tuned(Contender("tf.data", "loaders.tf_data.from_shards", arguments))
    ours = Contender(OURS, "ours.batches", arguments)
    return _time(bench, [ours, *peers], [Goal(OURS, names(peers))])


def _time(
    bench: Bench, contenders: list[Contender], goals: list[Goal], seconds: float = 0.8
) -> Table:
    method = (
        f"Batches of {contenders[0].arguments['batch_size']}. Each loader starts once, and is "
        "frozen between its turns; its first batch and first turn are not counted."
    )
    # Workers that each make whole batches deliver them in bursts.
    return bench.take_turns(contenders, goals, method, seconds, stride=CORES)


@contextmanager
def _slow_bucket(*folders: Path) -> Iterator[str]:
    """Serves copies of the folders on loopback, and points Shardline there."""
    with importlib.import_module("strict_gcs").StrictGcs(latency=LATENCY) as server:
        server.empty_pages = False
        server.buckets[BUCKET] = {}
        for folder in folders:
            for path in filter(Path.is_file, folder.rglob("*")):
                server.put(BUCKET, object_name(path, folder), path.read_bytes())
        with mock.patch.dict(os.environ, STORAGE_EMULATOR_HOST=server.url):
            yield server.url

"""Small objects a second from a bucket with 30 ms of latency, against google-cloud-storage.

    scripts/setup test && .venv/bin/python -m benchmarks.packing.bucket [--objects N]

Each contender is one process that lists, downloads and checks CRC32C. The peer's time leaves out
starting Python, and is the best of several thread counts. "download" is the same work through our
storage layer. "pack" is the whole command, which also plans, checks every image and writes shards.
The server runs on the same machine, and takes its share of the CPU.
"""

import argparse
import json
import multiprocessing
import os
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from google.auth.credentials import AnonymousCredentials
from google.cloud import storage
from requests.adapters import HTTPAdapter

from storage_driver import Driver
from strict_gcs import StrictGcs
from support import cli_json, encode, picture

LATENCY = 0.03
PEER_THREADS = (16, 32, 64, 128, 256)
GOAL_RATE, GOAL_RATIO = 1500, 3


def peer_rate(threads: int, objects: int) -> float:
    client = storage.Client("benchmark", AnonymousCredentials())
    # The default pool keeps only ten connections.
    client._http.mount("http://", HTTPAdapter(pool_maxsize=threads))
    client._http.trust_env = False  # Or every request searches the environment for proxies.
    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        blobs = client.list_blobs("photos", prefix="raw/", max_results=objects)
        sizes = list(pool.map(lambda blob: len(blob.download_as_bytes(checksum="crc32c")), blobs))
    assert len(sizes) == objects
    return objects / (time.perf_counter() - start)


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def download_rate(objects: int) -> float:
    with tempfile.TemporaryDirectory() as folder, closing(Driver(Path(folder))) as driver:
        start = time.perf_counter()
        contents = driver.read_all(driver.list("gs://photos/raw/"))
        seconds = time.perf_counter() - start
    assert len(contents) == objects
    return objects / seconds


def pack_rate(objects: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        report = cli_json("pack", "gs://photos/raw", f"{folder}/ds")
        seconds = time.perf_counter() - start
    assert report["packed"] == objects
    return objects / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--objects", type=int, default=30_000)
    objects = parser.parse_args().objects
    images = [encode(picture(seed, (160, 120)), quality=90) for seed in range(100)]

    with StrictGcs(latency=LATENCY) as server:
        os.environ["STORAGE_EMULATOR_HOST"] = server.url
        server.empty_pages = False
        server.buckets["photos"] = {}
        for i in range(objects):
            server.put("photos", f"raw/class{i % 10}/{i:07}.jpg", images[i % len(images)])
        trials = {n: in_new_process(peer_rate, n, min(objects, 3000)) for n in PEER_THREADS}
        threads = max(trials, key=trials.get)
        peer = max(trials[threads], in_new_process(peer_rate, threads, objects))
        download, pack = download_rate(objects), pack_rate(objects)

    result = {
        "objects": objects,
        "mean_bytes": sum(map(len, images)) // len(images),
        "peer_trials": {n: round(rate) for n, rate in trials.items()},
        "peer_threads": threads,
        "peer_per_second": round(peer),
        "download_per_second": round(download),
        "download_ratio": round(download / peer, 2),
        "pack_per_second": round(pack),
        "pack_ratio": round(pack / peer, 2),
        "pack_meets_goals": pack >= GOAL_RATE and pack >= GOAL_RATIO * peer,
    }
    print(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()

"""An object per image from the test bucket, over bare connections that cost less than any SDK."""

import http.client
import queue
import random
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote, urlsplit

from ..common import list_photos

BUCKET = "speed"


def object_name(path: Path, folder: Path) -> str:
    return str(path.relative_to(folder.parent))


def in_groups(
    url: str, source: str, group_size: int, connections: int
) -> Iterator[tuple[list[bytes], list[int]]]:
    """Endless images and labels, drawn from the bucket's copy of the folder `source`."""
    objects = [
        (quote(object_name(Path(path), Path(source)), safe=""), label)
        for path, label in list_photos(source)
    ]
    arrived: queue.Queue[tuple[int, bytes, int]] = queue.Queue(connections)

    def download() -> None:
        connection = http.client.HTTPConnection(urlsplit(url).netloc)
        while True:
            name, label = random.choice(objects)
            connection.request("GET", f"/storage/v1/b/{BUCKET}/o/{name}?alt=media")
            reply = connection.getresponse()
            arrived.put((reply.status, reply.read(), label))

    for _ in range(connections):
        threading.Thread(target=download, daemon=True).start()
    while True:
        statuses, images, labels = zip(*(arrived.get() for _ in range(group_size)), strict=True)
        if set(statuses) != {200}:
            raise OSError(f"the bucket answered {set(statuses)}")
        yield list(images), list(labels)

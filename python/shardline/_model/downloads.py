"""Progress for downloads from Hugging Face, whose client shows none in a log."""

import contextlib
from collections.abc import Callable, Iterator
from unittest import mock

import huggingface_hub
from huggingface_hub.utils.tqdm import tqdm

from shardline._base.progress import Progress


@contextlib.contextmanager
def with_progress() -> Iterator[None]:
    """KerasHub chooses the files and passes on no options, so its calls are intercepted."""
    download: Callable[..., object] = huggingface_hub.hf_hub_download

    def shown(repo_id: str, filename: str, **options: object) -> object:
        with Progress(f"Downloading {filename}", unit="bytes") as progress:
            return download(repo_id, filename, **{"tqdm_class": _reporting_to(progress), **options})

    with mock.patch.object(huggingface_hub, "hf_hub_download", shown):
        yield


def _reporting_to(progress: Progress) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, total: float | None = None, initial: float = 0, **_: object) -> None:
            super().__init__(total=total, initial=initial, disable=True)  # type: ignore[no-untyped-call]
            progress.total = total or 0

        def update(self, n: float = 1) -> None:
            self.n += n
            # A file may have two bars, for the bytes that have arrived and those that are stored.
            progress.advance(max(self.n - progress.done, 0))

    return Bar

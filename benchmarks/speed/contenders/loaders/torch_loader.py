"""PyTorch's DataLoader over a file per image, with a persistent worker for each core."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from PIL import Image
from torchvision import io
from torchvision.transforms import v2

from ..common import ASPECTS, CORES, LEAST_AREA, SIZE, count_images, list_photos
from . import crops

_AUGMENT = v2.Compose(
    [v2.RandomResizedCrop(SIZE, (LEAST_AREA["imagenet"], 1), ASPECTS), v2.RandomHorizontalFlip()]
)


def _with_decode_jpeg(path: str) -> Any:
    image = _AUGMENT(io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB))
    return image.permute(1, 2, 0)  # It lies so in memory, which makes collating a plain copy.


def _with_pillow_and_v2(path: str) -> Any:
    return _AUGMENT(v2.functional.pil_to_tensor(Image.open(path).convert("RGB"))).permute(1, 2, 0)


_DECODERS: dict[str, Callable[[str], Any]] = {
    "decode_jpeg": _with_decode_jpeg,
    "pillow_v2": _with_pillow_and_v2,
    **crops.DECODERS,
}


class _Photos(torch.utils.data.Dataset):
    def __init__(self, source: str, load: Callable[[str], Any]) -> None:
        self._photos = list_photos(source)
        self._load = load

    def __len__(self) -> int:
        return len(self._photos)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self._photos[index]
        return self._load(path), label


def batches(source: str, batch_size: int, decoder: str) -> Iterator[int]:
    return _batches(_Photos(source, _DECODERS[decoder]), batch_size)


def with_policy(source: str, batch_size: int, decoder: str, erase: float) -> Iterator[int]:
    """torchvision's ImageNet recipe on tensors or on Pillow images, less floats and normalising."""
    recipe = v2.Compose(
        [_AUGMENT, v2.TrivialAugmentWide(), v2.PILToTensor(), v2.RandomErasing(erase, inplace=True)]
    )

    def load(path: str) -> Any:
        if decoder == "pillow":
            return recipe(Image.open(path).convert("RGB")).permute(1, 2, 0)
        return recipe(io.decode_jpeg(io.read_file(path), io.ImageReadMode.RGB)).permute(1, 2, 0)

    return _batches(_Photos(source, load), batch_size)


def _batches(photos: _Photos, batch_size: int) -> Iterator[int]:
    # One long pass, so that the workers never drain at the end of a short epoch.
    sampler = torch.utils.data.RandomSampler(photos, num_samples=2**40)
    loader = torch.utils.data.DataLoader(
        photos, batch_size, sampler=sampler, num_workers=CORES, persistent_workers=True
    )
    return count_images(images for images, _ in loader)

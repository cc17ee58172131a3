"""TurboLoader's fused training path over a tar of JPEGs, as in its quick start.

It gives floats, since that path has no other type. It is spared antialiasing.
"""

import itertools
from collections.abc import Iterator

import turboloader

from ..common import SIZE, count_images


def batches(tar: str, batch_size: int, output_format: str, normalize: bool) -> Iterator[int]:
    loader = turboloader.DataLoader(
        tar,
        batch_size=batch_size,
        image_size=SIZE,
        output_format=output_format,
        transform=turboloader.ImageNetNormalize() if normalize else None,
        shuffle=True,
        train_aug=True,
    )
    for epoch in itertools.count():
        loader.set_epoch(epoch)
        yield from count_images(images for images, _ in loader)

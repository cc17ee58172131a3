"""How often a heat map's peak is on the object, which is pasted at random on another photo.

    .venv/bin/python -m benchmarks.serving.heat_maps OBJECTS BACKGROUNDS SCRATCH [FLAG=VALUE...]

OBJECTS has class folders. Each covers a ninth of its picture.
"""

import json
import random
import sys
from pathlib import Path

from PIL import Image, ImageOps

import shardline

SIDE, OBJECT = 336, 112


def main(objects: Path, backgrounds: Path, scratch: Path, *flags: str) -> int:
    chance, scenes, corners = random.Random(0), sorted(backgrounds.rglob("*.jpg")), {}
    for number, photo in enumerate(sorted(objects.glob("*/*.jpg"))):
        scene = ImageOps.fit(Image.open(chance.choice(scenes)).convert("RGB"), (SIDE, SIDE))
        corner = chance.randint(0, SIDE - OBJECT), chance.randint(0, SIDE - OBJECT)
        scene.paste(ImageOps.fit(Image.open(photo), (OBJECT, OBJECT)), corner)
        path = scratch / ("photos" if number % 5 else "new") / photo.parent.name / photo.name
        path.parent.mkdir(parents=True, exist_ok=True)
        scene.save(path, quality=92)
        corners[photo.name] = corner
    options = {key: json.loads(value) for key, value in (flag.split("=") for flag in flags)}
    shardline.run(scratch / "photos", scratch / "out", **options)
    rows = shardline.predict(scratch / "out", scratch / "new", explain=scratch / "maps")
    hits = [
        all(
            0 <= SIDE * at - start <= OBJECT
            for at, start in zip(row["peak"], corners[Path(row["path"]).name], strict=True)
        )
        for row in rows["predictions"]
    ]
    print(f"The peak is on the object in {sum(hits)} of {len(hits)} images")
    return 0 if sum(hits) >= 0.9 * len(hits) else 1


if __name__ == "__main__":
    sys.exit(main(*map(Path, sys.argv[1:4]), *sys.argv[4:]))

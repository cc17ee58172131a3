"""The images and datasets that are timed, made on first use and kept in the work folder."""

import functools
import hashlib
import io
import shutil
import subprocess
import tarfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from PIL import Image

import shardline

from .timing import BenchmarkError

PACKAGE = Path(shardline.__file__).parent
PROGRAM = PACKAGE / "bin" / "shardline"
WALLPAPERS = ("lomiri-wallpapers-16.04", "lomiri-wallpapers-20.04")
LEAST_LARGE_PIXELS = 5_000_000


@functools.cache
def build_id() -> str:
    """Changes whenever the engine does."""
    files = [PROGRAM, *sorted(PACKAGE.glob("_native*.so"))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()[:12]


class Corpora:
    """Each method returns a folder: of class folders, or a dataset."""

    def __init__(self, flowers: Path, work: Path) -> None:
        self._flowers = flowers
        self._folder = work / "corpora"

    def flowers(self) -> Path:
        photos = sorted(p for p in self._flowers.glob("*/*") if p.suffix.lower() in _JPEG_SUFFIXES)
        if not photos:
            raise BenchmarkError(f"{self._flowers} has no class folders of JPEG files")

        def copy(folder: Path) -> None:
            for photo in photos:
                shutil.copyfile(photo, _in_class(folder, photo.parent.name, photo.name))

        return self._keep("flowers", _describe(photos), copy)

    def large(self) -> Path:
        """Baseline JPEGs of 5 megapixels and more."""
        photos = _large_wallpapers()

        def copy(folder: Path) -> None:
            for number, photo in enumerate(photos):
                _copy_as_baseline(photo, _in_class(folder, f"class{number % 2}", photo.name))

        return self._keep("large", _describe(photos), copy)

    def repeated(self, source: Path, count: int) -> Path:
        """About `count` hard links: every image equally often, or a sample of them."""
        photos = sorted(source.glob("*/*"))
        chosen = photos * round(count / len(photos)) or photos[:: len(photos) // count][:count]

        def link(folder: Path) -> None:
            for number, photo in enumerate(chosen):
                _in_class(folder, photo.parent.name, f"{number}-{photo.name}").hardlink_to(photo)

        return self._keep(f"{source.name}-x{len(chosen)}", _version(source), link)

    def rewritten(self, source: Path, form: Literal["progressive", "optimize"]) -> Path:
        """The same coefficients, as progressive JPEGs or as baseline ones with the best codes."""

        def rewrite(folder: Path) -> None:
            for photo in source.glob("*/*"):
                _jpegtran(photo, _in_class(folder, photo.parent.name, photo.name), f"-{form}")

        return self._keep(f"{source.name}-{form}", _version(source), rewrite)

    def as_png(self, source: Path) -> Path:
        """With libpng's usual filters and compression."""

        def convert(folder: Path) -> None:
            for photo in source.glob("*/*"):
                Image.open(photo).save(_in_class(folder, photo.parent.name, f"{photo.stem}.png"))

        return self._keep(f"{source.name}-png", _version(source), convert)

    def packed(
        self, source: Path, resize: int | Literal["keep"] = "keep", progressive: str = "keep"
    ) -> Path:
        options: dict[str, Any] = {"resize": resize, "progressive": progressive}
        options["format"] = "png" if "-png" in source.name else "jpeg"

        def pack(folder: Path) -> None:
            shardline.pack(source, folder, split="train=1", shards=4, progress=False, **options)

        name = f"{source.name}-{resize}-{progressive}"
        return self._keep(name, f"{_version(source)} {build_id()}", pack)

    def unpacked(self, dataset: Path) -> Path:
        """A dataset's own JPEGs, for the peers that read a file per image."""

        def extract(folder: Path) -> None:
            opened = shardline.open(dataset)
            records = opened.records("train", range(opened.splits["train"].records))
            for record in records:
                _in_class(folder, *record.filename.split("/")).write_bytes(record.encoded)

        return self._keep(f"{dataset.name}-files", _version(dataset), extract)

    def archived(self, source: Path) -> Path:
        """A tar file, for the peers that read one."""

        def archive(folder: Path) -> None:
            with tarfile.open(folder / "photos.tar", "w") as tar:
                for photo in sorted(source.glob("*/*")):
                    entry = tarfile.TarInfo(photo.name)  # `add` would store links as such.
                    entry.size = photo.stat().st_size
                    tar.addfile(entry, io.BytesIO(photo.read_bytes()))

        return self._keep(f"{source.name}-tar", _version(source), archive) / "photos.tar"

    def _keep(self, name: str, version: str, make: Callable[[Path], None]) -> Path:
        folder = self._folder / name
        if not (folder.exists() and _stamp(folder).exists() and _version(folder) == version):
            _stamp(folder).unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            make(folder)
            subprocess.run(["sync", "--file-system", folder], check=True)  # Not while timing.
            _stamp(folder).write_text(version)
        return folder


_JPEG_SUFFIXES = (".jpg", ".jpeg")


def _stamp(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.version")


def _version(folder: Path) -> str:
    return _stamp(folder).read_text()


def _describe(photos: list[Path]) -> str:
    listing = repr([(path.parent.name, path.name, path.stat().st_size) for path in photos])
    return hashlib.sha256(listing.encode()).hexdigest()[:12]


def _in_class(folder: Path, class_name: str, file_name: str) -> Path:
    (folder / class_name).mkdir(exist_ok=True)
    return folder / class_name / file_name


def _large_wallpapers() -> list[Path]:
    listing = subprocess.run(["dpkg", "--listfiles", *WALLPAPERS], capture_output=True, text=True)
    if listing.returncode or not shutil.which("jpegtran"):
        raise BenchmarkError("the large photos or jpegtran are missing: run benchmarks/setup")
    large = []
    for path in sorted(map(Path, listing.stdout.splitlines())):
        if path.suffix in _JPEG_SUFFIXES:
            with Image.open(path) as image:
                if image.width * image.height >= LEAST_LARGE_PIXELS:
                    large.append(path)
    return large


def _copy_as_baseline(photo: Path, copy: Path) -> None:
    with Image.open(photo) as image:
        progressive = "progressive" in image.info
    if progressive:  # Lossless: the same coefficients, in one scan with the standard tables.
        _jpegtran(photo, copy)
    else:
        shutil.copyfile(photo, copy)


def _jpegtran(photo: Path, copy: Path, *flags: str) -> None:
    subprocess.run(["jpegtran", "-copy", "none", *flags, "-outfile", copy, photo], check=True)

"""What the tests share: running the program, and making images."""

import io
import json
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

import shardline

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
PROGRAM = Path(sys.executable).parent / "shardline"


def cli(*arguments, status=0, limits=(), **options):
    """Runs `shardline`, checks its exit status, and returns the finished process.

    `limits` are prlimit's flags. A `preexec_fn` would crash the child if gRPC is loaded here.
    """
    command = [*(["prlimit", *limits] if limits else []), PROGRAM, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert process.returncode == status, process.stderr
    return process


def cli_json(*arguments, **options):
    return json.loads(cli(arguments[0], "--json", *arguments[1:], **options).stdout)


def handed_over(printed):
    """The job description, from what `echo` printed in Python's place."""
    return printed[printed.index('{"version"') :]


def picture(seed, size=(64, 48)):
    """A smooth RGB picture that differs with the seed."""
    colours = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), dtype=np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.BICUBIC)


def encode(image, format="JPEG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def tiff(samples, **options):
    """[height, width] or [height, width, bands], of any type."""
    import tifffile

    file = io.BytesIO()
    together = {"planarconfig": "contig"} if samples.ndim == 3 else {}
    tifffile.imwrite(file, samples, **{"photometric": "minisblack", **together, **options})
    return file.getvalue()


def archive(path, files):
    """A zip or tar, as its name says, of names and their bytes. `*.stored.zip` is not deflated."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        method = zipfile.ZIP_STORED if "stored" in path.name else zipfile.ZIP_DEFLATED
        with zipfile.ZipFile(path, "w", method) as zipped:
            for name, content in files.items():
                zipped.writestr(name, content)
        return path
    with tarfile.open(path, f"w:{path.suffix[1:].replace('tar', '')}") as tarred:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tarred.addfile(member, io.BytesIO(content))
    return path


def unpacked(root, files):
    for name, content in files.items():
        write(root / name, content)
    return root


def attempt(*arguments):
    """What `--json` prints, whether the command fails or not."""
    command = [PROGRAM, arguments[0], "--json", *map(str, arguments[1:])]
    return json.loads(subprocess.run(command, capture_output=True, timeout=600).stdout)


def class_folders(root, counts, size=(64, 48)):
    """Writes `counts[name]` distinct JPEGs into each folder `name`, and returns `root`."""
    for folder, (name, count) in enumerate(counts.items()):
        for i in range(count):
            write(root / name / f"{i:04}.jpg", encode(picture([folder, i], size)))
    return root


def files_of(dataset):
    """Every file that must be byte-identical between runs, by relative path."""
    files = {str(p.relative_to(dataset)): p for p in dataset.rglob("*") if p.is_file()}
    return {name: p.read_bytes() for name, p in files.items() if not name.startswith("sources/")}


def rejections(dataset):
    """Path to reason."""
    rows = map(json.loads, (dataset / "rejected.jsonl").read_bytes().splitlines())
    return {row["path"]: row["reason"] for row in rows}


def psnr(a, b):
    error = np.mean((np.asarray(a, float) - np.asarray(b, float)) ** 2)
    return 10 * np.log10(255**2 / max(error, 1e-3))


def noise_photo(seed, size=(96, 72)):
    """Has detail at every scale, so that no two are alike."""
    rng = np.random.default_rng(seed)
    layers = [
        Image.fromarray(rng.integers(0, 256, (cells, cells, 3), dtype=np.uint8)).resize(size)
        for cells in (3, 8, 20)
    ]
    return Image.fromarray(np.mean(layers, axis=0).astype(np.uint8))


def plant_copies(photo, folder):
    """Writes five kinds of copy of a JPEG into `folder`, and returns their paths by kind."""
    image = Image.open(photo).convert("RGB")
    copies = {
        "renamed": photo.read_bytes(),
        "halved": encode(image.resize((image.width // 2, image.height // 2)), quality=90),
        "quality 50": encode(image, quality=50),
        "png": encode(image, "PNG", compress_level=1),
        "mirrored": encode(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT), quality=90),
    }
    return {
        kind: write(folder / f"{photo.stem} {kind}.{'png' if kind == 'png' else 'jpg'}", content)
        for kind, content in copies.items()
    }


def pixels_of(dataset):
    """Each record's file name to its picture, as Pillow decodes it."""
    opened = shardline.open(dataset)
    return {
        record.filename: np.asarray(Image.open(io.BytesIO(record.encoded)))
        for name, split in opened.splits.items()
        for record in opened.records(name, range(split.records))
    }


def contents_of(dataset):
    """Each record's file name to its split and its class names."""
    opened = shardline.open(dataset)
    return {
        record.filename: (name, *(opened.classes[label] for label in record.labels))
        for name, split in opened.splits.items()
        for record in opened.records(name, range(split.records))
    }

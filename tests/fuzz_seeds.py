"""Writes starting inputs for the fuzzers, from a small dataset: fuzz_seeds.py CORPUS."""

import sys
import tempfile
from pathlib import Path

import shardline
from support import class_folders, encode, picture, write


def main(corpus):
    with tempfile.TemporaryDirectory() as scratch:
        source = class_folders(Path(scratch, "in"), {"a": 3, "b": 3}, size=(1, 1))
        write(source / "a/empty.jpg", b"")
        dataset = Path(scratch, "ds")
        shardline.pack(source, dataset, split="train=1", progress=False)
        write(corpus / "manifest_fuzz/seed", (dataset / "manifest.json").read_bytes())
        index = (dataset / "index/train-00000-of-00001.idx").read_text()
        frame = (dataset / "train-00000-of-00001.tfrecord").read_bytes()[: int(index.split()[1])]
    write(corpus / "framing_fuzz/seed", frame)
    write(corpus / "example_fuzz/seed", frame[12:-4])
    write(corpus / "index_fuzz/seed", b"0 40\n40 20\n60 40\n")
    for format in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF"):
        write(corpus / "image_fuzz" / format, encode(picture(0, (9, 7)), format))
    for name, options in {"plain": {}, "restarts": {"restart_marker_blocks": 3}}.items():
        for subsampling in (0, 1, 2):
            jpeg = encode(picture(0, (140, 30)), subsampling=subsampling, optimize=True, **options)
            write(corpus / "jpeg_fuzz" / f"{name}-{subsampling}", jpeg + bytes(range(8)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""Writes starting inputs for the fuzzers, from a small dataset: fuzz_seeds.py CORPUS."""

import sys
import tempfile
from pathlib import Path

import numpy as np

import shardline
from support import archive, class_folders, encode, picture, tiff, write

ARCHIVED = {
    "folders": {"a/1.jpg": b"x", "b/2.png": b"yy", "b/c": b"GIF89a"},
    "shard": {"1.jpg": b"x", "1.cls": b"0", "2.png": b"y", "2.json": b'{"label": "a"}'},
    "labelled": {"metadata.csv": b"file_name,label\n1.jpg,a\n", "1.jpg": b"x"},
}
PATHS = b"train_set/a/a.1.jpg train_set/b/b.2.jpg test_set/a/a.3.jpg test_set/b/b.4.jpg"


def main(corpus):
    with tempfile.TemporaryDirectory() as scratch:
        source = class_folders(Path(scratch, "in"), {"a": 3, "b": 3}, size=(1, 1))
        write(source / "a/empty.jpg", b"")
        dataset = Path(scratch, "ds")
        shardline.pack(source, dataset, split="train=1", progress=False)
        write(corpus / "manifest_fuzz/seed", (dataset / "manifest.json").read_bytes())
        index = (dataset / "index/train-00000-of-00001.idx").read_text()
        frame = (dataset / "train-00000-of-00001.tfrecord").read_bytes()[: int(index.split()[1])]
    for kind in ("zip", "stored.zip", "tar", "tar.gz"):
        for name, files in ARCHIVED.items():
            archive(corpus / "archive_fuzz" / f"{name}.{kind}", files)
    write(corpus / "layout_fuzz/seed", b"{split}_*/**/{class}.*\n" + PATHS.replace(b" ", b"\n"))
    write(corpus / "label_file_fuzz/flags", b"\0path,a,b,is_valid,conf\na.jpg,1,-1,True,0.5\n")
    write(corpus / "image_fuzz/text.pgm", b"P2 2 1 # two\n1000\n0 999\n")
    write(corpus / "image_fuzz/motion", encode(picture(0, (9, 7))) + b"\0\0\0\x18ftypmp42")
    for kind, options in {"int16": {"tile": (16, 16)}, "uint8": {}, "float32": {}}.items():
        bands = np.arange(5 * 4 * 6).reshape(5, 4, 6).astype(kind)
        write(corpus / "image_fuzz" / kind, tiff(bands, **options))
    write(corpus / "framing_fuzz/seed", frame)
    write(corpus / "example_fuzz/seed", frame[12:-4])
    write(corpus / "index_fuzz/seed", b"0 40\n40 20\n60 40\n")
    for format in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM"):
        write(corpus / "image_fuzz" / format, encode(picture(0, (9, 7)), format))
    for name, options in {"plain": {}, "restarts": {"restart_marker_blocks": 3}}.items():
        for subsampling in (0, 1, 2):
            jpeg = encode(picture(0, (140, 30)), subsampling=subsampling, optimize=True, **options)
            write(corpus / "jpeg_fuzz" / f"{name}-{subsampling}", jpeg + bytes(range(8)))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

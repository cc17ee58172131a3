"""Zip and tar files, and WebDataset shards."""

import tarfile
import zipfile

import pytest
import webdataset

import shardline
from support import (
    archive,
    attempt,
    cli,
    cli_json,
    contents_of,
    encode,
    files_of,
    picture,
    rejections,
    unpacked,
)

KINDS = ["zip", "stored.zip", "tar", "tar.gz", "tar.bz2", "tar.xz"]
PHOTOS = {
    f"{name}/{i}.jpg": encode(picture([len(name), i]))
    for name in ("cat", "犬", "café")
    for i in range(12)
}
MESSY = PHOTOS | {
    "cat/no extension": encode(picture(1), "PNG"),
    "cat/empty.jpg": b"",
    "cat/cut.jpg": PHOTOS["cat/0.jpg"][:300],
    "cat/notes.txt": b"x",
    "__MACOSX/cat/._0.jpg": b"x",
    "loose.jpg": PHOTOS["cat/0.jpg"],
    "deep/" + "long" * 40 + "/1.jpg": PHOTOS["cat/1.jpg"],
}


def packed(source, *flags):
    dataset = source.parent / f"{source.name}-ds"
    cli("pack", source, dataset, *flags)
    return files_of(dataset)


@pytest.mark.parametrize("kind", KINDS)
def test_an_archive_gives_the_bytes_of_its_folder(kind, tmp_path):
    assert packed(archive(tmp_path / f"a.{kind}", MESSY)) == packed(
        unpacked(tmp_path / "in", MESSY)
    )


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_a_folder_of_its_own_name_is_entered(kind, tmp_path):
    wrapped = archive(tmp_path / f"photos.{kind}", {f"photos/{n}": b for n, b in PHOTOS.items()})
    assert packed(wrapped) == packed(unpacked(tmp_path / "in", PHOTOS))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_label_files_lie_inside_or_point_inside(kind, tmp_path):
    table = "file_name,label\n" + "".join(f"{name},{len(name) % 2}\n" for name in PHOTOS)
    files = PHOTOS | {"metadata.csv": table.encode()}
    expected = packed(unpacked(tmp_path / "in", files))
    source = archive(tmp_path / f"a.{kind}", files)
    assert packed(source) == expected
    cli("pack", source / "metadata.csv", tmp_path / "inside")
    (tmp_path / "labels.csv").write_text(table)
    assert (
        files_of(tmp_path / "inside")
        == packed(tmp_path / "labels.csv", "--root", source)
        == expected
    )


def test_several_archives_unpack_into_one_folder(tmp_path):
    for name in ("cat", "犬", "café"):
        loose = {path.split("/")[1]: b for path, b in PHOTOS.items() if path.startswith(name)}
        archive(tmp_path / "tars" / f"{name}.tar", loose)
    cli(*attempt("pack", tmp_path / "tars", tmp_path / "ds")["try"][0])
    assert files_of(tmp_path / "ds") == packed(unpacked(tmp_path / "in", PHOTOS))
    for name in "ab":
        archive(tmp_path / f"{name}.zip", PHOTOS)
    assert "is in both" in attempt("pack", tmp_path / "*.zip", tmp_path / "other")["error"]


@pytest.mark.parametrize("kind", ["zip", "stored.zip", "tar"])
def test_in_a_bucket(kind, bucket, tmp_path):
    source = archive(tmp_path / "up" / f"a.{kind}", MESSY)
    bucket.upload(source.parent, "raw")
    cli("pack", bucket / f"raw/a.{kind}", tmp_path / "ds")
    assert files_of(tmp_path / "ds") == packed(source)


def test_on_beam(tmp_path):
    train = archive(tmp_path / "a.zip", {f"pets/{name}": image for name, image in MESSY.items()})
    flags = ["--test", archive(tmp_path / "b.tar", PHOTOS)]
    command = attempt("pack", train, tmp_path / "ds", *flags, "--runner", "beam")["try"][0]
    assert command[-2:] == ["--runner", "beam"]
    cli(*command)
    assert files_of(tmp_path / "ds") == packed(train, *command[3:-2])


def test_names_and_links_stay_inside(tmp_path):
    (tmp_path / "secret.jpg").write_bytes(PHOTOS["cat/0.jpg"])
    source = archive(
        tmp_path / "in/a.tar",
        {"../../a/1.jpg": PHOTOS["cat/1.jpg"], "/b/2.jpg": PHOTOS["cat/2.jpg"]},
    )
    with tarfile.open(source, "a") as tarred:
        for name, kind, target in [
            ("b/hard.jpg", tarfile.LNKTYPE, "/b/2.jpg"),
            ("b/soft.jpg", tarfile.SYMTYPE, "../a/1.jpg"),
            ("b/out.jpg", tarfile.SYMTYPE, str(tmp_path / "secret.jpg")),
        ]:
            member = tarfile.TarInfo(name)
            member.type, member.linkname = kind, target
            tarred.addfile(member)
    cli("pack", source, tmp_path / "ds", "--split=train=1")
    assert sorted(contents_of(tmp_path / "ds")) == [
        "a/1.jpg",
        "b/2.jpg",
        "b/hard.jpg",
        "b/soft.jpg",
    ]
    assert rejections(tmp_path / "ds") == {"b/out.jpg": "missing"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["ds", "in", "secret.jpg"]


@pytest.mark.parametrize("kind", ["zip", "tar", "tar.gz"])
def test_one_that_is_cut_short_stops_the_job(kind, tmp_path):
    source = archive(tmp_path / f"a.{kind}", PHOTOS)
    source.write_bytes(source.read_bytes()[: source.stat().st_size // 2 + 100])
    assert "cut short" in cli("pack", source, tmp_path / "ds", status=1).stderr


@pytest.mark.parametrize("kind", ["zip", "stored.zip"])
def test_a_damaged_member_is_rejected(kind, tmp_path):
    source = archive(tmp_path / f"a.{kind}", PHOTOS)
    with zipfile.ZipFile(source) as zipped:
        at = zipped.getinfo("cat/4.jpg").header_offset - 20
    content = bytearray(source.read_bytes())
    content[at] ^= 1
    source.write_bytes(content)
    cli("pack", source, tmp_path / "ds")
    assert rejections(tmp_path / "ds") == {"cat/3.jpg": "corrupt"}


@pytest.mark.parametrize("kind", ["zip", "tar.gz"])
def test_one_that_inflates_past_the_limit_is_refused(kind, tmp_path):
    source = archive(tmp_path / f"a.{kind}", {f"a/{i}.bmp": bytes(100 << 20) for i in range(3)})
    assert "inflates past the limit" in cli("pack", source, tmp_path / "ds", status=1).stderr
    assert not (tmp_path / "ds").exists()


def shard(path, samples):
    with webdataset.TarWriter(str(path)) as writer:
        for key, fields in samples.items():
            writer.write({"__key__": key, "jpg": encode(picture(len(key))), **fields})


def test_webdataset_shards(tmp_path):
    shard(tmp_path / "train-000.tar", {"a": {"cls": 10, "seg.png": b"x"}, "b": {"cls": 2}, "c": {}})
    shard(tmp_path / "train-001.tar", {"d/1": {"json": {"label": 0, "kind": "x"}}})
    shard(tmp_path / "val-000.tar", {"e": {"cls": 2, "json": {"kind": "y"}}, "f": {"cls": -1}})
    report = cli_json("pack", tmp_path / "*.tar", tmp_path / "ds")
    assert (report["layout"], report["classes"]) == ("3 WebDataset shards", ["0", "2", "10"])
    assert contents_of(tmp_path / "ds") == {
        "a.jpg": ("train", "10"),
        "b.jpg": ("train", "2"),
        "d/1.jpg": ("train", "0"),
        "e.jpg": ("validation", "2"),
    }
    assert rejections(tmp_path / "ds") == {"c.jpg": "unlabelled"}
    assert shardline.pack(tmp_path / "train-{000..001}.tar", tmp_path / "range")["packed"] == 3
    by_kind = shardline.pack(tmp_path / "train-001.tar", tmp_path / "kinds", label_key="kind")
    assert by_kind["classes"] == ["x"]


def test_compressed_webdataset_shards_give_the_same(tmp_path):
    samples = {f"{i}": {"cls": i % 2} for i in range(9)}
    shard(tmp_path / "a.tar", samples)
    shard(tmp_path / "a.tar.gz", samples)
    assert (tmp_path / "a.tar.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert packed(tmp_path / "a.tar") == packed(tmp_path / "a.tar.gz")

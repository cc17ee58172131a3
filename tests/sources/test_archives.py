"""Zip and tar files, and WebDataset shards."""

import gzip
import re
import subprocess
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


@pytest.mark.parametrize("compress", [bytes, gzip.compress])
@pytest.mark.parametrize("has_labels", [False, True])
@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (lambda start, rest: start, "no end marker"),
        (lambda start, rest: start + bytes(1024) + rest, "goes on after its end marker"),
        (lambda start, rest: start + bytes(2 << 20), "the rest of it is zeros"),
    ],
)
def test_a_tar_that_breaks_off_between_members_stops(harm, words, has_labels, compress, tmp_path):
    files = {}
    for name, image in PHOTOS.items():
        files[name] = image
        if has_labels:
            files[name.replace(".jpg", ".cls")] = str(len(name) % 2).encode()
    source = archive(tmp_path / "a.tar", files)
    with tarfile.open(source) as tarred:
        at = tarred.getmember("café/0.jpg").offset
    whole = source.read_bytes()
    source.write_bytes(compress(harm(whole[:at], whole[at:])))
    answer = attempt("pack", source, tmp_path / "ds")
    assert words in answer["error"]
    assert cli_json(*answer["try"][0])["packed"] == 24


def legacy_zip(path, files, encoding):
    """With names that are not marked as UTF-8, as Windows and macOS write them."""

    class Member(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    with zipfile.ZipFile(path, "w") as zipped:
        for name, content in files.items():
            zipped.writestr(Member(name), content, zipfile.ZIP_DEFLATED)
    return path


# In GBK, 猫 is also valid UTF-8. In Shift JIS, 表 and ソ end in a backslash.
@pytest.mark.parametrize(
    ("encoding", "classes"),
    [("gbk", ["猫", "狗"]), ("cp932", ["表面", "ソース"]), ("latin-1", ["Äpfel", "Möhren"])],
)
def test_names_in_a_zip_are_what_encoding_says(encoding, classes, tmp_path):
    files = {f"{name}/{i}.jpg": PHOTOS[f"cat/{i}.jpg"] for name in classes for i in range(4)}
    source = legacy_zip(tmp_path / "a.zip", files, encoding)
    assert "--encoding" in attempt("pack", source, tmp_path / "ds")["error"]
    assert "--encoding" in attempt("pack", source, tmp_path / "ds", "--encoding=ascii")["error"]
    assert packed(source, "--encoding", encoding) == packed(unpacked(tmp_path / "in", files))


def test_names_in_utf8_stay_so_beside_a_label_file_in_another_encoding(tmp_path):
    source = legacy_zip(tmp_path / "a.zip", {n: b for n, b in PHOTOS.items() if "c" in n}, "utf-8")
    table = tmp_path / "labels.csv"
    table.write_text("path,label\ncafé/0.jpg,é\ncat/0.jpg,a\n", encoding="cp1252")
    flags = ["--root", source, "--encoding", "cp1252", "--split=train=1"]
    assert cli_json("pack", table, tmp_path / "ds", *flags)["packed"] == 2


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_other_methods_of_a_zip_are_read(method, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as zipped:
        for name, image in PHOTOS.items():
            zipped.writestr(name, image)
    assert packed(tmp_path / "a.zip") == packed(unpacked(tmp_path / "in", PHOTOS))


@pytest.mark.parametrize(
    ("field", "value", "words"), [(8, 9, "Deflate64"), (8, 6, "imploded"), (6, 1, "password")]
)
def test_a_zip_that_cannot_be_inflated_says_why(field, value, words, tmp_path):
    source = archive(tmp_path / "a.zip", PHOTOS)
    content = bytearray(source.read_bytes())
    for header in re.finditer(b"PK\3\4|PK\1\2", bytes(content)):
        content[header.start() + field + (2 if header[0] == b"PK\1\2" else 0)] = value
    source.write_bytes(content)
    answer = attempt("pack", source, tmp_path / "ds")
    assert words in answer["error"]
    assert "try" not in answer


@pytest.mark.parametrize(
    ("kind", "parts", "given"),
    [
        ("zip", ["a.zip.001", "a.zip.002"], "a.zip.001"),
        ("zip", ["a.zip.001", "a.zip.002"], "a.zip.*"),
        ("tar.gz", ["a.tar.gz.aa", "a.tar.gz.ab"], "a.tar.gz.ab"),
        ("tar.gz", ["a.tar.gz.part-00", "a.tar.gz.part-01"], ""),
        ("zip", ["a.partaa", "a.partab"], "a.partaa"),
    ],
)
def test_parts_stop_with_the_command_that_joins_them(kind, parts, given, tmp_path):
    whole = archive(tmp_path / f"a.{kind}", PHOTOS).read_bytes()
    folder = unpacked(tmp_path / "it's in", {parts[0]: whole[:999], parts[1]: whole[999:]})
    error = attempt("pack", folder / given, tmp_path / "ds")["error"]
    subprocess.run(error.split("`")[1], shell=True, check=True)
    (joined,) = (path for path in folder.iterdir() if path.name not in parts)
    assert cli_json("pack", joined, tmp_path / "ds")["packed"] == len(PHOTOS)


@pytest.mark.parametrize(
    ("names", "words"),
    [
        (["a.zip", "a.z01"], "zip -s 0"),
        (["a.7z.001"], "7z archive"),
        (["a.part1.rar"], "rar archive"),
    ],
)
def test_other_archives_are_named(names, words, tmp_path):
    folder = unpacked(tmp_path / "in", dict.fromkeys(names, b"\1" * 2000))
    for source in (folder, folder / names[0]):
        assert words in attempt("pack", source, tmp_path / "ds")["error"]


@pytest.mark.parametrize("within", ["", "train.csv", "train.zip"])
def test_an_archive_of_archives_says_so(within, tmp_path):
    inner = archive(tmp_path / "train.zip", PHOTOS).read_bytes()
    source = archive(tmp_path / "a.tar", {"train.zip": inner, "train.csv": b"id,label\n1,a\n"})
    error = attempt("pack", source / within, tmp_path / "ds")["error"]
    assert "holds archives, such as train.zip" in error


@pytest.mark.parametrize("outer", ["", "zip", "tar"])
@pytest.mark.parametrize("name", ["fox.zip", "cat/more.tar.gz", "fox.7z", "cat/more.zip.001"])
def test_an_archive_among_the_images_is_not_dropped(name, outer, tmp_path):
    more = archive(tmp_path / "more.zip", {"0.jpg": PHOTOS["犬/0.jpg"]}).read_bytes()
    files = PHOTOS | {name: more}
    source = archive(tmp_path / f"a.{outer}", files) if outer else unpacked(tmp_path / "in", files)
    answer = attempt("pack", source, tmp_path / "ds")
    assert f"the images in {name} would be left out" in answer["error"]
    assert answer["try"][0][-2:] == ["--ignore", name]
    assert cli_json(*answer["try"][0])["packed"] == len(PHOTOS)


def test_an_archive_that_adds_no_images_may_lie_among_them(tmp_path):
    source = unpacked(tmp_path / "in", PHOTOS)
    archive(source / "download.zip", PHOTOS)
    archive(source / "photos.tar.gz", {f"photos/{name}": image for name, image in PHOTOS.items()})
    archive(source / "code.zip", {"train.py": b"pass"})
    test = archive(source / "more.zip", {"cat/new.jpg": encode(picture(7))})
    assert cli_json("pack", source, tmp_path / "ds", "--test", test)["packed"] == len(PHOTOS) + 1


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

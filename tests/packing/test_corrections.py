"""`--exclude` and `--relabel` do what their author meant, or `pack` stops."""

import pytest

from support import attempt, class_folders, cli, cli_json, contents_of, write


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("in"), {"cats": 12, "dogs": 12}, size=(16, 16))


def correction(folder, flag, *paths):
    lines = paths if flag == "--exclude" else ["path,label", *(f"{p},dogs" for p in paths)]
    return flag, write(folder / "lines.csv", "\n".join(lines).encode())


@pytest.mark.parametrize("flag", ["--exclude", "--relabel"])
def test_a_file_that_matches_nothing_stops(source, tmp_path, flag):
    cli("pack", source, tmp_path / "ds")  # It is not up to date, though nothing would change.
    stopped = attempt("pack", source, tmp_path / "ds", *correction(tmp_path, flag, "emus/7.jpg"))
    assert "matches no image" in stopped["error"]
    assert cli_json(*stopped["try"][0])["packed"] == 24


@pytest.mark.parametrize("flag", ["--exclude", "--relabel"])
@pytest.mark.parametrize(
    "slip",
    [
        "photos/cats/0003.jpg",
        "/data/upload/cats/0003.jpg",
        "0003.jpg",
        "Cats/0003.JPG",
        "cats/0003.png",
        "cats/0003.jgp",
        "cats/0003",
        "cat/0003.jpg",
        "ctas/0003.jpg",
        "cats/003.jpg",
        "cats/0O03.jpg",
        "cats/*.jpg",
        "cats/",
    ],
)
def test_one_mistyped_line_stops(source, tmp_path, flag, slip):
    flags = correction(tmp_path, flag, "cats/0001.jpg", slip)
    assert f"is {slip}," in attempt("pack", source, tmp_path / "ds", *flags)["error"]
    assert not (tmp_path / "ds").exists()


@pytest.mark.parametrize("flag", ["--exclude", "--relabel"])
def test_lines_for_deleted_or_ignored_images_are_harmless(source, tmp_path, flag):
    gone = ("cats/0012.jpg", "cats/gone.jpg", "emus/0003.jpg", f"{source}/cats/0013.jpg")
    flags = correction(tmp_path, flag, "cats/0001.jpg", "dogs/0002.jpg", *gone)
    for _ in range(2):
        report = cli_json("pack", source, tmp_path / "ds", *flags, "--ignore=dogs/0002.jpg")
        assert "names 6 paths, but only 2 matched" in report["warnings"][-1]


def test_a_withdrawn_photo_may_be_deleted_but_not_moved(tmp_path):
    source = class_folders(tmp_path / "in", {"cats": 12, "dogs": 12}, size=(16, 16))
    for number, path in enumerate(sorted(source.glob("*/*"))):
        path.rename(path.with_name(f"IMG_{number:04}.jpg"))
    flags = correction(tmp_path, "--exclude", "cats/IMG_0003.jpg")
    cli("pack", source, tmp_path / "old", *flags)
    again = ("pack", source, tmp_path / "new", *flags, "--reuse", tmp_path / "old")
    moved = (source / "cats/IMG_0003.jpg").rename(source / "dogs/IMG_0003.jpg")
    assert "but the source has dogs/IMG_0003.jpg" in attempt(*again)["error"]
    moved.unlink()
    assert cli_json(*again)["packed"] == 23


def test_a_label_that_makes_a_class_stops_until_it_is_meant(source, tmp_path):
    file = write(tmp_path / "new.csv", b"path,label\ncats/0001.jpg,dgos\n")
    stopped = attempt("pack", source, tmp_path / "ds", "--relabel", file)
    assert "the class dgos. Did you mean dogs?" in stopped["error"]
    assert cli_json(*stopped["try"][0])["classes"] == ["cats", "dgos", "dogs"]
    cli("pack", source, tmp_path / "next", "--relabel", file, "--reuse", tmp_path / "ds")
    classes = write(tmp_path / "classes.txt", b"cats\ndogs\ndgos\n")
    cli("pack", source, tmp_path / "listed", "--relabel", file, "--classes", classes)


def test_swapping_two_classes_makes_no_new_one(source, tmp_path):
    swaps = (("cats", "dogs"), ("dogs", "cats"))
    rows = [f"{old}/{i:04}.jpg,{new}" for old, new in swaps for i in range(12)]
    file = write(tmp_path / "new.csv", "\n".join(["path,label", *rows]).encode())
    cli("pack", source, tmp_path / "ds", "--relabel", file)
    assert contents_of(tmp_path / "ds")["cats/0001.jpg"][1] == "dogs"


def test_the_users_exclusion_is_never_overridden(source, tmp_path):
    drop = write(tmp_path / "drop.txt", b"cats/0001.jpg\n")
    flags = (*correction(tmp_path, "--relabel", "cats/0001.jpg"), "--exclude", drop)
    stopped = attempt("pack", source, tmp_path / "ds", *flags)
    assert "cats/0001.jpg has a new label" in stopped["error"]
    cli(*stopped["try"][0])
    assert "cats/0001.jpg" not in contents_of(tmp_path / "ds")

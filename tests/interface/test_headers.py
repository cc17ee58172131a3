"""The installed C++ library has what the manual names, and only the headers that this needs."""

import re
import subprocess

import pytest

from support import ROOT, class_folders

MANUAL = (ROOT / "docs/api/cpp.md").read_text()
DOCUMENTED = sorted(set(re.findall(r"`([^`<>\s]+\.h)`", MANUAL)))


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, (process.stdout + process.stderr)[:8000]
    return process.stdout


def includes(headers):
    return "".join(f"#include <shardline/{header}>\n" for header in headers)


def compiler(prefix):
    return "c++", "-std=c++20", f"-I{prefix}/include", "-xc++"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


def test_the_manuals_names_and_example_compile_link_and_run(prefix, tmp_path):
    rows = re.findall(r"^\| `\S+\.h` \|(.+?)\|", MANUAL, re.M)
    names = set(re.findall(r"`([\w:]+)", "".join(rows)))
    assert {"storage::Canonical", "dataset::FetchRecords", "Json"} <= names
    uses = "".join(
        f"namespace n{i} {{ using shardline::{name}; }}\n" for i, name in enumerate(names)
    )
    (tmp_path / "names.cc").write_text(includes(DOCUMENTED) + uses)
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.25)\nproject(mine LANGUAGES CXX)\n"
        f"add_executable(my_program names.cc {ROOT}/examples/cpp/pack_and_load.cc)\n"
        + re.search(r"```cmake\n(.+?)```", MANUAL, re.S)[1]
    )
    run("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    run("cmake", "--build", tmp_path)
    photos = class_folders(tmp_path / "photos", {"cat": 10, "dog": 10})
    run(tmp_path / "my_program", photos, tmp_path / "ds")
    assert (tmp_path / "ds/manifest.json").exists()


def test_the_installed_headers_are_those_that_the_compiler_reads(prefix):
    assert "storage/paths/path.h" in DOCUMENTED
    read = run(*compiler(prefix), "-MM", "-", input=includes(DOCUMENTED)).split()
    installed = {str(path) for path in prefix.rglob("*.h")}
    assert {word for word in read if word.startswith(str(prefix))} == installed


@pytest.mark.parametrize(("wanted", "found"), [("0.1", True), ("0.99", False), ("1.0", False)])
def test_the_package_suits_earlier_versions_only(prefix, tmp_path, wanted, found):
    (version_file,) = prefix.rglob("shardline-config-version.cmake")
    (tmp_path / "shardline-config.cmake").touch()
    (tmp_path / version_file.name).write_text(version_file.read_text())
    (tmp_path / "find.cmake").write_text(
        f"find_package(shardline {wanted} REQUIRED PATHS {tmp_path})"
    )
    process = subprocess.run(["cmake", "-P", tmp_path / "find.cmake"], capture_output=True)
    assert (process.returncode == 0) == found


@pytest.mark.slow
@pytest.mark.parametrize("header", DOCUMENTED)
def test_each_header_compiles_by_itself(prefix, header):
    run(*compiler(prefix), "-fsyntax-only", "-", input=includes([header]))

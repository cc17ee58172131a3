"""Programs written against the first release's C++ library still compile and link."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import ROOT

PRELUDE = """
#include <fmt/format.h>
#include <nlohmann/json.hpp>
#include <cstdlib>
#include <future>

template <typename T> T Any() { std::abort(); }
template <typename T> void Is(T) {}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(names LANGUAGES CXX)
find_package(shardline 0.1 REQUIRED)
add_executable(names names.cc {example})
target_link_libraries(names PRIVATE shardline::engine)
"""


def run(*command, **options):
    process = subprocess.run(command, capture_output=True, text=True, **options)
    assert process.returncode == 0, (process.stdout + process.stderr)[:8000]


def uses_by_header():
    """Source code that includes the header and uses all that it declared, in include order."""
    _, *sections = (ROOT / "tests/fixtures/names1.txt").read_text().split("\n\n")
    sources = {}
    for number, section in enumerate(sections):
        header, _, uses = section.partition("\n")
        body = f"namespace shardline {{ void Use{number}() {{\n{uses}\n}} }}"
        sources[header] = f"#include <{header}>\n{body}\n"
    return sources


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    run("cmake", "--install", ROOT / "build", "--prefix", folder)
    return folder


def test_every_name_and_the_example_compile_and_link(prefix, tmp_path):
    (tmp_path / "names.cc").write_text(PRELUDE + "".join(uses_by_header().values()))
    example = ROOT / "examples/cpp/pack_and_load.cc"
    (tmp_path / "CMakeLists.txt").write_text(PROJECT.format(example=example))
    run("cmake", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    run("cmake", "--build", tmp_path)


def test_only_listed_headers_are_installed_and_they_need_no_others(prefix):
    folder = prefix / "include/shardline"
    texts = {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.h")}
    lines = (ROOT / "cpp/installed_headers.txt").read_text().splitlines()
    assert sorted(texts) == sorted(line.split()[0] for line in lines if not line.startswith("#"))
    assert set(re.findall(r'#include "shardline/(.+)"', "".join(texts.values()))) <= set(texts)

    compat = ROOT / "cpp/compat"
    assert {str(path.relative_to(compat)) for path in compat.rglob("*.h")} <= set(texts)
    documented = re.findall(r"`(\w+/\w+\.h)`", (ROOT / "docs/api/cpp.md").read_text())
    assert documented
    assert set(documented) <= set(texts)


@pytest.mark.slow
def test_each_header_declares_its_names_by_itself(prefix, tmp_path):
    compiler = ("c++", "-std=c++20", f"-I{prefix}/include")
    prelude = tmp_path / "prelude.h"
    prelude.write_text(PRELUDE)
    run(*compiler, prelude)

    def check(source):
        run(*compiler, "-include", prelude, "-fsyntax-only", "-xc++", "-", input=source)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(check, uses_by_header().values()))

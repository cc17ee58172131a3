"""Finds the licences of the libraries in a wheel, as Debian and Ubuntu keep them."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
from pathlib import Path

_COMPILED_IN = ("libarchive-dev", "libcli11-dev", "libprotozero-dev", "nlohmann-json3-dev")
_COMMON = Path("/usr/share/common-licenses")


def collect(libraries: list[str]) -> dict[str, str]:
    """File names and texts. `libraries` are named as auditwheel renames them."""
    texts, contents = {}, []
    for library in [*sorted(libraries), *_COMPILED_IN]:
        package = library if library in _COMPILED_IN else _package_of(library)
        notice = Path(f"/usr/share/doc/{package}/copyright")
        if not notice.is_file():
            print(f"warning: the wheel lacks the licence of {library}", file=sys.stderr)
            continue
        texts[f"{package}.txt"] = notice.read_text(errors="replace")
        contents.append(f"{library}: {package}.txt\n")
    for name in re.findall(rf"{_COMMON}/([\w.-]*\w)", "".join(texts.values())):
        if (_COMMON / name).is_file():
            texts[f"{name}.txt"] = (_COMMON / name).read_text()
    if nanobind := _nanobind_licence():
        texts["nanobind.txt"] = nanobind
        contents.append("nanobind: nanobind.txt\n")
    heading = "Each library comes from the system package that its licence's file is named for.\n"
    return texts | {"BUNDLED.txt": heading + "".join(contents)}


def _package_of(library: str) -> str | None:
    if not shutil.which("dpkg-query"):
        return None
    original = re.sub(r"-[0-9a-f]{8}(?=[.-])", "", library)
    owners = subprocess.run(
        ["dpkg-query", "--search", f"*/{original}"], capture_output=True, text=True
    )
    return owners.stdout.partition(":")[0] or None


def _nanobind_licence() -> str | None:
    try:
        return importlib.metadata.distribution("nanobind").read_text("licenses/LICENSE")
    except importlib.metadata.PackageNotFoundError:
        print("warning: the wheel lacks the licence of nanobind", file=sys.stderr)
        return None

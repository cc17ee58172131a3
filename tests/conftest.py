import gc
import os
import signal

import pytest

from support import ROOT, SHARED_DATA

pytest_plugins = ["buckets", "cloud_fixtures"]

gc.set_threshold(200_000, 30)  # As the program has it.

# A background job ignores Ctrl-C, and nohup a hang-up. The tests that send those need them back.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGHUP, signal.SIG_DFL)

# Users' output is buffered, and some faults show only then.
os.environ.pop("PYTHONUNBUFFERED", None)

# Before any library loads: no test looks for credentials or a metadata server.
os.environ.update(
    NO_GCE_CHECK="true",
    GCE_METADATA_HOST="127.0.0.1:9",
    GCE_METADATA_IP="127.0.0.1:9",
    GCE_METADATA_ROOT="127.0.0.1:9",
    GOOGLE_APPLICATION_CREDENTIALS="/nonexistent/credentials.json",
    STORAGE_EMULATOR_HOST="http://127.0.0.1:9",
    TF_CPP_MIN_LOG_LEVEL="2",
    TF_ENABLE_ONEDNN_OPTS="1",  # As the trainer has it, also where a test imports TensorFlow first.
)


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real images in ../shared/data")
    return SHARED_DATA


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """slow.txt has the starts of the names of the tests that .ci/run has no time for."""
    starts = tuple((ROOT / "tests/slow.txt").read_text().split())
    # The longest file goes first, or one worker would still be at it when the others are done.
    items.sort(key=lambda item: item.path.name != "test_guides.py")
    for item in items:
        if f"{item.path.name}::{item.name}".startswith(starts):
            item.add_marker(pytest.mark.slow)

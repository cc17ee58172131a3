"""The C++ behaviour suite, on both Cloud Storage servers."""

import os
import re
import subprocess

from support import ROOT


def test_a_bucket_behaves_like_every_other_storage(bucket):
    process = subprocess.run(
        [ROOT / "build/cpp/shardline/storage/storage_test", "--gtest_filter=Behaviour.*/bucket"],
        env={**os.environ, "SHARDLINE_TEST_BUCKET": bucket.url},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=300,
    )
    assert process.returncode == 0, process.stdout
    assert re.search(r"PASSED +\] [1-9]\d+ tests", process.stdout)

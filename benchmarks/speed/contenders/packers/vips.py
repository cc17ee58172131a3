"""pyvips, set up for many images at once rather than many threads on one."""

import os

os.environ["VIPS_CONCURRENCY"] = "1"

import pyvips

pyvips.cache_set_max(0)

__all__ = ["pyvips"]

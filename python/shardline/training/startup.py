"""What must be in the environment before TensorFlow loads."""

import contextlib
import importlib
import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from pathlib import Path

from shardline._environment import environment
from shardline.errors import UsageError, missing_package


def load_tensorflow(tpu: str = "") -> None:
    """Loading takes seconds, so commands check their arguments first and import late."""
    if tpu == "local":
        _use_local_tpu()
    elif tpu:
        # A Pod's chips belong to the servers on its hosts, also where the coordinator shares one.
        os.environ.setdefault("TPU_LOAD_LIBRARY", "0")
    if not (sys.modules.get("tensorflow") and sys.modules.get("keras")):
        if platform.machine() == "x86_64" and "tensorflow" not in sys.modules:
            # By itself TensorFlow takes oneDNN only with AVX-512, but it is faster with AVX2 too.
            os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
        try:
            with _quietly(), environment(KERAS_BACKEND="tensorflow"):
                importlib.import_module("tensorflow")
                importlib.import_module("keras")
        except ModuleNotFoundError as error:
            raise missing_package(error, "train") from error
    if (backend := importlib.import_module("keras").backend.backend()) != "tensorflow":
        raise UsageError(
            f"this needs Keras on TensorFlow, but it was loaded on {backend}. "
            "Set KERAS_BACKEND=tensorflow before importing Keras, or use another process"
        )


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Unless the user chose a log level. TensorFlow prints its banners whatever the level is."""
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with os.fdopen(os.dup(2), "w") as stderr, Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(stderr.fileno(), 2)


def _use_local_tpu() -> None:
    if importlib.util.find_spec("libtpu"):
        library = importlib.import_module("libtpu").get_library_path()
    else:
        library = "/lib/libtpu.so"
    if Path(library).exists():
        os.environ.setdefault("NEXT_PLUGGABLE_DEVICE_USE_C_API", "true")
        os.environ.setdefault("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", library)

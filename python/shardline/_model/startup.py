"""Loads Keras on a framework, after putting in the environment what that needs."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
import platform
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from shardline._base.console import redirected
from shardline._base.environment import environment
from shardline._base.errors import ShardlineError, UsageError, import_extra
from shardline._options import Runtime

_T = TypeVar("_T")

STAGED = "SHARDLINE_STAGED_PRESET"  # On a replica: the folder that holds a copy of --model.

_GOOGLE = "0x1ae0"
_TPUS_WITHOUT_TENSORFLOW = ("0x006f", "0x0076")  # The PCI ids of v6e and 7x.
_PCI_DEVICES = Path("/sys/bus/pci/devices")


class NoWeightsError(ShardlineError):
    """A model's files cannot be fetched or read."""


def choose_backend(runtime: Runtime) -> str:
    if runtime.backend != "auto":
        return runtime.backend
    chips = (
        tuple((device / name).read_text().strip() for name in ("vendor", "device"))
        for device in (_PCI_DEVICES.glob("*") if runtime.tpu else ())
    )
    needs_jax = any(maker == _GOOGLE and chip in _TPUS_WITHOUT_TENSORFLOW for maker, chip in chips)
    return "jax" if needs_jax else "tensorflow"


def may_have_gpu() -> bool:
    """By its driver's file: NVIDIA's, WSL's or AMD's."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    return any(Path("/dev", name).exists() for name in ("nvidiactl", "dxg", "kfd"))


def is_cpu(device: str) -> bool:
    """Whether that --device is sure to mean the CPU, without asking TensorFlow."""
    return device == "cpu" or (device == "auto" and not may_have_gpu())


def loaded_backend() -> str | None:
    keras = sys.modules.get("keras")
    return str(keras.backend.backend()) if keras else None


def load(backend: str, tpu: str = "") -> None:
    if backend != "jax":
        load_tensorflow(tpu)
        return
    if not tpu:  # Where libtpu is installed, it would ask a metadata server what it runs on.
        os.environ.setdefault("TPU_SKIP_MDS_QUERY", "1")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # XLA's log.
    with environment(KERAS_BACKEND="jax"):
        import_extra("jax", "jax", "keras")


def in_tensorflow(work: Callable[[], _T]) -> _T:
    """Runs it with Keras on TensorFlow. Under JAX that takes another process, on the CPU."""
    if loaded_backend() != "jax":
        return work()
    from shardline._model import isolation

    return isolation.call(_load_tensorflow_on_cpu, work)


def _load_tensorflow_on_cpu() -> None:
    os.environ.update(CUDA_VISIBLE_DEVICES="", JAX_PLATFORMS="cpu", TPU_LOAD_LIBRARY="0")
    load_tensorflow()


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
        _load_nvrtc()
        with _quietly(), environment(KERAS_BACKEND="tensorflow"):
            import_extra("train", "tensorflow", "keras")
    if (backend := importlib.import_module("keras").backend.backend()) != "tensorflow":
        raise UsageError(
            f"this needs Keras on TensorFlow, but it was loaded on {backend}. "
            "Set KERAS_BACKEND=tensorflow before importing Keras, or use another process"
        )


def _load_nvrtc() -> None:
    """cuDNN 9.10 looks for it in a folder of another name, and then does without it."""
    nvidia = importlib.util.find_spec("nvidia") if may_have_gpu() else None
    for folder in (nvidia and nvidia.submodule_search_locations) or ():
        for library in Path(folder).glob("cuda_nvrtc/lib/libnvrtc.so.12"):
            ctypes.CDLL(str(library))


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Unless the user chose a log level. TensorFlow prints its banners whatever the level is."""
    if "TF_CPP_MIN_LOG_LEVEL" in os.environ:
        yield
        return
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    with Path(os.devnull).open("w") as nowhere, redirected(2, nowhere.fileno()):
        yield


def _use_local_tpu() -> None:
    if importlib.util.find_spec("libtpu"):
        library = importlib.import_module("libtpu").get_library_path()
    else:
        library = "/lib/libtpu.so"
    if Path(library).exists():
        os.environ.setdefault("NEXT_PLUGGABLE_DEVICE_USE_C_API", "true")
        os.environ.setdefault("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", library)

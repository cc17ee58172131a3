"""Placement, compilation and the exchange between hosts, once for each framework.

`base` says what a back end provides. The arithmetic is elsewhere, in `step` and `scoring`.
"""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator

from shardline._model import startup
from shardline._training.backends.base import Backend, Devices, out_of_memory
from shardline._training.backends.cluster import cluster_from_environment
from shardline._training.backends.lone_cpu import LoneCpu
from shardline._training.plan import Runtime


def detect(runtime: Runtime, backend: str = "tensorflow") -> Devices:
    """Finds the devices, and joins the other workers."""
    is_cpu = runtime.device != "gpu" and not startup.may_have_gpu()
    # A program that has loaded a framework may have set up its devices.
    is_untouched = sys.modules.keys().isdisjoint(("tensorflow", "keras"))
    is_lone = is_cpu and not (runtime.tpu or cluster_from_environment())
    if is_lone and is_untouched and backend == "tensorflow" and importlib.util.find_spec(backend):
        return LoneCpu(runtime)
    startup.load(backend, runtime.tpu)
    return current().detect(runtime)


@contextlib.contextmanager
def explained(dataset: str) -> Iterator[None]:
    """Turns the errors of whichever framework has been loaded into ones that say what to do."""
    try:
        yield
    except MemoryError as error:
        raise out_of_memory() from error
    except Exception:
        with current().explained(dataset) if startup.loaded_backend() else contextlib.nullcontext():
            raise


def current() -> Backend:
    """The back end of the framework that Keras was loaded on."""
    if startup.loaded_backend() == "jax":
        from shardline._training.backends import jax

        return jax
    from shardline._training.backends import tensorflow

    return tensorflow

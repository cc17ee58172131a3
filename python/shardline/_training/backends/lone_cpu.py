"""One CPU, for which TensorFlow is loaded only once some work needs it."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from shardline._base.arrays import Array, Tensor
from shardline._model.startup import load_tensorflow
from shardline._training.backends.base import Devices, Gathering, Replicas, Source, Summary
from shardline._training.plan import Runtime
from shardline.loading import Batch

if TYPE_CHECKING:
    from shardline._model.classifier import Classifier
    from shardline._training.optimization.step import Step


class LoneCpu(Devices):
    backend, kind, hosts, replicas, remote, is_chief = "tensorflow", "CPU", 1, 1, False, True

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.configure(runtime)

    @functools.cached_property
    def _loaded(self) -> Devices:
        load_tensorflow()
        from shardline._training.backends import tensorflow

        return tensorflow.detect(self._runtime)

    def on_this_machine(self) -> AbstractContextManager[object]:
        return contextlib.nullcontext()

    def all_reduce_any(self, flag: bool) -> bool:
        return flag

    def leave_cluster(self) -> None:
        pass

    def _oldest_gpu(self) -> int:
        return 0

    def replicate(self, values: Iterable[ArrayLike]) -> list[Tensor]:
        return self._loaded.replicate(values)

    def distribute(self, source: Source, batch_size: int, **arguments: object) -> Iterable[Batch]:
        return self._loaded.distribute(source, batch_size, **arguments)

    def place(self, step: "Step", state: Mapping[str, Array]) -> Replicas:
        return self._loaded.place(step, state)

    def inference(
        self, classifier: "Classifier", weights: Sequence[Tensor]
    ) -> Callable[[Batch], Batch]:
        return self._loaded.inference(classifier, weights)

    def gathering(self, summary: Summary, cells: int = 0) -> Gathering:
        return self._loaded.gathering(summary, cells)

    def profiling(self, folder: str) -> AbstractContextManager[object]:
        return self._loaded.profiling(folder)

"""A dataset's splits as distributed inputs."""

import os
from typing import Any

from shardline.dataset import Dataset
from shardline.errors import UsageError
from shardline.training.hardware import Hardware
from shardline.training.options import Job, Options


class Inputs:
    def __init__(self, dataset: Dataset, job: Job, hardware: Hardware) -> None:
        batch_size, replicas = job.options.batch_size, hardware.replicas
        if batch_size % replicas:
            raise UsageError(
                f"--batch-size {batch_size} cannot be divided among {replicas} devices. "
                f"Try {batch_size + -batch_size % replicas}"
            )
        _check_memory(job.options, hardware)
        self._dataset = dataset
        self._job = job
        self._hardware = hardware
        self._evaluation: dict[str, Any] = {}
        self.steps_per_epoch = dataset.steps("train", batch_size // hardware.hosts, hardware.hosts)

    def training(self, start_step: int) -> Any:
        """An endless iterator."""
        options = self._job.options
        return iter(
            self._distribute(
                "train",
                training=True,
                augment=options.augment,
                flip=options.flip,
                seed=options.seed,
                epochs=None,
                start_step=start_step,
            )
        )

    def evaluation(self, split: str) -> Any:
        """One pass each time it is iterated."""
        if split not in self._evaluation:
            self._evaluation[split] = self._distribute(split, training=False, epochs=1)
        return self._evaluation[split]

    def _distribute(self, split: str, **arguments: Any) -> Any:
        options = self._job.options

        def for_host(context: Any) -> Any:
            per_host = options.batch_size // context.num_input_pipelines
            per_replica = context.get_per_replica_batch_size(options.batch_size)
            batches = self._dataset.tf_batches(
                split,
                engine=self._hardware.engine,
                batch_size=per_host,
                size=options.size,
                eval_crop=options.eval_crop,
                host=context.input_pipeline_id,
                hosts=context.num_input_pipelines,
                threads=self._job.runtime.threads or None,
                **arguments,
            )
            if per_replica == per_host:
                return batches
            return batches.rebatch(per_replica, drop_remainder=True)

        return self._hardware.strategy.distribute_datasets_from_function(for_host)


def _check_memory(options: Options, hardware: Hardware) -> None:
    """Refuses a batch whose pixels alone, before any layer has run, overfill this machine."""
    queued_batches, float_copy = 3, 4 if hardware.kind == "CPU" else 0
    per_image = options.size**2 * 3 * (queued_batches + float_copy)
    needed = options.batch_size // hardware.hosts * per_image
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > memory and not hardware.remote:
        raise UsageError(
            f"--batch-size {options.batch_size} at {options.size} px needs over "
            f"{needed / 1e9:,.0f} GB of memory, and this machine has {memory / 1e9:,.0f} GB. "
            "Lower --batch-size or --size; 32 to 256 images a device is usual"
        )

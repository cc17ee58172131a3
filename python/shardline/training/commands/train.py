"""`shardline train`."""

import atexit
import contextlib
import functools
import os
import shlex
import signal
import sys
from collections.abc import Iterator

import shardline
from shardline._base.console import native_prints_on_stderr, printable, pulse, say
from shardline._base.escapes import escape, unescape
from shardline._base.progress import Progress
from shardline.dataset import Dataset
from shardline.errors import ShardlineError, UnavailableError, UsageError
from shardline.job import Result
from shardline.storage.folders import open_folder
from shardline.storage.lock import lock_output
from shardline.storage.outage import Outage
from shardline.training import backends, startup
from shardline.training.audit import summary
from shardline.training.backends.cluster import cluster_from_environment
from shardline.training.evaluation.metrics import summary_table
from shardline.training.json_object import JsonObject
from shardline.training.options import Job
from shardline.training.reporting.result import TrainResult
from shardline.training.run.interrupts import RETRY_STATUS, Interrupts, StoppedError, exit_status

_WITHOUT_WEIGHTS = "--model small needs no download, but is usually much less accurate"


def run(description: JsonObject) -> Result:
    job = Job.from_description(description)
    backend = startup.choose_backend(job.runtime)
    standalone = description.get("standalone", False)
    loaded = startup.loaded_backend()
    if backend == "jax" and loaded != "jax" and (loaded or not standalone):
        return _run_apart(description, job)
    if standalone and job.runtime.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # TensorFlow would take the GPUs' memory anyway.
    if machine := description.get("compile_for"):
        startup.load("jax")
        from shardline.training.commands import compile_for

        return compile_for.run(job, machine)
    with _as_program() if standalone else _as_library(), Interrupts(standalone) as interrupts:
        result, comparison = _train(job, backend, interrupts)
    if "pack" in description:
        result["pack"] = description["pack"]
    return Result(dict(result), _as_text(job, result, comparison))


def _as_text(job: Job, result: TrainResult, comparison: str) -> str:
    text = summary_table(result["metrics"])
    if found := result.get("audit"):
        text += f"\n{summary.sentence(found)}\n"
        if found["leaks"] or found["mislabelled"]:
            dataset = shlex.quote(printable(job.dataset))
            text += f"To see them: shardline audit {dataset} --deep --html audit.html\n"
    if comparison:
        text += f"\n{comparison}"
    output = printable(job.output)
    return f"{text}\nModel: {output}/model\nReport: {output}/report.html\n"


def _run_apart(description: JsonObject, job: Job) -> Result:
    """So that the caller's process stays free to load Keras on TensorFlow."""
    from shardline.training import isolation

    plain = {**description, "callbacks": (), "standalone": False}
    prepare = functools.partial(startup.load, "jax", job.runtime.tpu)
    return isolation.call(
        prepare, lambda *callbacks: run(plain | {"callbacks": callbacks}), job.callbacks
    )


@contextlib.contextmanager
def _as_program() -> Iterator[None]:
    try:
        with native_prints_on_stderr():
            yield
    except StoppedError as stop:
        say(str(stop))
        raise SystemExit(exit_status(stop.number or signal.SIGTERM)) from None
    except UnavailableError as error:
        error.exit_status = RETRY_STATUS
        raise
    finally:
        jax, failure = sys.modules.get("jax"), sys.exc_info()[1]
        if isinstance(failure, Exception) and jax and jax.distributed.is_initialized():
            # As it exits, JAX would wait for hosts that are gone or stuck, and then abort.
            atexit.register(os._exit, getattr(failure, "exit_status", 1))


@contextlib.contextmanager
def _as_library() -> Iterator[None]:
    try:
        yield
    except StoppedError as stop:
        say(str(stop))
        if stop.number:
            signal.raise_signal(stop.number)  # It was the caller's, and we only held it back.
        raise


def _train(job: Job, backend: str, interrupts: Interrupts) -> tuple[TrainResult, str]:
    """The result, and how it compares with the previous run, in words."""
    if job.runtime.tpu:  # Without the native module, opening a dataset needs TensorFlow.
        startup.load(backend, job.runtime.tpu)
    dataset = shardline.open(job.dataset, outage=job.runtime.outage)
    check_job(job, dataset)

    outage = Outage(job.runtime.outage)
    with contextlib.ExitStack() as stack:
        # A chief locks once its workers have joined: they would never hear of an earlier refusal.
        lock = None
        if not (cluster_from_environment() or job.runtime.tpu):
            lock = stack.enter_context(lock_output(open_folder(job.output, outage)))
        startup.load(backend, job.runtime.tpu)
        from shardline.training.model import presets
        from shardline.training.run import choice, session

        explained = backends.current().explained
        with explained(job.dataset):
            devices = backends.current().detect(job.runtime)
        pulse.is_waiting = not devices.is_chief
        try:
            with explained(job.dataset):
                if devices.is_chief and not lock:
                    lock = stack.enter_context(lock_output(open_folder(job.output, outage)))
                job = choice.decide(job, dataset, devices)
                try:
                    begun = session.Session(
                        choice.fit_batch(job, devices), dataset, devices, outage, lock
                    )
                except presets.NoWeightsError as error:
                    raise ShardlineError(f"{error}. {_WITHOUT_WEIGHTS}") from error
                result, comparison = begun.run(interrupts), ""
            if job.previous and devices.is_chief:
                compare = functools.partial(_compare, unescape(job.previous), job.output, dataset)
                with devices.on_this_machine(), Progress("Comparing the runs"):
                    result["comparison"], comparison = startup.in_tensorflow(compare)
            return result, comparison
        except StoppedError:
            raise
        except BaseException:
            devices.leave_cluster()
            raise


def _compare(previous: str, output: str, dataset: Dataset) -> tuple[JsonObject | None, str]:
    """The comparison, and the same in words."""
    from shardline.serving.evaluation import comparison

    try:
        found = comparison.compare(previous, output, dataset)
    except ShardlineError as error:  # The new model is sound all the same.
        say(f"warning: this run is not compared with {previous}: {error}")
        return None, ""
    return found, comparison.as_text(found)


def check_job(job: Job, dataset: Dataset) -> None:
    """Refuses what can be seen to be wrong without TensorFlow."""
    if job.output == job.dataset:
        raise UsageError(
            f"OUTPUT is the dataset itself, {job.dataset}. Give it a folder of its own"
        )
    if job.options.weights == escape(job.output):
        raise UsageError("--weights names OUTPUT, which this run would replace. Use a new OUTPUT")
    if len(dataset.classes) < 2 and not dataset.multi_label:
        raise ShardlineError(
            f"{job.dataset} has one class, so there is nothing to tell apart. "
            "Pack a source with a folder or label for each class"
        )
    if job.options.sample != "none" and job.options.class_weights != "none":
        raise UsageError(
            "--sample and --class-weights would both favour the rare classes, which then count "
            "twice over. Use one of them"
        )
    unsuited = "balanced_accuracy" if dataset.multi_label else "map"
    if job.options.select_by == unsuited:
        raise UsageError(
            f"{job.dataset} has {'several labels' if dataset.multi_label else 'one label'} an "
            f"image, so it has no {unsuited}. Choose another --select-by"
        )
    if job.options.patience and "validation" not in dataset.splits:
        raise UsageError(f"--patience needs a validation split, and {job.dataset} has none")

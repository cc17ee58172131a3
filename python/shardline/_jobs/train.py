"""`shardline train`, from top to bottom. docs/architecture.md has the stages and their files."""

import atexit
import contextlib
import dataclasses
import functools
import os
import signal
import sys
from collections.abc import Iterator

from shardline._base.console import native_prints_on_stderr, pulse, say
from shardline._base.errors import ShardlineError, UnavailableError, UsageError
from shardline._base.escapes import unescape
from shardline._base.tasks import Workers
from shardline._base.types import JsonObject
from shardline._dataflow import runner_for
from shardline._dataset import Dataset
from shardline._engine import Outcome
from shardline._finishing import audit
from shardline._finishing.finish import finish
from shardline._finishing.result import as_text, result_of, with_decision
from shardline._finishing.scores import score
from shardline._jobs.lessons import Lessons
from shardline._model import startup
from shardline._model.sizes import as_flag
from shardline._run_folder import RunFolder
from shardline._storage.lock import Lock, lock_output
from shardline._training import backends
from shardline._training.backends.base import Devices
from shardline._training.backends.cluster import cluster_from_environment
from shardline._training.checkpoints import Checkpoints
from shardline._training.plan import Plan, Runtime, make_plan
from shardline._training.run.interrupts import RETRY_STATUS, Interrupts, StoppedError, exit_status
from shardline._training.run.trainer import Trainer
from shardline._training.search import record

_LEAST_FOR_WORKERS = 20_000  # Images. A laptop computes fewer before workers would have started.
_WITHOUT_WEIGHTS = "--model small needs no download, but is usually much less accurate"


def run(job: JsonObject) -> Outcome:
    """`job` has a "plan" if the machine was known beforehand, and else a "request"."""
    asked = job.get("plan") or job["request"]
    runtime = Runtime(**asked["runtime"])
    dataset = Dataset(unescape(asked["dataset"]), outage=runtime.outage)
    folder = RunFolder(unescape(asked["output"]), runtime.outage)
    if _is_alone(runtime) and "compile_for" not in job:
        if "plan" not in job and folder.has("options") and not runtime.restart:
            job = {**job, "plan": make_plan(asked)}  # What has begun depends on no facts.
        plan = Plan.from_json(job["plan"]) if "plan" in job else None
        plan = plan and record.applied(plan, record.recalled(plan, dataset, folder))
        if plan and _is_complete(plan, dataset, folder) and not _awaits_audit(plan, folder):
            say(f"{folder} is finished already")
            return _outcome(job, plan, dataset, folder)

    if beam := job.get("beam"):
        on_beam = runner_for(beam, "embed", str(folder), [asked["dataset"]])
        job = {**job, "workers": Workers(on_beam, _LEAST_FOR_WORKERS)}
    backend, loaded = startup.choose_backend(runtime), startup.loaded_backend()
    standalone = job.get("standalone", False)
    if backend == "jax" and loaded != "jax" and (loaded or not standalone):
        return _run_apart(job, runtime)
    if standalone and runtime.device == "cpu":
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # TensorFlow would take the GPUs' memory anyway.
    if machine := job.get("compile_for"):
        startup.load("jax")
        from shardline._jobs import compile_for

        return compile_for.run(Plan.from_json(job["plan"], job), dataset, machine)
    with _as_program() if standalone else _as_library(), Interrupts(standalone) as interrupts:
        return _train(job, runtime, dataset, folder, interrupts)


def _train(
    job: JsonObject, runtime: Runtime, dataset: Dataset, folder: RunFolder, interrupts: Interrupts
) -> Outcome:
    check_dataset(dataset, job.get("plan") or job["request"])
    with contextlib.ExitStack() as stack:
        # A chief locks once its workers have joined: they would never hear of an earlier refusal.
        lock = stack.enter_context(lock_output(folder.root)) if _is_alone(runtime) else None
        with backends.explained(dataset.path):
            devices = backends.detect(runtime, startup.choose_backend(runtime))
        pulse.is_waiting = not devices.is_chief
        try:
            with backends.explained(dataset.path):
                if devices.is_chief and not lock:
                    lock = stack.enter_context(lock_output(folder.root))
                plan = planned(job, devices, dataset)
                found = record.recalled(plan, dataset, folder) if devices.is_chief else None
                plan, features = record.applied(plan, devices.broadcast(found)), None
                if devices.broadcast(devices.is_chief and _is_complete(plan, dataset, folder)):
                    devices.disband()
                else:
                    trainer = _complete(plan, dataset, devices, folder, lock or Lock(), interrupts)
                    plan, features = trainer.plan, trainer.features
        except StoppedError:
            raise
        except BaseException:
            devices.leave_cluster()
            raise
        if not devices.is_chief:
            return Outcome({}, "")
        if _awaits_audit(plan, folder):
            folder.settle()  # Nothing waits for advice.
            audit.audit(plan, dataset, devices, folder, features)
        return _outcome(job, plan, dataset, folder)


def planned(job: JsonObject, devices: Devices, dataset: Dataset | None = None) -> Plan:
    """Every host must call it, and gets the chief's. With no dataset, it is one for photos."""
    plan = job.get("plan")
    if not plan and devices.is_chief:
        plan = make_plan(
            job["request"],
            device=devices.kind,
            devices=devices.replicas,
            on_jax=devices.backend == "jax",
            images=dataset.steps("train", 1) if dataset else 0,
            shorter_side=min(dataset.image_size) if dataset else 0,
        )
    chiefs = Plan.from_json(devices.broadcast(plan or {}), job)
    options = chiefs.options
    if chiefs.reason and not (dataset and chiefs.steps):
        say(f"Chose {options.model} at {as_flag(options.size)} px, because {chiefs.reason}")
    return chiefs


def _complete(
    plan: Plan,
    dataset: Dataset,
    devices: Devices,
    folder: RunFolder,
    lock: Lock,
    interrupts: Interrupts,
) -> Trainer:
    """Goes through the stages, each of which is skipped if its result is there."""
    try:
        known = None
        if record.is_needed(plan) and not devices.remote:
            from shardline._training.search.climb import climb

            plan, known = climb(plan, dataset, devices)
        elif plan.found and plan.steps:
            taken = [tried["recipe"] for tried in plan.found["trials"] if tried["taken"]]
            say(f"Keeping the recipe that won the search: {taken[-1]}")
        lessons = None
        if plan.options.teacher:
            lessons = Lessons(plan.options, dataset, "cpu" if devices.backend == "jax" else "auto")
        trainer = Trainer(plan, dataset, devices, folder, lock, known)
        trainer.inputs.lessons = lessons
    except startup.NoWeightsError as error:
        raise ShardlineError(f"{error}. {_WITHOUT_WEIGHTS}") from error
    trainer.fit()
    if not trainer.has_ended:
        startup.load(devices.backend)
        from shardline._training.run.loop import Loop

        Loop(trainer, interrupts).run()
    is_scored = devices.broadcast(devices.is_chief and folder.has("scores"))
    scores = None if is_scored else score(trainer)
    devices.disband()
    if devices.is_chief:
        lock.confirm()
        if scores:
            folder.write_json("scores", scores)
        at_hand = trainer if devices.backend == "tensorflow" else None
        with devices.on_this_machine():
            startup.in_tensorflow(
                functools.partial(
                    finish, plan.for_another_process(), dataset, trainer.model.card, at_hand
                )
            )
        lock.confirm()
        if plan.in_series:
            folder.write_text("undecided", "")
        folder.write_json("metrics", folder.read_json("scores")["metrics"])
    return trainer


def _is_alone(runtime: Runtime) -> bool:
    return not cluster_from_environment() and runtime.tpu in ("", "local")


def _final_header(plan: Plan, dataset: Dataset, folder: RunFolder) -> JsonObject | None:
    return Checkpoints(folder, dataset.fingerprint, dataclasses.asdict(plan.options)).final_header()


def _is_complete(plan: Plan, dataset: Dataset, folder: RunFolder) -> bool:
    """Raises if what is complete there is another run."""
    is_there = folder.is_finished and not plan.runtime.restart
    return is_there and bool(_final_header(plan, dataset, folder))


def _awaits_audit(plan: Plan, folder: RunFolder) -> bool:
    is_due = plan.in_series and (folder.read_json("scores") or {}).get("audits", False)
    return is_due and not folder.has("audit")


def _outcome(job: JsonObject, plan: Plan, dataset: Dataset, folder: RunFolder) -> Outcome:
    header = _final_header(plan, dataset, folder)
    assert header
    result = result_of(folder, header)
    if "pack" in job:
        result["pack"] = job["pack"]
    outcome = Outcome(dict(result), as_text(result, folder))
    return with_decision(outcome, folder) if plan.in_series else outcome


def _run_apart(job: JsonObject, runtime: Runtime) -> Outcome:
    """So that the caller's process stays free to load Keras on TensorFlow."""
    from shardline._model import isolation

    prepare = functools.partial(startup.load, "jax", runtime.tpu)
    work = functools.partial(_run_calling, {**job, "callbacks": (), "standalone": False})
    return isolation.call(prepare, work, job.get("callbacks", ()))


def _run_calling(job: JsonObject, *callbacks: object) -> Outcome:
    return run({**job, "callbacks": callbacks})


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


def check_dataset(dataset: Dataset, asked: JsonObject) -> None:
    """Refuses what can be seen to be wrong without TensorFlow, in a request or a plan."""
    options = asked.get("options") or asked["given"]
    if options.get("weights") == asked["output"]:
        raise UsageError("--weights names OUTPUT, which this run would replace. Use a new OUTPUT")
    if len(dataset.classes) < 2 and not dataset.multi_label:
        raise ShardlineError(
            f"{dataset.path} has one class, so there is nothing to tell apart. "
            "Pack a source with a folder or label for each class"
        )
    unsuited = "balanced_accuracy" if dataset.multi_label else "map"
    if options.get("select_by") == unsuited:
        raise UsageError(
            f"{dataset.path} has {'several labels' if dataset.multi_label else 'one label'} an "
            f"image, so it has no {unsuited}. Choose another --select-by"
        )
    if options.get("patience") and "validation" not in dataset.splits:
        raise UsageError(f"--patience needs a validation split, and {dataset.path} has none")

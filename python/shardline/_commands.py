"""The program's commands as functions.

Each takes the command's flags as keyword arguments, with _ for -, and returns what `--json`
prints. A failure is a `ShardlineError`. Progress and warnings go to stderr.
"""

import contextlib
import json
import os
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from inspect import Parameter, cleandoc, signature
from typing import Any, TypeVar, get_args

from shardline import _engine, _options, _rows
from shardline._base import escapes
from shardline._base.environment import environment
from shardline._base.errors import ShardlineError, UsageError
from shardline._base.types import Callback, ModelFunction
from shardline._options import Path

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

Result = dict[str, Any]

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _spelled_out(function: _Function) -> _Function:
    """Shows each keyword and its help to `help` and to a notebook's completion."""
    *parameters, keywords = signature(function).parameters.values()
    lines = [cleandoc(function.__doc__ or ""), "", "Keyword arguments:"]
    for name, annotated in get_args(keywords.annotation)[0].__annotations__.items():
        kind, help_text = get_args(annotated)
        parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=kind))
        lines += textwrap.wrap(
            f"{name}: {help_text}", 88, initial_indent=" " * 4, subsequent_indent=" " * 8
        )
    function.__doc__ = "\n".join(lines)
    vars(function)["__signature__"] = signature(function).replace(parameters=parameters)
    return function


@_spelled_out
def pack(
    source: Path | _rows.Rows,
    dataset: Path,
    *,
    progress: bool = True,
    **flags: Unpack[_options.PackArguments],
) -> Result:
    """Checks images and writes them as sharded TFRecords.

    Args:
        source: A path, as for the program, or rows: a DataFrame or any iterable of dicts, each with
            a `path` or the image's `bytes`, a `label`, and perhaps a `split`, a `group` and more.
            Several sources are a list of paths, among which may be one table of rows.
    """
    with _as_sources(source, flags) as arguments:
        report = _call("pack", arguments, progress, dataset=dataset).json
    if "classes" in report:  # A Dataflow job that is not awaited has none yet.
        report["classes"] = [escapes.unescape(name) for name in report["classes"]]
    return report


@_spelled_out
def verify(
    dataset: Path | Iterable[Path],
    *,
    progress: bool = True,
    **flags: Unpack[_options.VerifyArguments],
) -> Result:
    """Checks a dataset or any TFRecord files. Damage is a result: see "ok" and "problems"."""
    return _call("verify", flags, progress, dataset=dataset).json


@_spelled_out
def inspect(
    dataset: Path | Iterable[Path],
    *,
    progress: bool = True,
    **flags: Unpack[_options.InspectArguments],
) -> Result:
    """Summarises a dataset, or gets its images back."""
    return _call("inspect", flags, progress, dataset=dataset).json


@_spelled_out
def audit(
    dataset: Path, *, progress: bool = True, **flags: Unpack[_options.AuditArguments]
) -> Result:
    """Finds duplicates, leaks, label conflicts and odd images. It raises for those in `fail_on`.

    With `deep`, a pretrained model also finds wrong labels, edited copies and outliers.
    """
    outcome = _call("audit", flags, progress, dataset=dataset)
    if outcome.failure:
        raise ShardlineError(outcome.failure)
    return outcome.json


@_spelled_out
def advise(dataset: Path | None = None, **flags: Unpack[_options.AdviseArguments]) -> Result:
    """Estimates time and cost on Vertex AI's machines, and recommends one."""
    return _call("advise", flags, dataset=dataset).json


@_spelled_out
def train(
    dataset: Path,
    output: Path,
    *,
    model: Path | ModelFunction | None = None,
    callbacks: Iterable[Callback] = (),
    **flags: Unpack[_options.TrainArguments],
) -> Result:
    """Trains a classifier in this process and exports it. A run in `output` is resumed.

    Args:
        model: A name, as for --model, or a function of (num_classes, size) that returns a Keras
            model from pixels to logits.
        callbacks: Functions that get a dict of each epoch's figures, on the chief.
    """
    return _call_with_code("train", flags, model, callbacks, dataset=dataset, output=output)


@_spelled_out
def run(
    source: Path | _rows.Rows,
    output: Path,
    *,
    model: Path | ModelFunction | None = None,
    callbacks: Iterable[Callback] = (),
    **flags: Unpack[_options.RunArguments],
) -> Result:
    """Packs, then trains: here, or with `project` on Dataflow and Vertex AI.

    `source` is as for `pack`, and `model` and `callbacks` as for `train` or `submit`. A run
    that is refused raises nothing: see "accepted".
    """
    with _as_sources(source, flags) as arguments:
        return _call_with_code("run", arguments, model, callbacks, output=output)


@_spelled_out
def submit(
    dataset: Path,
    output: Path,
    *,
    model: Path | ModelFunction | None = None,
    **flags: Unpack[_options.SubmitArguments],
) -> Result:
    """Trains on Vertex AI. A `model` function must be in a module that `package` ships."""
    return _call_with_code("submit", flags, model, (), dataset=dataset, output=output)


@_spelled_out
def status(job: str | int, **flags: Unpack[_options.StatusArguments]) -> Result:
    """Shows a Vertex AI or Dataflow job, named by its output, its full name or its number."""
    return _call("status", flags, job=job).json


@_spelled_out
def cancel(job: str | int, **flags: Unpack[_options.CancelArguments]) -> Result:
    """Stops such a job, keeping its checkpoints or shards."""
    return _call("cancel", flags, job=job).json


@_spelled_out
def evaluate(output: Path, dataset: Path, **flags: Unpack[_options.EvaluateArguments]) -> Result:
    """Measures a trained model on a dataset, or on anything that `pack` reads from a path."""
    return _call("evaluate", flags, output=output, source=dataset).json


@_spelled_out
def compare(
    a: Path, b: Path, source: Path | None = None, **flags: Unpack[_options.CompareArguments]
) -> Result:
    """Judges the run `b` against `a`, on `source` or else on `b`'s dataset. See "verdict"."""
    return _call("compare", flags, a=a, b=b, source=source).json


@_spelled_out
def accept(run: Path, **flags: Unpack[_options.AcceptArguments]) -> Result:
    """Makes OUTPUT mean one of its runs, such as "out/run-0002"."""
    return _call("accept", flags, run=run).json


@_spelled_out
def predict(
    output: Path, images: Path | Iterable[Path], **flags: Unpack[_options.PredictArguments]
) -> Result:
    """Classifies files, folders, label files or datasets. An unreadable file gets an "error".

    With `out` the rows are written there, and are not returned.
    """
    printed: dict[str, Any] = {} if flags.get("out") else {"format": "text"}
    return _call("predict", flags, output=output, image=images, **printed).json


@_spelled_out
def export(output: Path, file: Path, **flags: Unpack[_options.ExportArguments]) -> Result:
    """Converts a trained model to ONNX, LiteRT, Keras, or a numbered SavedModel, and checks it."""
    return _call("export", flags, output=output, file=file).json


@_spelled_out
def embed(
    dataset: Path,
    folder: Path,
    *,
    model: Path | ModelFunction | None = None,
    **flags: Unpack[_options.EmbedArguments],
) -> Result:
    """Writes a pretrained model's features for each image, as `folder`/SPLIT.npy."""
    return _call_with_code("embed", flags, model, (), dataset=dataset, folder=folder)


def load(output: Path, model: ModelFunction | None = None) -> Any:
    """The trained Keras model, from pixels (0 to 255, at the model's size) to logits.

    Args:
        model: The function that it was trained from, if it has layers or lambdas of its own.
    """
    from shardline._jobs.restore import load_model  # It loads NumPy.

    return load_model(output, model)


def pretrained(function: _Function) -> _Function:
    """Marks a model function as one that loads pretrained weights, so that it is fine-tuned."""
    vars(function)["pretrained"] = True
    return function


@contextlib.contextmanager
def _as_sources(source: Any, flags: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Like `_rows.as_source`, but a list that holds a path is several sources."""
    items = list(source) if isinstance(source, list | tuple) else []
    tables = [i for i, item in enumerate(items) if not isinstance(item, str | os.PathLike)]
    if len(tables) == len(items):
        with _rows.as_source(source, flags) as arguments:
            yield arguments
    elif not tables:
        yield {**flags, "source": items}
    elif len(tables) == 1:
        with _rows.as_source(items[tables[0]], flags) as arguments:
            items[tables[0]] = arguments["source"]
            # The rows' paths start from the working directory, but no other label file's do.
            yield {**arguments, "root": flags.get("root"), "source": items}
    else:
        raise UsageError("a list of sources takes paths, and at most one table or list of rows")


def _call_with_code(
    command: str,
    flags: Mapping[str, Any],
    model: Path | ModelFunction | None,
    callbacks: Iterable[Callback],
    **paths: Any,
) -> Result:
    code: dict[str, Any] = {"callbacks": [callbacks] if callable(callbacks) else list(callbacks)}
    if not all(map(callable, code["callbacks"])):
        raise UsageError("callbacks must be functions, which each get a dict of an epoch's figures")
    if callable(model):
        code["model_function"] = model
        model = _name_of(model)
    return _call(command, flags, code=code, model=model, **paths).json


def _name_of(function: ModelFunction) -> str:
    if hasattr(function, "weights") and not isinstance(function, type):
        raise UsageError(
            "model= takes a function that builds the model, not a model. "
            "Try model=lambda num_classes, size: ..."
        )
    named = getattr(function, "func", function)  # That of a functools.partial.
    name = getattr(named, "__qualname__", type(named).__qualname__)
    return f"{named.__module__}:{name}{'' if named is function else '(...)'}"


def _call(
    command: str,
    flags: Mapping[str, Any],
    progress: bool = True,
    code: Mapping[str, Any] | None = None,
    **named: Any,
) -> _engine.Outcome:
    """`code` is what a job description cannot hold."""
    from shardline import job  # Not with the package, or `python -m shardline.job` would warn.
    from shardline._dataflow.apart import run_in_subprocess

    arguments = escapes.plain_arguments({**flags, **named, "json": True})
    arguments = json.loads(_engine.native().with_config(command, json.dumps(arguments)))
    payer = arguments.get("billing_project")
    with environment(**({"SHARDLINE_BILLING_PROJECT": str(payer)} if payer else {})):
        outcome = _engine.run_command(command, arguments, progress)
        if outcome.job is None:
            return outcome
        if outcome.job["command"] in ("train", "embed") and "beam" not in outcome.job:
            return job.run({**outcome.job, **(code or {})})
        _refuse_local_code(arguments.get("model") or "", code or {})
        run_job = run_in_subprocess if "beam" in outcome.job else job.run
        return run_job(outcome.job)


def _refuse_local_code(model: str, code: Mapping[str, Any]) -> None:
    if code.get("callbacks"):
        raise UsageError("callbacks cannot run on Vertex AI. Read the logs in OUTPUT/logs instead")
    module, _, name = model.partition(":")
    if "model_function" in code and (module == "__main__" or not name.isidentifier()):
        raise UsageError(
            f"Vertex AI cannot import {model}. Define the function at the top of a module, and "
            "give package= its folder"
        )

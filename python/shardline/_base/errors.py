"""The exceptions that Shardline raises, and words that they share."""

import importlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shardline import _engine
from shardline._base.console import printable


class ShardlineError(Exception):
    """The data or the run failed. The message names the object, the cause and what to do.

    Attributes:
        suggestions: Ways forward, each with the "options" to pass and their "outcome".
        commands: The same as lists of the program's arguments.
        problems: What the checks before a cloud job found, each a "problem" with its "commands".
    """

    exit_status = 1  # Of the program.
    suggestions: Sequence[Mapping[str, Any]] = ()
    commands: Sequence[Sequence[str]] = ()
    problems: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def from_json(cls, failure: Mapping[str, Any]) -> "ShardlineError":
        error = cls(failure["error"])
        error.suggestions, error.commands = failure.get("suggestions", ()), failure.get("try", ())
        error.problems = failure.get("problems", ())
        return error

    def for_terminal(self) -> str:
        """Only a list of commands or problems has several lines."""
        lines = str(self).split("\n") if self.commands or self.problems else [str(self)]
        return "\n".join(map(printable, lines))

    def to_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        ways = {"suggestions": self.suggestions, "try": self.commands, "problems": self.problems}
        return {"error": str(self)} | {key: value for key, value in ways.items() if value}


class UsageError(ShardlineError, ValueError):
    """An argument makes no sense."""

    exit_status = 2


class UnavailableError(ShardlineError):
    """Storage or another worker stayed out of reach. The same call may work later."""


def first_line(error: BaseException) -> str:
    """Of a library's message, to go inside one of ours."""
    return str(error).strip().partition("\n")[0].rstrip(".")


def last_line(error: BaseException) -> str:
    """For a library that puts a traceback before the cause."""
    return str(error).strip().rpartition("\n")[2].rstrip(".") or type(error).__name__


def root_cause(error: BaseException) -> str:
    """Keras wraps a layer's failure once for each model round it, and puts the cause in bold."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    text = str(error).rpartition("\x1b[1m")[2].partition("\x1b[0m")[0]
    return text.strip().partition("\n")[0].partition(". ")[0].rstrip(".")


def install_line(extra: str) -> str:
    return f'pip install "shardline[{extra}]"'


def missing_package(error: Exception, extra: str) -> ShardlineError:
    cause = (
        f"the Python package {error.name}"
        if isinstance(error, ModuleNotFoundError)
        else f"a package that fails to load ({type(error).__name__}: {first_line(error)})"
    )
    return ShardlineError(f"this needs {cause}. Run: {install_line(extra)}")


def import_extra(extra: str, *names: str) -> list[Any]:
    """Imports other people's modules. Beside a version that it does not expect, one may raise
    anything."""
    try:
        return [importlib.import_module(name) for name in names]
    except Exception as error:
        raise missing_package(error, extra) from error


def unwritable_result(error: OSError) -> ShardlineError:
    return ShardlineError(f"cannot write the result to standard output: {error.strerror}")


def did_you_mean(typed: str, names: Iterable[str]) -> str:
    """The end of a message: ". Did you mean NAME?", or nothing."""
    return str(_engine.native().did_you_mean([printable(n) for n in names], printable(str(typed))))

"""What is wrong before a job starts, gathered so that it is all told at once."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus

from shardline._base.console import printable, say
from shardline._base.errors import ShardlineError, UsageError


class Problems:
    def __init__(self) -> None:
        self._found: dict[str, list[str]] = {}  # Each with the lines that mend it.
        self._errors: list[ShardlineError] = []
        self._refusal: ShardlineError | None = None
        self._unchecked: dict[tuple[str, str], dict[str, None]] = {}

    def __bool__(self) -> bool:
        return bool(self._found or self._errors or self._refusal)

    def add(self, problem: str, *commands: str) -> None:
        self._found[problem] = list(commands)

    def unchecked(self, what: str, why: str, command: str = "") -> None:
        self._unchecked.setdefault((why, command), {})[what] = None

    @contextlib.contextmanager
    def catching(self) -> Iterator[None]:
        try:
            with self.deferring_refusal():
                yield
        except ShardlineError as error:
            self._errors.append(error)

    @contextlib.contextmanager
    def deferring_refusal(self) -> Iterator[None]:
        """A 403 is told only if the checks find nothing, for they name every cause and its cure."""
        try:
            yield
        except ShardlineError as error:
            if getattr(error.__cause__, "code", None) != HTTPStatus.FORBIDDEN:
                raise
            self._refusal = error

    def conclude(self, skip: bool = False) -> None:
        """Raises if there are any. With `skip`, those of the project are only warned of."""
        for (why, command), things in self._unchecked.items():
            say(f"warning: could not check {', '.join(things)}: {why}")
            if command:
                say(f"    {command}")
        found = {} if skip else dict(self._found)
        for problem in self._found if skip else ():
            say(f"warning: {problem}")
        errors = {str(error): error for error in self._errors}
        if not found and len(errors) <= 1:
            if only := next(iter(errors.values()), self._refusal):
                raise only
            return
        kinds = {type(error) for error in errors.values()}
        found |= {text: [] for text in errors}
        lines = [f"nothing was started, because of {len(found)} problem{'s' * (len(found) > 1)}."]
        for problem, commands in found.items():
            lines += [f"- {printable(problem)}", *(f"    {printable(line)}" for line in commands)]
        if self._found and not skip:
            lines.append("A change may take some minutes to act. --skip-checks starts regardless.")
        is_usage = kinds == {UsageError} and len(found) == len(errors)
        error = (UsageError if is_usage else ShardlineError)("\n".join(lines))
        error.problems = [{"problem": text, "commands": lines} for text, lines in found.items()]
        raise error

"""Timing contenders in alternate turns.

Each lives in a process group of its own, which is frozen outside its turn. So a loader neither
takes CPU from the others nor fills its queues off the clock, and it starts only once, untimed.
"""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]
SCRATCH = Path("/dev/shm/shardline-speed")  # On tmpfs, so that no disk is timed.


class BenchmarkError(Exception):
    pass


@dataclass(frozen=True)
class Contender:
    name: str
    function: str  # MODULE.FUNCTION, in contenders/
    arguments: dict[str, Any]
    environment: str = ""  # One that benchmarks/setup makes, if it cannot run in this one.


@dataclass
class Timings:
    rates: dict[str, list[float]] = field(default_factory=dict)  # One for each round.
    missing: dict[str, str] = field(default_factory=dict)  # Why a contender did not run.


def empty(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


class Process:
    """A module of this package, run with all that it starts in one process group."""

    def __init__(self, python: str | Path, module: str, arguments: list[str], log: Path) -> None:
        self._log = log
        with log.open("w") as errors:
            self._process = subprocess.Popen(
                [python, "-m", f"{__package__}.{module}", *arguments],
                cwd=ROOT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                bufsize=0,
                process_group=0,
            )

    def answer(self) -> Any:
        assert self._process.stdout
        if line := self._process.stdout.readline():
            return json.loads(line)
        last_lines = self._log.read_text(errors="replace").splitlines()[-8:]
        raise BenchmarkError("\n".join([f"a contender failed; {self._log} ends:", *last_lines]))

    def turn(self, **request: float) -> float:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `answer` says why.
            self._process.stdin.write(f"{json.dumps(request)}\n".encode())
        self._signal(signal.SIGCONT)
        rate = self.answer()["rate"]
        self.freeze()
        return float(rate)

    def freeze(self) -> None:
        self._signal(signal.SIGSTOP)

    def close(self) -> None:
        # Python's resource tracker outlives this signal, and frees the workers' shared memory.
        self._signal(signal.SIGTERM)
        self._signal(signal.SIGCONT)
        self._process.wait()

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)


def alternate(
    contenders: list[Contender], work: Path, rounds: int, seconds: float, stride: int = 1
) -> Timings:
    """A turn lasts `seconds`, rounded up to a multiple of `stride` steps. The first is warm-up."""
    timings = Timings()
    scratch = empty(contenders[0].arguments.get("scratch", SCRATCH))
    logs = empty(work / "logs")
    with contextlib.ExitStack() as stack:
        processes = {}
        for number, contender in enumerate(contenders):
            python = Path(sys.executable)
            if contender.environment:
                python = work / contender.environment / "bin/python"
            if not python.exists():
                timings.missing[contender.name] = "benchmarks/setup has not installed it"
                continue
            arguments = [contender.function, json.dumps(contender.arguments, default=str)]
            log = logs / f"{number}-{contender.function}.log"
            process = Process(python, "serve", arguments, log)
            stack.callback(process.close)
            if reason := process.answer().get("missing"):
                timings.missing[contender.name] = reason
                continue
            process.turn(seconds=seconds, stride=stride)
            empty(scratch)
            processes[contender.name] = process

        for _ in range(rounds):
            for name, process in processes.items():
                rate = process.turn(seconds=seconds, stride=stride)
                timings.rates.setdefault(name, []).append(rate)
                empty(scratch)
    return timings

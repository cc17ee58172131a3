"""What the trainer's tests share: tiny models and datasets, and cheap processes."""

import contextlib
import json
import multiprocessing
import os
import shutil
import socket
import subprocess
from pathlib import Path

import numpy as np
from PIL import Image

import shardline
from shardline import job
from shardline._training.plan import make_plan
from support import cli, encode, handed_over, picture, write

COLOURS = {"blue": (0, 0, 255), "green": (0, 255, 0), "red": (255, 0, 0)}
SMOOTH = ("--model", "trainer:smooth", "--size", 8)
NOISY = ("--model", "trainer:noisy", "--size", 8)

# Children are forked from a server that has imported TensorFlow once, and has run nothing.
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["tensorflow", "keras"])
_HELD_PORTS = contextlib.ExitStack()


def smooth(num_classes, size):
    """No batch statistics and no randomness."""
    return _network(num_classes, size, lambda layers: [])


def noisy(num_classes, size):
    return _network(
        num_classes, size, lambda layers: [layers.BatchNormalization(), layers.Dropout(0.2)]
    )


def _network(num_classes, size, middle):
    from keras import Input, Sequential, layers

    start = [Input((size, size, 3)), layers.Rescaling(1 / 128, -1), layers.Conv2D(6, 3)]
    end = [layers.Activation("tanh"), layers.GlobalAveragePooling2D(), layers.Dense(num_classes)]
    return Sequential([*start, *middle(layers), *end])


def tinted(seed, *colours, size=(40, 32)):
    tint = Image.new("RGB", size, tuple(map(max, (0, 0, 0), *colours)))
    return encode(Image.blend(picture(seed, tint.size), tint, 0.6))


def colour_dataset(root, colours=COLOURS, **counts):
    """Packs `counts[split]` images of each class into root/dataset, one shard a split."""
    for number, (split, count) in enumerate(counts.items()):
        for label, (name, colour) in enumerate(colours.items()):
            for i in range(count):
                write(
                    root / "images" / split / name / f"{i}.jpg", tinted([number, label, i], colour)
                )
    return pack(
        root / "images", root / "dataset", *(() if len(counts) > 1 else ("--split=train=1",))
    )


def pack(source, dataset, *flags):
    cli("pack", source, dataset, "--shards", 1, *flags)
    return dataset


def describe(*arguments):
    """The job description that the program would hand to Python."""
    program = Path(shardline.__file__).parent / "bin" / "shardline"
    environment = {**os.environ, "SHARDLINE_PYTHON": "echo"}
    process = subprocess.run([program, *map(str, arguments)], capture_output=True, env=environment)
    assert process.returncode == 0, process.stderr
    return json.loads(handed_over(process.stdout.decode()))


def planned(*arguments, **facts):
    """The plan that the program's request comes to, by default on one CPU."""
    return make_plan(describe(*arguments)["request"], **facts)


def optimizer_for(options, steps_per_epoch, pretrained=False):
    """With the defaults for whatever `options` leave open."""
    from shardline._training.optimization import defaults
    from shardline._training.optimization.optimizer import Optimizer

    start, steps = defaults.Start(pretrained, pretrained), options.epochs * steps_per_epoch
    return Optimizer.plan(defaults.settle(options, start, steps, False), steps_per_epoch)


def run(*arguments):
    """Runs a command in this process, and returns what --json prints."""
    return job.run(describe(arguments[0], "--json", *arguments[1:])).json


def mark_finished(output):
    """Leaves just enough there for the program to take it for a complete run."""
    write(output / "options.json", b'{"eval_crop": "center"}')
    write(output / "metrics.json", b'{"test": {"per_class": {}}}')


def unfinished(output):
    """As if the run had been killed after its last checkpoint."""
    for name in ("metrics.json", "scores.json", "report.html"):
        (output / name).unlink()
    shutil.rmtree(output / "model")
    return output


def checkpoint(output):
    """The arrays of the newest checkpoint, with the best weights that it refers to."""
    with np.load(max((output / "checkpoints").glob("step-*.npz"))) as file:
        arrays = dict(file)
    if best := json.loads(arrays.pop("header").tobytes()).get("best"):
        with np.load(output / "best" / best) as file:
            arrays |= {f"best/{name}": file[name] for name in file}
    return arrays


def exported_weights(output):
    import tensorflow as tf

    return [weight.numpy() for weight in tf.saved_model.load(output / "model").weights]


class Child:
    """`function(*arguments)` in a process of its own."""

    def __init__(self, function, *arguments, environment=None):
        self._answers, sender = _PROCESSES.Pipe(duplex=False)
        self._process = _PROCESSES.Process(
            target=_answer, args=(sender, environment or {}, function, arguments), daemon=True
        )
        self._process.start()
        sender.close()

    def result(self):
        assert self._answers.poll(300), "the process hangs"
        answer = self._answers.recv()
        assert self.status() == 0
        return answer

    def status(self):
        self._process.join(300)
        assert self._process.exitcode is not None, "the process hangs"
        return self._process.exitcode


def _answer(sender, environment, function, arguments):
    os.environ.update(environment)
    sender.send(function(*arguments))


def loopback_addresses(count):
    """A server may listen on each, and until this process ends nobody else is given its port."""
    holders = [_HELD_PORTS.enter_context(socket.socket()) for _ in range(count)]
    for holder in holders:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
    return [f"127.0.0.1:{holder.getsockname()[1]}" for holder in holders]


def two_workers():
    """The environments of two replicas, as Vertex AI sets them."""
    master, worker = loopback_addresses(2)
    config = {
        "cluster": {"master": [master], "worker": [worker]},
        "environment": "cloud",
        "job": {},
    }
    return [
        {"TF_CONFIG": json.dumps({**config, "task": {"type": role, "index": 0}})}
        for role in ("master", "worker")
    ]

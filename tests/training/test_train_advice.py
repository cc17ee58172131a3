"""What a run that cannot go on tells the user to do, and that it works."""

import shlex
import shutil

import pytest

from shardline._base.errors import ShardlineError
from trainer import SMOOTH, colour_dataset, run


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return colour_dataset(tmp_path_factory.mktemp("data"), train=4)


def refusal(*arguments):
    with pytest.raises(ShardlineError) as caught:
        run("train", *arguments)
    return str(caught.value)


def test_a_run_that_overflows_resumes_in_float32(dataset, tmp_path, capsys):
    model = ("--model", "zoo:too_loud_for_float16", "--size", 8)
    command = (dataset, tmp_path, *model, "--batch-size", 1, "--epochs", 1)
    message = refusal(*command, "--precision", "float16", "--checkpoint-every", 0)
    assert "--precision float32" in message
    assert "--restart" not in message
    assert "at step 10," in message  # The steps before were skipped, and did not end the run.
    assert capsys.readouterr().err.count("overflowed float16") == 1

    run("train", *command, "--precision", "float32")
    assert "Resuming from step 9\n" in capsys.readouterr().err


def test_a_run_that_diverges_in_float32_needs_a_new_output(dataset, tmp_path):
    flags = (*SMOOTH, "--optimizer", "sgd", "--batch-size", 4, "--learning-rate", "1e30")
    message = refusal(dataset, tmp_path, *flags)
    assert message.endswith("Try a lower --learning-rate, with a new OUTPUT")


def test_more_epochs_on_a_finished_run_point_to_its_weights(dataset, tmp_path):
    output = tmp_path / "a run"
    run("train", dataset, output, *SMOOTH, "--epochs", 2)
    *_, flag, earlier = shlex.split(refusal(dataset, output, *SMOOTH, "--epochs", 3))
    result = run("train", dataset, tmp_path / "more", *SMOOTH, "--epochs", 1, flag, earlier)
    assert result["weights"] == str(output)

    assert "--weights" not in refusal(dataset, output, *SMOOTH, "--epochs", 2, "--seed", 1)
    shutil.rmtree(output / "model")
    assert "--weights" not in refusal(dataset, output, *SMOOTH, "--epochs", 3)

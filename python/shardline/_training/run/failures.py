"""The ways in which training itself fails."""

from shardline._base.errors import ShardlineError


class DivergedError(ShardlineError):
    def __init__(self, step: int, precision: str) -> None:
        advice = "Try a lower --learning-rate, with a new OUTPUT"
        if precision != "float32":
            advice += (
                f". Or, as {precision} can overflow, repeat the command with "
                "--precision float32, which resumes from the last good checkpoint"
            )
        super().__init__(
            f"the loss is not finite at step {step}, so training has stopped. {advice}"
        )


def misfit(cause: str) -> ShardlineError:
    return ShardlineError(
        f"the checkpoint's weights do not fit the model as it is built now: {cause}. "
        "Restore the model's code, choose another OUTPUT, or add --restart"
    )

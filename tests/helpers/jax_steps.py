"""Takes the trainer's steps on JAX, where TensorFlow cannot be imported. Pickles in and out."""

import functools
import pickle
import sys


class NoTensorFlow:
    def find_spec(self, name, *_):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)


def final_state(options, state, batches):
    import jax

    from shardline import Batch
    from shardline._model import models
    from shardline._model.card import Card
    from shardline._training.optimization import defaults
    from shardline._training.optimization.objective import Objective
    from shardline._training.optimization.optimizer import Optimizer
    from shardline._training.optimization.step import Step
    from shardline._training.plan import Options

    options = Options(**options)
    options = defaults.settle(options, defaults.Start(warm=False), options.epochs, False)
    card = Card(options.model, False, options.size, "center", list("abc"), False)
    step = Step(
        models.build(card, options.seed),
        Objective(options, False, [10, 20, 5], 35),
        Optimizer.plan(options, 1),
        full_batch=8,
        seed=options.seed,
        scales_loss=True,  # By a power of two, which in float32 changes nothing.
    )
    assert step.initial_state().keys() == state.keys()

    @jax.jit
    def advance(state, batch):
        grad = functools.partial(jax.grad, has_aux=True)
        return state | step.apply(state, *step.gradients(grad, state, batch, state["step"]))

    for batch in zip(*batches, strict=True):
        state = advance(state, Batch(*batch))
    return jax.device_get(state)


if __name__ == "__main__":
    sys.meta_path.insert(0, NoTensorFlow())
    jobs, batches = pickle.load(sys.stdin.buffer)
    pickle.dump([final_state(*job, batches) for job in jobs], sys.stdout.buffer)

"""Work on daemon threads. Unlike a pool's, they do not hold up an exit or a second Ctrl-C."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future


def on_a_thread(work: Callable[[], object]) -> Future[None]:
    result: Future[None] = Future()

    def run() -> None:
        try:
            work()
        except BaseException as error:
            result.set_exception(error)
        else:
            result.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    return result


@contextlib.contextmanager
def meanwhile(work: Callable[[threading.Event], None], joined: bool = False) -> Iterator[None]:
    """Runs `work` beside the block, and sets its event when the block ends."""
    ended = threading.Event()
    thread = threading.Thread(target=work, args=[ended], daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        if joined:
            thread.join()

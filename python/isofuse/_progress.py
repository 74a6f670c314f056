import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

PATIENCE_SECONDS = 1


@contextmanager
def progress_bar(
    wanted: bool | None, title: str, total: int | None = None
) -> Iterator[Callable[[float], None]]:
    """Gives a function to call with how many of `total` are done, or else with the fraction.

    If `wanted` is None, a bar appears once the call is slow, on a terminal or in a notebook.
    """
    due = time.monotonic() + (0 if wanted else PATIENCE_SECONDS)
    bar = None

    def report(done: float) -> None:
        nonlocal bar
        if wanted is False or time.monotonic() < due:
            return
        count = round(100 * done if total is None else done)
        if bar is None:
            from tqdm.auto import tqdm  # Not before, since it starts a thread and makes a lock.

            bar = tqdm(
                desc=title,
                total=100 if total is None else total,
                unit="%" if total is None else "it",
                initial=count,
                leave=total is not None,
                disable=False if wanted else None,
            )
            stack.enter_context(bar)
        bar.update(count - bar.n)

    with ExitStack() as stack:
        yield report

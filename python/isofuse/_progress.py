from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm


@contextmanager
def progress_bar(
    wanted: bool | None, title: str, total: int | None = None
) -> Iterator[Callable[[float], object]]:
    """Gives a function to call with how many of `total` are done, or else with a fraction.

    Unless a bar is `wanted` or not, it appears after a second, on a terminal or in a notebook.
    """
    with tqdm(
        desc=title,
        total=1 if total is None else total,
        bar_format="{l_bar}{bar}| [{elapsed}<{remaining}]" if total is None else None,
        disable=None if wanted is None else not wanted,
        delay=0 if wanted else 1,
    ) as bar:
        yield lambda done: bar.update((done if total is None else int(done)) - bar.n)

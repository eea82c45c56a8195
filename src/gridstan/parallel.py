"""Split array work into batches, and run it on a thread pool."""

import contextvars
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_MAX_THREAD_COUNT = 8  # More threads would wait for the GIL, each holding its own arrays.


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Apply `function` to `items`, in order. An interrupt or an error cancels pending items."""
    if len(items) < 2:
        return list(map(function, items))
    context = contextvars.copy_context()  # Carries NumPy's errstate into the threads.
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(lambda item: context.copy().run(function, item), items))


def split_into_slices(length: int, max_size: int) -> list[slice]:
    """Cover `range(length)` with slices of `max_size` elements, or of one if `max_size` < 1."""
    step = max(max_size, 1)
    return [slice(start, start + step) for start in range(0, length, step)]

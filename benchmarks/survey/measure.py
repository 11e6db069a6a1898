"""One method's times, compilations and memory, in a process that has compiled nothing."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import jax
from cases import COMPILED, ON_HOST
from common import timed, watching_memory
from floor import work_of

PATIENCE = 0.15  # seconds of later calls
COMPILATION = "/jax/core/compile/backend_compile_duration"


def in_new_process(name, problems, counts_work):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["measure", "jaxuq.training"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_measure, name, problems, counts_work).result()


def _measure(name, problems, counts_work):
    jax.config.update("jax_enable_compilation_cache", False)
    (function, *arguments), (again, *others) = map((COMPILED | ON_HOST)[name], problems)
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: events.append(event)
    )
    jax.clear_caches()
    row = {"eager": _times(lambda: function(*arguments), events)}
    events.clear()
    timed(lambda: again(*others))
    row["compilations_on_new_data"] = events.count(COMPILATION)
    if name in ON_HOST:
        return row, None
    jax.clear_caches()
    compiled = jax.jit(function)
    row["jit"] = _times(lambda: compiled(*arguments), events)
    if not counts_work:
        return row, None
    work = work_of(function, *arguments)
    return row | {"steps": work["calls"]}, work


def _times(function, events):
    """Of the first call and the median later one, and the first one's programs and memory."""
    events.clear()
    with watching_memory() as used:
        first, later = timed(function)[1], []
    programs = events.count(COMPILATION)
    while sum(later) < PATIENCE:
        later.append(timed(function)[1])
    times = {"first_s": first, "later_s": sorted(later)[(len(later) - 1) // 2]}
    return times | {"programs": programs, "added_gb": max(used) - used[0]}

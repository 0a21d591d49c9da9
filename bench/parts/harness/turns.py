"""Times things in turns, so that the machine's noise falls on all of them alike."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from functools import partial

from parts.harness.agreement import require_agreement
from parts.harness.pliant_cli import CompiledModel, Inputs


def time_calls(
    call: Callable[[], object],
    seconds: float,
    least: int = 1,
    prepare: Callable[[], object] | None = None,
) -> list[float]:
    """The seconds of each call, until they add up to `seconds`. `prepare` is not timed."""
    clock, total = time.perf_counter, 0.0
    times: list[float] = []
    while total < seconds or len(times) < least:
        if prepare:
            prepare()
        start = clock()
        call()
        taken = clock() - start
        times.append(taken)
        total += taken
    return times


def take_turns(timers: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of each timer's results. Each round starts with another timer."""
    names = list(timers)
    results: dict[str, list[float]] = {name: [] for name in names}
    for turn in range(rounds):
        first = turn % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(timers[name]())
        print(".", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    return {name: statistics.median(values) for name, values in results.items()}


def time_builds(
    builds: Mapping[str, CompiledModel],
    reference: str,
    inputs: Inputs,
    threads: int,
    options: argparse.Namespace,
) -> dict[str, float]:
    """The median ms of each build of one model, once its outputs agree with the reference's."""
    expected = builds[reference].run(inputs, threads)
    timers = {}
    for name, model in builds.items():
        require_agreement(name, model.run(inputs, threads), expected, options.tolerance)
        timers[name] = partial(model.median_ms, inputs, threads, options.seconds)
    return take_turns(timers, options.rounds)

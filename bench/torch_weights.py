#!/usr/bin/env python3
"""Times torch.compile(backend="pliant") with parameters as inputs, with freezing, and eager."""

import argparse
import copy
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import transformers

from parts.harness.printing import print_row, print_table
from parts.harness.turns import take_turns

Shape = tuple[int, ...]


def workloads() -> Iterator[tuple[str, Any, list[Shape]]]:
    """The weights are random, since their values do not change the time."""
    small = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    yield "MiniLM-L6", transformers.BertModel(small), [(1, 16), (1, 128), (8, 128)]
    yield "BERT-base", transformers.BertModel(transformers.BertConfig()), [(1, 16), (1, 128)]
    yield "ResNet-50", transformers.ResNetModel(transformers.ResNetConfig()), [(1, 3, 224, 224)]


def cpu_ms(model: Callable[[object], object], x: object) -> float:
    return 1e3 * timeit.timeit(partial(model, x), timer=time.thread_time, number=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of the name of the models to time")
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    print_table(
        ["Model", "Input", "Eager, ms", "Default, ms", "Freezing, ms", "Default / freezing"]
    )
    for name, model, shapes in workloads():
        if arguments.only not in name:
            continue
        torch.compiler.reset()
        # Each has its own weights, so that none finds them in the CPU's cache because of another.
        variants = [model.eval()] + [
            torch.compile(copy.deepcopy(model), backend="pliant", dynamic=True, options=options)
            for options in ({}, {"freezing": True})
        ]
        for shape in shapes:
            x = torch.randint(1000, shape) if len(shape) == 2 else torch.randn(shape)
            timers = {str(k): partial(cpu_ms, each, x) for k, each in enumerate(variants)}
            take_turns(timers, 1)  # This round compiles and warms up.
            ms = list(take_turns(timers, arguments.rounds).values())
            figures = [*(f"{each:.1f}" for each in ms), f"{ms[1] / ms[2]:.2f}"]
            print_row(name, " x ".join(map(str, shape)), *figures)


if __name__ == "__main__":
    main()

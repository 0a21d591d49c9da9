#!/usr/bin/env python3
"""Times torch.compile(backend="pliant") with parameters as inputs, with freezing, and eager."""

import argparse
import copy
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import transformers

Shape = tuple[int, ...]


def workloads() -> Iterator[tuple[str, Any, list[Shape]]]:
    """The weights are random, since their values do not change the time."""
    small = transformers.BertConfig(hidden_size=384, num_hidden_layers=6, intermediate_size=1536)
    yield "MiniLM-L6", transformers.BertModel(small), [(1, 16), (1, 128), (8, 128)]
    yield "BERT-base", transformers.BertModel(transformers.BertConfig()), [(1, 16), (1, 128)]
    yield "ResNet-50", transformers.ResNetModel(transformers.ResNetConfig()), [(1, 3, 224, 224)]


def times_in_turns(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    """The median processor time of each. They take turns, so that a busy spell slows them all."""
    for call in calls:
        call()
    seconds: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, seconds, strict=True):
            start = time.thread_time()
            call()
            own.append(time.thread_time() - start)
    return [statistics.median(own) for own in seconds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a part of the name of the models to time")
    parser.add_argument("--rounds", type=int, default=21)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    print("| Model | Input | Eager, ms | Default, ms | Freezing, ms | Default / freezing |")
    print("| --- | --- | --- | --- | --- | --- |")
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
            seconds = times_in_turns([partial(each, x) for each in variants], arguments.rounds)
            cells = [name, " x ".join(map(str, shape)), *(f"{1e3 * s:.1f}" for s in seconds)]
            print(f"| {' | '.join(cells)} | {seconds[1] / seconds[2]:.2f} |", flush=True)


if __name__ == "__main__":
    main()

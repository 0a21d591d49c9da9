#!/usr/bin/env python3
"""Shows what each fusion stage and versioning add, and what dynamic dims cost."""

import argparse
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import experiment
from agreement import require_agreement
from pliant_cli import CompiledModel, Inputs, compile_model

DEFAULT = "`--fusion stitch` (default)"
FIXED = "dims fixed by `--dim`"
VARIANTS = {
    "`--fusion none`": ["--fusion=none"],
    "`--fusion elementwise`": ["--fusion=elementwise"],
    "`--fusion compute`": ["--fusion=compute"],
    DEFAULT: [],
    "`--no-versions`": ["--no-versions"],
}


def measure(
    models: Mapping[str, CompiledModel], inputs: Inputs, threads: int, options: argparse.Namespace
) -> list[str]:
    """One column of the table: a cell for each model, then dynamic over fixed."""
    expected = models[DEFAULT].run(inputs, threads)
    for name, model in models.items():
        require_agreement(name, model.run(inputs, threads), expected, options.tolerance)
    timers = {
        name: partial(model.median_ms, inputs, threads, options.seconds)
        for name, model in models.items()
    }
    times = experiment.take_turns(timers, options.rounds)
    cells = [f"{ms / times[DEFAULT]:.2f} ({ms:.3f})" for ms in times.values()]
    return [*cells, f"{times[DEFAULT] / times[FIXED]:.3f}"]


def main() -> None:
    options = experiment.parse_options(__doc__, default_threads=[1])
    columns = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = {
            variant: compile_model(options.pliant, options.model, folder / f"{k}.pliant", flags)
            for k, (variant, flags) in enumerate(VARIANTS.items())
        }
        report = models[DEFAULT].inspect()
        columns["Compiled with"] = [*models, FIXED, "dynamic over fixed"]
        columns["Launches"] = [str(m.inspect()["launches"]) for m in models.values()] + ["", ""]
        for shape in options.shapes:
            dims = experiment.dims_for(report, shape)
            flags = [f"--dim={dim}={size}" for dim, size in dims.items()]
            fixed = compile_model(options.pliant, options.model, folder / "fixed.pliant", flags)
            inputs = experiment.make_inputs(report, dims)
            for threads in options.threads:
                title = f"{shape}, {threads} thread{'s' if threads > 1 else ''}"
                columns[title] = measure({**models, FIXED: fixed}, inputs, threads, options)

    experiment.print_setting(options, report)
    print("- Cells: the time over the default's, and the time itself in brackets")
    experiment.print_table(list(columns), zip(*columns.values(), strict=True))


if __name__ == "__main__":
    main()

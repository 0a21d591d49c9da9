#!/usr/bin/env python3
"""Shows what each fusion stage and versioning add, and what dynamic dims cost."""

import argparse
import tempfile
from pathlib import Path

from parts.harness import machine
from parts.harness.agreement import TOLERANCE
from parts.harness.options import Parser
from parts.harness.pliant_cli import call, compile_model
from parts.harness.printing import print_table
from parts.harness.turns import time_builds
from parts.models import pretrained, seeded_inputs

DEFAULT = "`--fusion stitch` (default)"
FIXED = "dims fixed by `--dim`"
VARIANTS = {
    "`--fusion none`": ["--fusion=none"],
    "`--fusion elementwise`": ["--fusion=elementwise"],
    "`--fusion compute`": ["--fusion=compute"],
    DEFAULT: [],
    "`--no-versions`": ["--no-versions"],
}


def parse_options() -> argparse.Namespace:
    parser = Parser(__doc__)
    add, sizes = parser.add_argument, "for the dynamic dims, in the order that the inputs name them"
    add("--model", type=Path, help="an ONNX file (default: download MiniLM)")
    add("--shapes", nargs="+", default=["1x32", "1x128"], metavar="NxN", help=sizes)
    add("--tolerance", type=float, default=TOLERANCE, help="for the outputs")
    parser.add_threads(1)
    parser.add_turns(7, 0.5)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    source = options.model or pretrained.minilm()
    columns = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = {
            variant: compile_model(options.pliant, source, folder / f"{k}.pliant", flags)
            for k, (variant, flags) in enumerate(VARIANTS.items())
        }
        report = models[DEFAULT].inspect()
        columns["Compiled with"] = [*models, FIXED, "dynamic over fixed"]
        columns["Launches"] = [str(m.inspect()["launches"]) for m in models.values()] + ["", ""]
        for shape in options.shapes:
            dims = seeded_inputs.dims_for(report, shape)
            flags = [f"--dim={dim}={size}" for dim, size in dims.items()]
            fixed = compile_model(options.pliant, source, folder / "fixed.pliant", flags)
            inputs = seeded_inputs.make_inputs(report, dims)
            for threads in options.threads:
                title = f"{shape}, {threads} thread{'s' if threads > 1 else ''}"
                times = time_builds({**models, FIXED: fixed}, DEFAULT, inputs, threads, options)
                columns[title] = [f"{ms / times[DEFAULT]:.2f} ({ms:.3f})" for ms in times.values()]
                columns[title].append(f"{times[DEFAULT] / times[FIXED]:.3f}")

    print(f"- Model: {options.model or pretrained.MINILM}")
    print(f"- CPU: {machine.cpu_name()} ({report['code'][0]['level']})")
    print(f"- Times: the median of {options.rounds} turns of {options.seconds:g} s, in ms")
    print(f"- {call(options.pliant, '--version').strip()}")
    print("- Cells: the time over the default's, and the time itself in brackets")
    print_table(list(columns), zip(*columns.values(), strict=True))


if __name__ == "__main__":
    main()

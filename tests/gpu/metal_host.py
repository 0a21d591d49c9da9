"""Runs a folder of Metal source as its manifest says, compiled as C++ under metal_shim/."""

import ctypes
import json
import math
import operator
import re
from pathlib import Path

import numpy as np

from commands import run

SHIM = Path(__file__).parent / "metal_shim"
PUSHED = 16
DEVICE = {"units": 8, "scratch_bytes": 32768}
POSITIONS = {
    "threadgroup_position_in_grid": "uint3(group)",
    "thread_index_in_threadgroup": "thread",
    "simdgroups_per_threadgroup": "kThreads / kSimdWidth",
    "simdgroup_index_in_threadgroup": "thread / kSimdWidth",
    "thread_index_in_simdgroup": "thread % kSimdWidth",
}
OPS = {
    "ADD": operator.add,
    "MUL": operator.mul,
    "FLOOR_DIV": lambda a, b: a // b if b else 0,
    "MOD": lambda a, b: a % b if b else 0,
    "MIN": min,
    "MAX": max,
    "BROADCAST": lambda a, b: b if a == 1 else a,
    "SELECT": lambda test, a, b: a if test else b,
    "IS_ZERO": lambda a: int(a == 0),
    "NON_NEGATIVE": lambda a: int(a >= 0),
    "AND": lambda *all_of: int(all(all_of)),
    "OR": lambda *any_of: int(any(any_of)),
}


def as_cpp(source):
    """C++ has no attribute that gives a parameter its value, nor a local that threads share."""
    name, parameters = re.search(r"^kernel void (\w+)\((.*)\)$", source, re.MULTILINE).groups()
    block = re.search(r"constant (\w+)&", parameters)[1]
    positions = [POSITIONS[attribute] for attribute in re.findall(r"\[\[(\w+)\]\]", parameters)]
    body = re.sub(r"^#include .*\n", "", source, flags=re.MULTILINE)
    return f"""namespace of_{name} {{
{body.replace("    threadgroup uint ", "    static uint ")}
extern "C" void run_{name}(const {block}* arguments, uint groups) {{
  Dispatch(groups, [=](uint group, uint thread) {{ {name}(*arguments, {", ".join(positions)}); }});
}}
}}
"""


class MetalModel:
    """For a model of float32 tensors without weights, whose sizes follow from its inputs' dims."""

    def __init__(self, folder):
        self.manifest = json.loads((folder / "manifest.json").read_text())
        sources = [as_cpp(path.read_text()) for path in sorted(folder.glob("*.metal"))]
        unit, library = folder / "all.cc", folder / "all.so"
        unit.write_text("#include <metal_stdlib>\n" + "".join(sources))
        flags = ["-std=c++20", "-w", "-shared", "-fPIC", "-fno-strict-aliasing", f"-I{SHIM}"]
        run("clang++-22", *flags, unit, "-o", library)
        self.library = ctypes.CDLL(library)
        self.versions_run = set()

    def sizes(self, inputs):
        symbols = {size: DEVICE.get(name, 0) for name, size in self.manifest["device"].items()}
        for port in self.manifest["inputs"]:
            symbols.update(zip(port["dims"], inputs[port["name"]].shape, strict=True))
        values = []
        for number, entry in enumerate(self.manifest["sizes"]):
            if "operands" in entry:
                values.append(OPS[entry["op"]](*(values[i] for i in entry["operands"])))
            else:
                values.append(entry["constant"] if "constant" in entry else symbols[number])
        return values

    def run(self, inputs, choice):
        """Each kernel takes that version among those whose guard holds, or else the last."""
        sizes, manifest = self.sizes(inputs), self.manifest
        buffers = {port["buffer"]: inputs[port["name"]] for port in manifest["inputs"]}
        for number, buffer in enumerate(manifest["buffers"]):
            if buffer["kind"] == "ARENA":
                buffers[number] = np.empty(sizes[buffer["bytes"]], np.uint8)
        for port in manifest["outputs"]:
            shape = [sizes[dim] for dim in port["dims"]]
            buffers[port["buffer"]] = np.full(shape, math.nan, np.float32)
        fault = np.zeros(5, np.int64)
        for kernel in manifest["kernels"]:
            versions = [version for version in kernel["versions"] if sizes[version["guard"]]]
            version = versions[min(choice, len(versions) - 1)]
            self.versions_run.add(version["name"])
            workspace = np.empty(sizes[version["workspace_bytes"]], np.uint8)
            memories = [*(buffers[i] for i in kernel["inputs"] + kernel["outputs"]), workspace]
            for launch in version["launches"]:
                words = [memory.ctypes.data for memory in memories]
                words += [*(sizes[i] for i in launch["scalars"]), 0, 0, fault.ctypes.data]
                self.launch(launch["function"], words, sizes[launch["threadgroups"]])
        assert not fault.any()
        return [buffers[port["buffer"]] for port in manifest["outputs"]]

    def launch(self, function, words, threadgroups):
        rest = np.array(words[PUSHED - 1 :], np.int64)
        pushed = words if len(words) <= PUSHED else [*words[: PUSHED - 1], rest.ctypes.data]
        self.library[f"run_{function}"]((ctypes.c_int64 * PUSHED)(*pushed), threadgroups)

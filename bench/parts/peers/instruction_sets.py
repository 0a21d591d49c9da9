"""Holds a peer to the instructions of one of Pliant's CPU levels, within the peer's own process.

ONNX Runtime has no setting for that, and oneDNN's covers only a part of OpenVINO. So both are also
told by CPUID that the other instructions do not exist.
"""

import ctypes
import os
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from parts.harness import machine

EAX, EBX, ECX, EDX = range(4)


class Level(NamedTuple):
    flags: frozenset[str]  # In /proc/cpuinfo
    onednn_name: str = ""


def level(flags: str, onednn_name: str = "") -> Level:
    return Level(frozenset(flags.split()), onednn_name)


# The best of each architecture comes first. VNNI's 256-bit form adds nothing to its 512-bit one.
LEVELS = {
    "x86-64-v4+amx": level("avx2 avx512f avx512_vnni avx512_bf16 amx_tile"),
    "x86-64-v4+bf16": level("avx2 avx512f avx512_vnni avx512_bf16", "AVX512_CORE_BF16"),
    "x86-64-v4+vnni": level("avx2 avx512f avx512_vnni", "AVX512_CORE_VNNI"),
    "x86-64-v4": level("avx2 avx512f", "AVX512_CORE"),
    "x86-64-v3+vnni": level("avx2 avx_vnni", "AVX2_VNNI"),
    "x86-64-v3": level("avx2", "AVX2"),
    "armv8-a+i8mm": level("asimd asimddp i8mm bf16"),
    "armv8-a+dotprod": level("asimd asimddp"),
    "armv8-a": level("asimd"),
}

# What to clear in leaf 7 of CPUID to hide a flag, along with the extensions that only CPUs with
# that flag have: bits, by subleaf and register.
BITS = {
    "avx512f": {(0, EBX): [16, 17, 21, 28, 30, 31], (0, ECX): [1, 6, 12, 14], (0, EDX): [8]},
    "avx512_vnni": {(0, ECX): [11]},
    "avx512_bf16": {(1, EAX): [5]},
    "avx_vnni": {(1, EAX): [4, 23], (1, EDX): [4, 5, 10]},
    "amx_tile": {(0, EDX): [22, 23, 24, 25], (1, EAX): [21], (1, EDX): [8, 19]},
}


def host_flags() -> frozenset[str]:
    info = machine.cpu_info()
    return frozenset((info.get("flags") or info["Features"]).split())


def best_level() -> str:
    present = host_flags()
    for name, each in LEVELS.items():
        if each.flags <= present:
            return name
    raise SystemExit("error: this CPU has neither AVX2 nor NEON")


def has_bf16(name: str) -> bool:
    return bool(LEVELS[name].flags & {"avx512_bf16", "bf16"})


def surplus(name: str) -> frozenset[str]:
    """The flags to hide at a level. Exits if this machine cannot run the level, or cannot hide."""
    wanted, present = LEVELS[name].flags, host_flags()
    if missing := wanted - present:
        raise SystemExit(f"error: for {name}, this CPU lacks {', '.join(sorted(missing))}")
    if name == best_level():
        return frozenset()
    if "cpuid_fault" not in present:
        raise SystemExit(
            f"error: the peers cannot be held to {name}, since Linux cannot trap CPUID on this "
            f"CPU; use --cpu {best_level()}, or a machine that has no more than {name}"
        )
    return present & BITS.keys() - wanted


class Hold:
    """Must be made before the peer's libraries are imported, and lasts until the process ends."""

    def __init__(self, name: str) -> None:
        self._library = None
        if not (flags := surplus(name)):
            return
        os.environ["ONEDNN_MAX_CPU_ISA"] = LEVELS[name].onednn_name
        with tempfile.TemporaryDirectory() as folder:
            source, path = Path(__file__).with_name("hide_instructions.c"), f"{folder}/hide.so"
            subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", path], check=True)
            self._library = ctypes.CDLL(path)
        words = (ctypes.c_uint32 * 8)()
        for flag in flags:
            for (subleaf, register), bits in BITS[flag].items():
                words[4 * subleaf + register] |= sum(1 << bit for bit in bits)
        if error := self._library.HideInstructions(words):
            raise OSError(error, f"cannot hold this process to {name}: {os.strerror(error)}")

    def answers(self) -> int:
        """How often the process has asked CPUID since, which is slower than it would have been."""
        return int(self._library.CountAnswers()) if self._library else 0

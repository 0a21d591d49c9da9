"""Makes lit run every .mlir and .test file under tests/, but for those in Inputs folders.

To run some: /usr/lib/llvm-22/bin/lit -v tests/fusion [--param build=DIR] [--param llvm=DIR]
"""

import os
import platform
import shlex
import sys
from pathlib import Path
from typing import Any

import lit.formats

# lit runs this file with these two already defined.
config: Any = globals()["config"]
params: dict[str, str] = globals()["lit_config"].params

root = Path(__file__).resolve().parent.parent
build = Path(params.get("build", root / "build")).resolve()
llvm = Path(params.get("llvm", "/usr/lib/llvm-22"))
onnx_proto = Path(params.get("onnx_proto", build / "sources" / "onnx" / "onnx.proto"))


def quoted(path: Path | str) -> str:
    return shlex.quote(str(path))


config.name = "Pliant"
config.suffixes = [".mlir", ".test"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest(execute_external=True)
config.test_source_root = str(root / "tests")
config.test_exec_root = str(build / "tests" / "lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), str(llvm / "bin"), config.environment["PATH"]]
)
config.environment["PLIANT_CACHE_DIR"] = str(build / "tests" / "lit" / "cache")

protoc = f"protoc -I {quoted(onnx_proto.parent)} {onnx_proto.name}"
config.substitutions += [
    ("%cases", quoted(root / "tests" / "cases")),
    ("%examples", quoted(root / "examples")),
    ("%libraries", quoted(build / "lib")),
    ("%python", quoted(sys.executable)),
    # These turn protobuf's text format into ONNX files, and back.
    ("%encode_model", f"{protoc} --encode=onnx.ModelProto"),
    ("%encode_tensor", f"{protoc} --encode=onnx.TensorProto"),
    ("%decode_tensor", f"{protoc} --decode=onnx.TensorProto"),
    # A --cpu level whose code this machine cannot run.
    ("%foreign_cpu", "x86-64-v3" if platform.machine() == "aarch64" else "armv8-a"),
    # `%exits 2 COMMAND` merges COMMAND's two streams, and succeeds only on exit status 2.
    ("%exits", "sh -c '\"$@\" 2>&1; test $? -eq $0'"),
]

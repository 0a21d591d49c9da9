"""The stubs, the command and the documentation agree with the package."""

import importlib.metadata
import inspect
import subprocess
import sys
import tomllib
import typing

import graphs
import pliant
from pliant import _core, _options


def public(names):
    return {name for name in names if not name.startswith("__")}


def parameters_in_docstring(function):
    """nanobind starts a docstring with the signature."""
    scope = {}
    signature = function.__nb_signature__[0][0]
    exec(f"from __future__ import annotations\n{signature}: ...", scope)
    return list(inspect.signature(scope[function.__name__]).parameters)


def test_the_stub_describes_the_extension():
    stub = {}
    exec((graphs.ROOT / "python" / "pliant" / "_core.pyi").read_text(), stub)
    for name in ("Any", "Self", "np", "NDArray", "_Spec", "_Port"):
        del stub[name]

    def compare(declared, actual):
        assert public(declared) == public(actual)
        for name in public(declared) | ({"__init__"} & set(declared)):
            if isinstance(declared[name], type):
                compare(vars(declared[name]), vars(actual[name]))
            elif isinstance(declared[name], property):
                assert isinstance(actual[name], property)
            else:
                parameters = list(inspect.signature(declared[name]).parameters)
                assert parameters == parameters_in_docstring(actual[name])

    compare(stub, vars(_core))


def test_each_option_has_a_type_and_a_check():
    assert set(pliant.Options.__annotations__) == set(_options._ALL)


def test_annotations_can_be_read():
    assert typing.get_type_hints(pliant.TensorSpec)["name"] is str
    assert "threads" in typing.get_type_hints(pliant.Options)


def test_each_public_name_is_documented():
    pages = ("python.md", "options.md", "onnx-runtime.md")
    text = "".join((graphs.ROOT / "docs/reference" / page).read_text() for page in pages)
    assert [name for name in [*pliant.__all__, *_options._ALL] if f"`{name}" not in text] == []


def test_the_command_and_the_version():
    command = [sys.executable, "-m", "pliant"]
    assert pliant.__version__ in subprocess.check_output([*command, "--version"], text=True)
    assert pliant.__version__ == importlib.metadata.version("pliant")
    assert subprocess.run([*command, "nonsense"], capture_output=True, check=False).returncode == 2


def test_the_build_folder_has_the_wheels_torch_entry_point():
    project = tomllib.loads((graphs.ROOT / "pyproject.toml").read_text())["project"]
    found = importlib.metadata.entry_points(group="torch_dynamo_backends")
    assert found["pliant"].value == project["entry-points"]["torch_dynamo_backends"]["pliant"]

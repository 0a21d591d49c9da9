"""Does what a page tells its reader to do, one fenced block after another.

The language of a block says how it is checked:

    sh        It runs in a new shell, and must succeed.
    console   Each `$ ` line runs, and must print the lines below it. It must fail if those hold
              "error:", and succeed otherwise. pages.matches explains `...`.
    python    It runs with the variables of the page's earlier blocks. A comment after a `print`
              must be a line of the output.
    c, cpp    Its statements follow those of the earlier blocks in a `main`, which must succeed.
    text, mermaid   It is not checked.

Settings may follow the language on the fence's line:

    skip="why"    The block is not checked.
    needs=NAME    It runs only with `--needs=NAME`, which `scripts/test --all` passes.
    from=PATH     It does not run, but must be an excerpt of that file. The path may be a glob.
    file=PATH     It does not run, but is saved in that file for later blocks.
    background    It is a server, which runs until the page ends. A free port takes the place of
                  8000 in this block and the later ones, which wait until it listens there.
"""

import contextlib
import io
import linecache
import multiprocessing
import re
import socket
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pages import ROOT, matches

NEEDS = ("download", "libraries", "torch", "triton")
_SETTINGS = {"skip", "needs", "from", "file", "background"}
_SHELL = ["bash", "-euo", "pipefail", "-c"]
_COMPILERS = {"c": ["cc", "-std=c99"], "cpp": ["c++", "-std=c++17"]}
_variables = {"__name__": "__main__"}  # Those of the page, in the process that runs its Python


def _execute(text, place):
    # A kernel needs its source, as a notebook keeps it.
    linecache.cache[place] = (len(text), None, text.splitlines(keepends=True), place)
    with contextlib.redirect_stdout(io.StringIO()) as output:
        exec(compile(text, place, "exec"), _variables)
    return output.getvalue()


def _run(command, fails=False):
    result = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=900
    )
    assert (result.returncode != 0) == fails, f"exit status {result.returncode}:\n{result.stdout}"
    return result.stdout


def _listens(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Reader(contextlib.ExitStack):
    """Follows one page in the current folder. Leaving the context ends the page's processes."""

    def __init__(self, need):
        super().__init__()
        self._need = need
        self._port = "8000"
        self._programs = dict.fromkeys(_COMPILERS, "")
        spawn = multiprocessing.get_context("spawn")
        self._interpreter = self.enter_context(ProcessPoolExecutor(1, spawn))

    def follow(self, block):
        settings = block.settings
        assert settings.keys() <= _SETTINGS, "the fence has an unknown setting"
        assert settings.get("needs") in (None, *NEEDS), f"needs= takes one of {NEEDS}"
        if "skip" in settings:
            assert settings["skip"], "skip= needs a reason"
        elif settings.get("needs") not in (None, self._need):
            pass
        elif "from" in settings:
            self._excerpt(block.text, settings["from"])
        elif "file" in settings:
            path = Path(settings["file"])
            assert path.resolve().is_relative_to(Path.cwd()), "file= would write in the repository"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(block.text)
        elif "background" in settings:
            self._serve(block.text)
        else:
            self._sample(block.language, block.text.replace("8000", self._port), block.place)

    def _sample(self, language, text, place):
        if language == "sh":
            _run([*_SHELL, text])
        elif language == "console":
            self._console(text)
        elif language == "python":
            output = self._interpreter.submit(_execute, text, place).result()
            for shown in re.findall(r"^ *print\(.*\)  # (.*)", text, re.MULTILINE):
                assert matches(f"...\n{shown}\n...", output), f"it printed:\n{output}"
        elif language in _COMPILERS:
            self._program(language, text)
        else:
            assert language in ("text", "mermaid"), "give this block a from=, file= or skip="

    def _excerpt(self, text, pattern):
        paths = list(Path().glob(pattern))
        assert paths, f"there is no {pattern}"
        found = any(matches(f"...\n{text}\n...", path.read_text()) for path in paths)
        assert found, f"the block is not an excerpt of {[str(path) for path in paths]}"

    def _console(self, text):
        before, *parts = re.split(r"^\$ ((?:.*\\\n)*.*)\n", text, flags=re.MULTILINE)
        assert not before, "a console block starts with `$ `"
        for command, shown in zip(parts[::2], parts[1::2], strict=True):
            output = _run([*_SHELL, command], fails="error:" in shown)
            assert matches(shown, output), f"`{command}` printed:\n{output}"

    def _program(self, language, text):
        self._programs[language] += text
        lines = self._programs[language].splitlines(keepends=True)
        includes = "".join(line for line in lines if line.startswith("#include"))
        body = "".join(line for line in lines if not line.startswith("#include"))
        Path(f"sample.{language}").write_text(f"{includes}int main(void) {{\n{body}}}\n")
        libraries = Path("build/lib").resolve()
        command = [*_COMPILERS[language], "-Wall", "-Werror", f"sample.{language}", "-o", "sample"]
        command += [f"-I{ROOT / part / 'include'}" for part in ("runtime", "compiler")]
        command += [f"-L{libraries}", f"-Wl,-rpath,{libraries}"]
        _run([*command, "-lpliant-compiler", "-lpliant-runtime"])
        _run(["./sample"])

    def _serve(self, text):
        with socket.create_server(("127.0.0.1", 0)) as unused:
            self._port = str(unused.getsockname()[1])
        command = [*_SHELL, "exec " + text.replace("8000", self._port)]
        server = self.enter_context(subprocess.Popen(command))
        self.callback(server.terminate)
        deadline = time.monotonic() + 300
        while not _listens(int(self._port)):
            assert server.poll() is None, "the server has ended"
            assert time.monotonic() < deadline, "the server did not start"
            time.sleep(0.05)

"""The manual's code samples work. reader.py says how to write one."""

import pytest
from pages import MANUAL, ROOT, Block, blocks
from reader import Reader


def pytest_generate_tests(metafunc):
    if "page" in metafunc.fixturenames:
        need = metafunc.config.getoption("needs")
        chosen = [
            page
            for page in MANUAL
            if any(need in (None, block.settings.get("needs")) for block in blocks(page))
        ]
        metafunc.parametrize("page", chosen, ids=lambda page: str(page.relative_to(ROOT)))


def test_a_reader_can_follow(page, checkout, pytestconfig):
    with Reader(pytestconfig.getoption("needs")) as reader:
        for block in blocks(page):
            print(f"Following {block.place}")  # pytest shows this if the block fails.
            reader.follow(block)


@pytest.mark.parametrize(
    ("language", "settings", "text"),
    [
        ("sh", {}, "false | true\ntrue\n"),
        ("console", {}, "$ echo one\ntwo\n"),
        ("console", {}, "$ printf 'one\\ntwo\\n'\none\n"),
        ("console", {}, "$ printf 'one\\ntwo\\n'\n...\ntwo\n...\none\n"),
        ("console", {}, "$ echo error: none\nerror: none\n"),
        ("python", {}, "print(1 + 1)  # 3\n"),
        ("c", {}, "return 1;\n"),
        ("cpp", {"from": "README.md"}, "This is not in the file.\n"),
        ("text", {"file": "docs/new.txt"}, ""),
        ("mlir", {}, ""),
        ("sh", {"skip": ""}, ""),
        ("sh", {"needs": "typo"}, ""),
    ],
)
def test_a_wrong_sample_is_noticed(language, settings, text, checkout):
    with Reader(None) as reader, pytest.raises(AssertionError):
        reader.follow(Block("sample", language, settings, text))

"""Each link in a Markdown file, and each page that the code names, leads somewhere."""

import re

from pages import MANUAL, ROOT, anchors, files, links


def test_relative_links_and_their_anchors_resolve():
    broken = []
    for page in (path for path in files() if path.suffix == ".md"):
        for link in links(page):
            name, _, anchor = link.partition("#")
            target = page.parent / name if name else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {link}")
    assert broken == []


def test_the_pages_that_the_code_names_exist():
    missing = [
        f"{path.relative_to(ROOT)}: {name}"
        for path in files()
        if "__pycache__" not in path.parts
        for name in re.findall(r"\bdocs/[\w/-]+\.md", path.read_text(errors="replace"))
        if not (ROOT / name).exists()
    ]
    assert missing == []


def test_the_readme_leads_to_each_page():
    readme, *pages = MANUAL
    linked = {ROOT / link.partition("#")[0] for link in links(readme)}
    assert [page for page in pages if page not in linked] == []

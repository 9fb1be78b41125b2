import re
import shlex

import pytest

from docs.write_reference import pages
from tests.conftest import ROOT

EVERY_PAGE = sorted([*ROOT.glob("*.md"), *ROOT.glob("*/README.md"), *ROOT.glob("docs/**/*.md")])
EVERY_PAGE = [page for page in dict.fromkeys(EVERY_PAGE) if page.parent.name[0] != "."]
ELSEWHERE = ("geoengine serve", "geoengine demo")  # these have tests of their own


def examples(page):
    """Return a page's blocks of Python, and its geoengine commands."""
    blocks = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    found = [(kind, code) for kind, code in blocks if kind == "python"]
    for code in (code for kind, code in blocks if kind == "sh"):
        lines = code.replace("\\\n", "").splitlines()
        lines = [line for line in lines if line.startswith("geoengine ")]
        found += [("sh", line) for line in lines if not line.startswith(ELSEWHERE)]
    return found


def named(page):
    return page.relative_to(ROOT).as_posix()


@pytest.mark.parametrize("page", [*filter(examples, EVERY_PAGE)], ids=named)
@pytest.mark.usefixtures("folder")
def test_the_examples_run(page, run):
    names = {}
    for kind, code in examples(page):
        if kind == "python":
            exec(compile(code, f"<{page.name}>", "exec"), names)
        else:
            outcome = run(*shlex.split(code, comments=True)[1:])
            assert outcome.code == 0, f"{code}\n{outcome.err}"


@pytest.mark.parametrize("page", EVERY_PAGE, ids=named)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", each.replace(" ", "-")) for each in titles]


@pytest.mark.parametrize("name", ["api.md", "commands.md"])
def test_the_reference_is_current(name):
    assert (ROOT / "docs" / name).read_text() == pages()[name], "run `make reference`"

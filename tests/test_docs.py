"""The docs' generated pages, links, commands and code."""

import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """Blocks marked `console` need a cloud, a terminal or an install, and are not run."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def test_the_generated_pages_have_not_drifted():
    for name, page in runpy.run_path(str(ROOT / "scripts/reference_pages.py"))["PAGES"].items():
        assert (ROOT / "docs" / name).read_text() == page(), "run scripts/reference_pages.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / (target or page.name)
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_commands_and_the_code_run(cluster, tmp_path, monkeypatch):
    """All pages share one folder, in which the guide comes first."""
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    env = {
        **os.environ,
        "RAY_ADDRESS": cluster.address,
        "RAY_API_SERVER_ADDRESS": cluster.url,
    }
    ran = 0
    for page in sorted(PAGES, key=lambda page: page.name != "guide.md"):
        for script in blocks(page, "sh"):
            done = subprocess.run(["bash", "-ec", script], env=env, capture_output=True, text=True)
            assert done.returncode == 0, f"{page.name}: {script}{done.stdout}{done.stderr}"
            ran += 1
        names = {"__name__": "__main__"}
        for code in blocks(page, "python"):
            exec(code, names)
            ran += 1
    assert ran >= 9

"""Run each page's `sh` and `python` examples in order, in a folder with the project's samples and a dataset `out`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builds import BIN, build

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NEEDS = {"examples/": "torch", "whisper-tiny": "transformers", "--plot": "matplotlib", "dask.dataframe": "pandas"}


def examples(page, language):
    return "".join(re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


def has_examples(page):
    return examples(page, "sh") or examples(page, "python")


@pytest.mark.parametrize("page", list(filter(has_examples, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    shell, python = examples(page, "sh"), examples(page, "python")
    imported = re.findall(r"^(?:import|from) (\w+)", python, re.MULTILINE)
    for module in [*imported, *(module for word, module in NEEDS.items() if word in shell + python)]:
        pytest.importorskip(module)
    for folder in ("configs", "examples", "jobs"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("demo-out"))
    build(tmp_path / "jobs/demo", tmp_path / "out")
    environment = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "HF_DATASETS_CACHE": str(tmp_path / "cache")}
    for command in (["sh", "-ec", shell], [sys.executable, "-c", python]):
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"

"""The manual's examples print what it says, and its links lead somewhere.

The `pycon` and `console` blocks of a page run in order, in one empty folder. So does the README's `python` block;
on other pages such a block is only shown, as is a `sh` block. A command must succeed, and what it writes to standard
output and standard error must match the lines below it. In expected output, `...` stands for any text.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
import uuid
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import blocktensor

ROOT = Path(__file__).parents[2]
README = ROOT / "README.md"
PAGES = [README, ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
S3_GUIDE = ROOT / "docs" / "guide" / "object-stores.md"

BLOCK = re.compile(r"^```(\w*)[^\n]*\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A command goes on after a backslash, and its output lasts until the next prompt.
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
URL = re.compile(r"\w+://[\w.-]*")


def name_of(page):
    return str(page.relative_to(ROOT))


def examples_of(page):
    """The language and the text of each block that runs."""
    languages = {"pycon", "console", "python"} if page == README else {"pycon", "console"}
    return [(language, text) for language, text in BLOCK.findall(page.read_text()) if language in languages]


def urls_in(examples):
    return {url for _, text in examples for url in URL.findall(text)}


def run_session(text, names, title):
    """Runs a Python session, and adds what it defines to `names`."""
    test = doctest.DocTestParser().get_doctest(text, names, title, title, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test, clear_globs=False)
    names.update(test.globs)
    assert attempted > 0
    assert failed == 0


def run_commands(text):
    assert text.startswith("$ ")
    for command, expected in COMMAND.findall(text):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        transcript = f"$ {command}\n{done.stdout}"
        assert done.returncode == 0, transcript
        assert doctest.OutputChecker().check_output(expected, done.stdout, doctest.ELLIPSIS), transcript


def run(examples, title):
    names = {}
    for language, text in examples:
        if language == "console":
            run_commands(text)
        elif language == "pycon":
            run_session(text, names, title)
        else:
            exec(text, names)


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Moves to an empty folder, with the `blocktensor` command of this interpreter on the path."""
    command = tmp_path / "bin" / "blocktensor"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m blocktensor "$@"\n')
    command.chmod(0o755)
    monkeypatch.setenv("PATH", str(command.parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(Path(blocktensor.__file__).parents[1]), prepend=os.pathsep)
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def test_the_readme_and_every_guide_have_examples():
    guides = list((ROOT / "docs" / "guide").glob("*.md"))
    assert S3_GUIDE in guides
    # The examples of this one are in Rust, and run as the crate's doctests.
    assert [page.name for page in [README, *guides] if not examples_of(page)] == ["embedding.md"]


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.parametrize("page", [page for page in PAGES if page != S3_GUIDE and examples_of(page)], ids=name_of)
def test_the_examples_run(page):
    examples = examples_of(page)
    assert urls_in(examples) == set(), "only the object-store guide runs beside a server"
    run(examples, name_of(page))


@pytest.mark.usefixtures("empty_folder")
@pytest.mark.skipif("BLOCKTENSOR_TEST_S3" not in os.environ, reason="needs the server of scripts/with-s3.sh")
def test_the_object_store_guide_runs_on_s3():
    # Without these, a request could go to a real service, or look for credentials elsewhere.
    assert os.environ["AWS_ENDPOINT_URL"] == os.environ["BLOCKTENSOR_TEST_S3"]
    assert urlsplit(os.environ["AWS_ENDPOINT_URL"]).hostname == "127.0.0.1"
    assert os.environ["AWS_ACCESS_KEY_ID"]
    assert os.environ["AWS_SECRET_ACCESS_KEY"]
    examples = examples_of(S3_GUIDE)
    assert urls_in(examples) == {"s3://my-bucket"}

    prefix = f"{os.environ['BLOCKTENSOR_TEST_S3_BUCKET']}/guide-{uuid.uuid4().hex}"
    run([(language, text.replace("my-bucket", prefix)) for language, text in examples], name_of(S3_GUIDE))


def prose_of(page):
    return BLOCK.sub("", page.read_text())


def anchors_of(page):
    """The anchors that GitHub gives to a page's headings."""
    anchors = set()
    for heading in re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE):
        stem = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
        anchor = stem
        repeats = 0
        while anchor in anchors:
            repeats += 1
            anchor = f"{stem}-{repeats}"
        anchors.add(anchor)
    return anchors


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_relative_link_resolves(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose_of(page))
    links = [link for link in re.findall(r"\]\(([^)\s]+)\)", without_code) if not urlsplit(link).scheme]
    assert [link for link in links if not resolves(link, page)] == []

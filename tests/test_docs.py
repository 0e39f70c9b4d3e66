import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("leaderboards/*.md"), *ROOT.glob("docs/**/*.md")]
EXAMPLE = re.compile(r"```python\n# (\w+\.py)\n(.*?)```\n\n    bench (.*?)\n", re.DOTALL)


@pytest.mark.parametrize("name", ["novelty.py", "linear.py"])
def test_the_plugin_guides_examples_run(bench, tmp_path, monkeypatch, name):
    examples = EXAMPLE.findall((ROOT / "docs/plugins.md").read_text())
    ((source, command),) = [example[1:] for example in examples if example[0] == name]
    monkeypatch.chdir(tmp_path)
    Path(name).write_text(source)
    assert bench.result(command)["metrics"]["f_score"]["mean"] > 0


def test_links_between_pages_lead_somewhere():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_the_python_guides_example_runs():
    (source,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    check = "assert list(by_video) == ['motion', 'ridge'] and by_video.notna().all(axis=None)"
    subprocess.run([sys.executable, "-c", source + check], check=True)


def test_the_contributing_guide_leads_to_a_row(tmp_path):
    clone, programs = tmp_path / "clone", Path(sys.executable).parent
    for folder in ("benchmark", "plugins", "leaderboards/published", "leaderboards/results/digits"):
        shutil.copytree(ROOT / folder, clone / folder)
    shutil.copy(min(ROOT.glob("leaderboards/results/tvsum/*")), clone / "leaderboards/results")
    for file in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / file, clone)
    # In place of `make install`: this environment, with the clone's source ahead of its own.
    (clone / ".venv/bin").mkdir(parents=True)
    (clone / ".venv/bin/bench").symlink_to(programs / "bench")
    source = f"{clone}/benchmark:{clone}/plugins"
    (clone / ".venv/bin/activate").write_text(
        f'export PATH="{programs}:$PATH" PYTHONPATH="{source}"'
    )
    (clone / ".venv/installed").touch()

    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL)
    subprocess.run(["bash", "-ec", "".join(blocks)], cwd=clone, check=True)
    assert re.search(r"(?m)^\| typical +\| +\d+ \|", (clone / "leaderboards/README.md").read_text())

import re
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

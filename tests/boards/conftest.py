import json

import pytest

from sumbench.core.files import shipped


@pytest.fixture
def ridge():
    """A committed TVSum result, to edit."""
    results = (json.loads(path.read_text()) for path in shipped("results").glob("tvsum/ridge-*"))
    return min(results, key=lambda result: len(result["command"]))


@pytest.fixture
def folder(tmp_path):
    """Saves results as files, and gives their folder."""

    def save(*results):
        (tmp_path / "results").mkdir(exist_ok=True)
        for at, result in enumerate(results):
            (tmp_path / "results" / f"{at}.json").write_text(json.dumps(result))
        return tmp_path / "results"

    return save


@pytest.fixture
def hostile(ridge, folder):
    """Names that each mean something to some format, and a folder with a result for each."""
    names = ["<script>alert(1)</script>", "=1+1", "a_b & c|d", "[red]*x*[/red] `y` [a](b) \\ _z_ %"]
    results = [
        ridge | {"method": name, "key": f"{at:024x}", "notes": [name]}
        for at, name in enumerate(names)
    ]
    return names, folder(*results)

"""The manual is true: its examples run, its links lead somewhere, and its lists are those of the code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import roadeta
from roadeta.core.settings import SECTIONS, Settings
from roadeta.core.settings.load import MAX_CONFIG_BYTES
from roadeta.matching.closures import MAX_CLOSURES, MAX_LINES_KM
from roadeta.roads.assemble import MOST_ROAD_KM, MOST_SEGMENTS_AT_A_JUNCTION
from roadeta.roads.download import LARGEST_KM2
from roadeta.roads.sources import LARGEST_FILE_BYTES
from roadeta.scoring.forecast import MAX_HORIZON_MIN, MAX_ROWS
from roadeta.scoring.matrix import MAX_PAIRS
from roadeta.tables import limits
from roadeta.training.examples import MOST_ATTRIBUTE_VALUES
from tests import settings_page
from tests.quick import QUICK, QUICK_FLAGS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"<!-- runs on the demo -->\s*```(sh|python)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture(scope="module")
def demo_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROADETA_HOME", str(folder / ".roadeta"))
        patch.delenv("MLFLOW_TRACKING_URI", raising=False)
        roadeta.demo(out=folder / "demo", **QUICK)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda p: p.name)
def test_the_examples_run_on_the_demo(page, demo_folder, monkeypatch):
    monkeypatch.chdir(demo_folder)
    monkeypatch.delenv("ROADETA_HOME")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {}
    for language, code in EXAMPLE.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            code = code.replace("roadeta train ", f"roadeta train {QUICK_FLAGS} ")
            result = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, f"{code}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_settings_page_is_current():
    assert settings_page.PAGE.read_text() == settings_page.page(), "Run: python -m tests.settings_page"


def test_every_setting_is_explained():
    fields = [field for section in (Settings, *SECTIONS.values()) for field in section.model_fields.items()]
    assert [name for name, field in fields if not field.description and name not in SECTIONS] == []


def test_the_limits_page_has_the_limits_of_the_code():
    stated = re.findall(r"\| ([\d,]+) \|$", (ROOT / "docs" / "limits.md").read_text(), re.MULTILINE)
    enforced = [value for name, value in vars(limits).items() if name.startswith("MAX_")]
    enforced += [MAX_CONFIG_BYTES, MOST_ATTRIBUTE_VALUES, MAX_PAIRS, MAX_ROWS, MAX_HORIZON_MIN]
    enforced += [LARGEST_FILE_BYTES, LARGEST_KM2, MOST_ROAD_KM, MOST_SEGMENTS_AT_A_JUNCTION]
    enforced += [MAX_CLOSURES, MAX_LINES_KM]
    assert sorted(stated) == sorted(f"{limit:,}" for limit in enforced)

"""A user's files are found, and reach a machine that does not have them."""

import shutil
import sys

import pytest

import gpmpc
from gpmpc.study.sources import Sources

FILES = {
    "mine.py": "import json.tool, laws.deep.gain\nfrom laws import offset\nlevel = laws.deep.gain.GAIN + offset.SIZE",
    "laws/offset.py": "from base import *\nSIZE = ONE",
    "laws/deep/__init__.py": "",
    "laws/deep/gain.py": "from ..two import TWO\nfrom . import ten\nGAIN = TWO * ten.TEN",
    "laws/deep/ten.py": "TEN = 10",
    "laws/two.py": "TWO = 2",
    "base.py": "ONE = 1",
}


def study_in(folder, **settings):
    return gpmpc.Study(plant="quadruple-tank", control={"objective": []}, folder=folder, **settings)


@pytest.fixture(autouse=True)
def own_import_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_imports_from_folders_without_an_init_file_travel_with_the_controller(tmp_path):
    folder = tmp_path / "study"
    for name, text in (FILES | {"laws/unused.py": "not Python", "json/data.txt": ""}).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    sources = Sources.of(study_in(folder, controllers={"mine": "mine.py:level"}))
    assert set(sources.contents) == {folder / name for name in FILES}
    assert sources.resolved("mine.py:level") == 21
    shutil.rmtree(folder)
    assert sources.resolved("mine.py:level", afresh=True) == 21


def test_a_controller_in_an_installed_module_starts_each_run_afresh(tmp_path):
    (tmp_path / "counting.py").write_text("calls = []\ndef count():\n    calls.append(1)\n    return len(calls)")
    sys.path.append(str(tmp_path))
    sources = Sources.of(study_in(tmp_path, controllers={"mine": "counting:count"}))
    assert [sources.resolved("counting:count", afresh=True)() for _ in range(2)] == [1, 1]

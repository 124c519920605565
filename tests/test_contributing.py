"""What the contributing page promises, tried on a copy of the library."""

import os
import re
import shutil
import subprocess
import sys
from collections import Counter

import pandas as pd
import pytest

from mtlbook._files import PACKAGE, sources_dir


@pytest.fixture
def library(tmp_path):
    ignored = shutil.ignore_patterns("_sources")
    return shutil.copytree(PACKAGE, tmp_path / "lib/mtlbook", ignore=ignored)


def python(library, code):
    settings = {"PYTHONPATH": str(library.parent), "MTLBOOK_ROOT": str(sources_dir())}
    settings["LOKY_MAX_CPU_COUNT"] = "1"  # workers would each load torch again
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | settings,
        cwd=library.parents[1],
        capture_output=True,
        text=True,
    )
    assert not done.returncode, done.stderr
    return done.stdout.split()


def test_the_chapters_that_readers_copy_use_only_public_names():
    chapters = {path.stem: path.read_text() for path in sources_dir().glob("notebooks/*.py")}
    private = re.compile(r"(?m)^(from|import) mtlbook.*[. ]_\w")
    assert chapters and not [name for name, text in chapters.items() if private.search(text)]


def test_no_two_modules_share_a_name():
    names = Counter(
        path.name for path in PACKAGE.rglob("_[!_]*.py") if "_sources" not in path.parts
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_only_the_training_version_retrains_and_any_analysis_code_recounts(library, tmp_path):
    (tmp_path / "keys.yml").write_text(
        "{data: yeast, pairs: [[class1, class2]], methods: [stn], seeds: 1, n_shifts: 5, "
        "recipe: {epochs: 1}}"
    )
    code = """
from mtlbook import studies
folder = studies.load("keys.yml").folder
print(folder, *sorted(run.stat().st_mtime_ns for run in folder.glob("../../runs/*")))
"""
    edition, *runs = python(library, code)
    for name in "studies/_analysis/_scorer.py", "datasets/_user/_familiar.py":
        for file in library / name, *library.glob("networks/**/*.py"):
            file.write_text(file.read_text() + "# a comment\n")
        before, (edition, *same_runs) = edition, python(library, code)
        assert (edition != before, same_runs) == (True, runs)
    recipe = library / "networks/_recipe.py"
    recipe.write_text(recipe.read_text().replace("TRAINING_VERSION = ", "TRAINING_VERSION = 1 + "))
    assert len(python(library, code)[1:]) == 2 * len(runs)


def test_the_recipes_add_a_backbone_an_architecture_and_a_rule(library, tmp_path):
    page = (sources_dir() / "book/manual/contributing.md").read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n# (\S+\.py)(?:, in (\w+))?\n(.*?)```", page, flags=re.S)
    assert len(blocks) == 5
    for name, listing, code in blocks:
        if listing:
            before, opening = (library / name).read_text(), f"\n{listing} = {{\n"
            head, tail = before.split(opening)
            code = head + opening + tail.replace("\n}\n", f"\n{code}}}\n", 1)
        (library / name).write_text(code)
    command = """
from mtlbook import publish, studies
recipe = {"backbone": "one-layer", "epochs": 2}
settings = {"pairs": [["class1", "class2"]], "methods": ["deep-heads"], "seeds": 1, "n_shifts": 9}
study = studies.run({"data": "yeast", "recipe": recipe, **settings}, "out", jobs=1)
publish.write_study_reports("out")
print(*study.table("adaptation"))
"""
    assert "uniform" in python(library, command)
    assert set(pd.read_csv(tmp_path / "out/results.csv").method) == {"deep-heads"}
    assert "deep-heads" in (tmp_path / "out/report.html").read_text(encoding="utf-8")

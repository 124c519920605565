import shutil
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
HEAD = """# ---
# jupyter:
#   kernelspec: {display_name: Python 3, language: python, name: python3}
#   mtlbook:
#     small: {n: 2}
# ---

# %% [markdown]
# # A tiny chapter

# %% tags=["parameters"]
n: int = 10  # how many
alphas: list[float] = [0.0, 0.5]
study: str = "built-in"
pair: list[str] = []
shape: tuple[int, int] = (1, 1)
recompute: bool = False

# %% tags=["remove-input"]
from mtlbook.publish import check_parameters, claim, confirm, escape, say, show, show_table

check_parameters(globals())
"""


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A book with the real settings and one chapter, `tiny`, which `write` fills."""
    root = tmp_path / "my book"
    shutil.copytree(CHECKOUT / "book" / "_static", root / "book" / "_static")
    shutil.copy(CHECKOUT / "_config.yml", root)
    for folder in ("book/claims", "data", "notebooks"):
        (root / folder).mkdir()
    (root / "book" / "index.md").write_text("# Front\n")
    (root / "_toc.yml").write_text(
        "format: jb-book\nroot: book/index\nchapters:\n- file: notebooks/tiny\n"
    )
    monkeypatch.setenv("MTLBOOK_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("MTLBOOK_ROOT", raising=False)
    return root


@pytest.fixture
def write(root):
    def write_chapter(*cells, name="tiny"):
        path = root / "notebooks" / f"{name}.py"
        path.write_text(HEAD + "".join(f"\n# %%\n{cell}\n" for cell in cells), encoding="utf-8")
        return path

    return write_chapter

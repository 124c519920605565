import base64
import re
from concurrent.futures import ThreadPoolExecutor

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from mtlbook import InputError, publish
from mtlbook.publish import _book_sources, _build, _chapter_cache, _contents, _ledger, _pages

LISTED = '- {id: one, paper: GMTL, where: A.1, says: "One is $1$."}\n'


@pytest.fixture(autouse=True)
def library(tmp_path, monkeypatch):
    """Stands for the package's source in the cache's key."""
    (tmp_path / "lib").mkdir()
    monkeypatch.setattr(_chapter_cache, "PACKAGE", tmp_path / "lib")
    return tmp_path / "lib"


@pytest.fixture
def no_sphinx(monkeypatch):
    """Publish the staged sources as they are."""
    monkeypatch.setattr(_build, "_render", lambda source: source.rename(source.with_name("html")))


def add_pages(root, *names):
    for name in names:
        (root / "book" / f"{name}.md").write_text(f"# {name}\n")
        with (root / "_toc.yml").open("a") as toc:
            toc.write(f"- file: book/{name}\n")


def chapters(root, small=False, recompute=False, only=()):
    return _contents.read_contents(root, small=small, recompute=recompute, only=only)[1]


def article(path):
    return BeautifulSoup(path.read_text(encoding="utf-8"), "html.parser").article


def test_a_whole_book(root, write):
    write(
        "import os, sys\nprint(os.environ['MTLBOOK_ROOT'] + '/data')",
        "print('noise', file=sys.stderr)\nconfirm('Sums', 1 + 1, 2)\nprint('after')",
        "say(f'We drew $n = {n}$ of {escape(\"$x_$\")}.')",
        "from matplotlib.figure import Figure",
        "show(Figure(), 'Empty, at $x$.', 'A \"void\": none')",
        "# %% [markdown]\n# ## Counting\n#\n# As Lemma 7 says.",
        "claim('one', 'holds', 'It is.', 'integers')",
    )
    write("say(f'{study} {pair}')", name="report")
    (root / "book/claims/tiny.yml").write_text(LISTED)
    (root / "book/gallery.yml").write_text(
        "- {study: photos, pair: [hat, coat]}\n- {study: large, small: false}\n"
    )
    add_pages(root, "ledger", "gallery")

    html = publish.build(root, small=True).parent

    page = article(html / "notebooks/tiny.html")
    assert page.text.count("n: int = ") == 1
    assert "n: int = 2  # how many" in page.text
    assert r"We drew \(n = 2\) of $x_$." in [p.text for p in page("p")]
    assert "say(" not in page.text
    assert [output.text.strip() for output in page.select(".output")] == ["data", "after"]
    assert page.img["alt"] == 'A "void": none'
    assert page.figcaption.select(".math")
    offered = base64.b64decode(page.select_one("a[download]")["href"].split(",")[1]).decode()
    entry = article(html / "book/ledger.html").select_one(".mtl-claim.mtl-holds")
    heading = page.find(id=entry.a["href"].split("#")[1]).find_next_sibling()
    assert heading.name == "h2"
    assert heading.parent.select("details.mtl-claim:not([open]) > summary .mtl-verdict")
    assert '"lemma 7"' in (html / "searchindex.js").read_text()

    gallery = article(html / "notebooks/gallery_photos_hat_coat.html")
    assert gallery.h1.text.startswith("photos: hat × coat")
    assert "notebooks/gallery_photos_hat_coat.html" in (html / "book/gallery.html").read_text()
    clean = {p.stem: nbformat.read(p, 4) for p in root.glob("_build/notebooks/*.ipynb")}
    assert set(clean) == {"tiny", "gallery_photos_hat_coat"}
    assert clean["tiny"].cells[2].source.startswith("n: int = 10")
    assert nbformat.reads(offered, 4) == clean["tiny"]
    assert "study: str = 'photos'" in clean["gallery_photos_hat_coat"].cells[2].source

    (root / "book/index.md").write_text("# Front\n\n[Gone](gone.md)\n")
    with pytest.raises(InputError, match=r"book/index\.md.*gone"):
        publish.build(root, small=True)
    assert "Gone" not in article(html / "book/index.html").text


@pytest.mark.parametrize(
    ("source", "tags", "shown"),
    [
        ("x = f(1)", [], [[]]),
        ("x = f(1)", ["hide-input"], [["hide-input"]]),
        ("x = f(1)", ["remove-input"], []),
        ("n: int = 1", ["parameters"], [["parameters", "hide-input"]]),
        ("import os\nfrom a import b", [], [["hide-input"]]),
        ("x = 1\nconfirm('x', x, 1)", [], [["hide-input"]]),
        ("for x in y:\n    publish.say(x)", [], [["hide-input"]]),
        ("confirm('x', x, 1)\nx = 1", [], [[]]),
        ("say('a')\nclaim('b')", [], []),
        ("%time f(1)", [], [[]]),
    ],
)
def test_code_is_shown_folded_or_left_out(source, tags, shown):
    cells = []
    _pages._add_code(cells, source, tags)
    assert [cell.metadata.tags for cell in cells] == shown


def test_folds_merge_unless_an_output_or_shown_code_parts_them():
    cells = []
    for source in ("import a", "import b", "f()", "import c"):
        _pages._add_code(cells, source, [])
    cells[-1].outputs.append(nbformat.v4.new_output("stream", text="c"))
    _pages._add_code(cells, "import d", [])
    assert [cell.source for cell in cells] == [
        "import a\n\nimport b",
        "f()",
        "import c",
        "import d",
    ]


def test_a_notebook_for_jupyter_links_only_to_what_is_beside_it():
    text = "[One](one.ipynb#a), [two](two.ipynb), [3](../book/3.md#b), [web](https://a.org/b.md)"
    cells = [nbformat.v4.new_markdown_cell(text), nbformat.v4.new_code_cell(f"say('{text}')")]
    notebook = _book_sources.for_jupyter(nbformat.v4.new_notebook(cells=cells), ["one"])
    note, prose, code = notebook.cells
    assert "not on PyPI" in note.source
    assert prose.source == "[One](one.ipynb), two, 3, [web](https://a.org/b.md)"
    assert code.source == f"say('{prose.source}')"
    assert _book_sources.for_jupyter(notebook, ["one"]) == notebook


def test_a_copy_of_the_book_has_notebooks_with_no_myst_and_no_dead_link(tmp_path, monkeypatch):
    monkeypatch.delenv("MTLBOOK_ROOT", raising=False)
    paths = list(publish.init(tmp_path / "copy").glob("ipynb/*.ipynb"))
    assert paths
    for path in paths:
        cells = nbformat.read(path, 4).cells
        prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
        assert not re.findall(r"(?:```|:::) *\{.*|^:\w+: .*|\{[a-z]+\}`.*", prose, re.M), path.name
        links = re.findall(r"\]\((?!https?:)([^)#]*)", prose)
        assert not [link for link in links if not (path.parent / link).is_file()], path.name
        compile("\n".join(cell.source for cell in cells if cell.cell_type == "code"), path, "exec")


@pytest.mark.usefixtures("no_sphinx")
def test_rebuilding(root, write):
    write("with open('runs', 'a') as log:\n    log.write('x')")
    add_pages(root, "extra")
    with ThreadPoolExecutor(2) as pool:
        assert len(set(pool.map(publish.build, [root, root]))) == 1
    assert (root / "runs").read_text() == "x"

    (root / "book/extra.md").unlink()
    (root / "_toc.yml").write_text(
        (root / "_toc.yml").read_text().replace("- file: book/extra", "")
    )
    publish.build(root)
    assert (root / "runs").read_text() == "x"
    assert not (root / "_build/html/book/extra.md").exists()

    good = (root / "_build/html/notebooks/tiny.ipynb").read_text()
    write("confirm('Arithmetic', 1, 2)")
    write("1 / 0", name="other")
    with (root / "_toc.yml").open("a") as toc:
        toc.write("- file: notebooks/other\n")
    with pytest.raises(InputError, match="Arithmetic: got 1, expected 2") as failure:
        publish.build(root)
    assert "ZeroDivisionError" in str(failure.value)
    assert (root / "_build/html/notebooks/tiny.ipynb").read_text() == good


def test_only_a_change_renders_the_book_again(root, write, monkeypatch):
    rendered = []

    def render(source):
        rendered.append(source)
        return source.rename(source.with_name("html"))

    monkeypatch.setattr(_build, "_render", render)
    write()
    changes = [
        lambda: None,
        lambda: (root / "book/index.md").write_text("# Another front\n"),
        lambda: (root / "_config.yml").write_text("title: Mine\n"),
        lambda: (root / "_build/html/book/index.md").unlink(),
    ]
    for count, change in enumerate(changes, start=1):
        change()
        publish.build(root)
        publish.build(root)
        assert len(rendered) == count


def test_the_key_changes_with_all_that_a_chapter_reads(root, write, library, tmp_path, monkeypatch):
    monkeypatch.setenv("MTLBOOK_DATA", str(tmp_path))

    def key(**options):
        return _chapter_cache.Cache(root).key(chapters(root, **options)[0])

    path = write()
    keys = [key(), key(small=True), key(recompute=True)]
    (root / "book/index.md").write_text("# Other prose\n")
    assert key() == keys[0]
    path.write_text(path.read_text().replace("built-in", "../mine/study.yml"))
    keys.append(key())
    (tmp_path / "mine").mkdir()
    for file, text in [
        (library / "code.py", "1"),
        (library / "code.py", "2"),
        (root / "data/table.csv", "1"),
        (root / "data/table.csv", "2"),
        (tmp_path / "mine/study.yml", "data: {table: tags.csv}"),
        (tmp_path / "mine/tags.csv", "1"),
        (tmp_path / "mine/tags.csv", "22"),
        (tmp_path / "mine/study.yml", "data: {table: $MTLBOOK_DATA/far.csv}"),
        (tmp_path / "far.csv", "1"),
    ]:
        file.write_text(text)
        keys.append(key())
    assert len(set(keys)) == len(keys)


def test_a_damaged_or_overtaken_run_is_not_reused(root, write):
    write()
    cache, (chapter,) = _chapter_cache.Cache(root), chapters(root)
    key = cache.key(chapter)
    executed = nbformat.v4.new_notebook(metadata={"papermill": {"duration": 7}})
    cache.store(chapter, key, executed)
    assert (cache.load(chapter, key), cache.seconds(chapter)) == (executed, 7)
    (_chapter_cache._folder(chapter) / f"{key}.ipynb").write_text('{"cells": [')
    assert cache.load(chapter, key) is None
    (root / "data/edited.csv").touch()
    cache.store(chapter, key, executed)
    assert cache.load(chapter, key) is None


@pytest.mark.parametrize(
    ("made", "message"),
    [([], "one is listed but"), (["one", "two"], "two was made but"), (["one"] * 2, "2 times")],
)
def test_listed_and_made_claims_must_match(root, made, message):
    (root / "book/claims/tiny.yml").write_text(LISTED)
    outputs = [{"metadata": {"mtlbook": {"kind": "claim", "id": id}}} for id in made]
    with pytest.raises(InputError, match=message):
        _ledger.settled_claims(root, "tiny", nbformat.from_dict({"cells": [{"outputs": outputs}]}))


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("book/claims/absent.yml", LISTED, "no notebooks/absent"),
        ("book/claims/tiny.yml", "- {id: one}", "needs just"),
        ("book/gallery.yml", "- photos", "must look like"),
        ("book/gallery.yml", "- {study: a, pairs: [b, c]}", "Entry 1.*Did you mean 'pair'"),
        ("_config.yml", "title: [", "not valid YAML"),
        ("_config.yml", "sphinx: [config]", "sphinx must hold"),
        ("_toc.yml", "root: [", "not valid YAML"),
        ("_toc.yml", "root: notebooks/tinny", "Did you mean 'tiny'"),
    ],
)
def test_a_fault_in_the_sources_is_named_at_once(root, write, file, text, message):
    write("1 / 0")
    write(name="report")
    (root / file).write_text(text)
    with pytest.raises(InputError, match=message):
        publish.build(root)


@pytest.mark.parametrize("text", ["", "sphinx:\nhtml:\n"])
def test_settings_may_be_empty(root, text):
    (root / "_config.yml").write_text(text)
    config = _build._configure(root, {"root": "book/index"}, small=True)
    assert config["sphinx"] == {"config": {"include_patterns": ["book/index.*"]}}


def test_a_chapter_saved_on_windows_is_the_same_chapter(root, write):
    path = write("1")
    clean = chapters(root, small=True)
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert chapters(root, small=True) == clean


def test_a_build_replaces_no_folder_that_it_did_not_write(root, write):
    path = write()
    with pytest.raises(InputError, match="which no build wrote"):
        publish.build(root, out=root)
    assert path.exists()


def test_a_preview_may_name_a_chapter_that_is_not_listed_yet(root, write):
    write(name="draft")
    assert [chapter.name for chapter in chapters(root, only=["draft", "index"])] == ["draft"]


def test_a_blank_line_in_a_heading_does_not_turn_a_table_into_markdown():
    about = nbformat.from_dict({"kind": "table", "caption": "Counts."})
    table = pd.DataFrame({"size\n\n*in* [cm](gone.md)": [1]}).to_html()
    page = MarkdownIt().render(_pages._markdown(about, {"text/html": table}, {}, None))
    assert "*in* [cm](gone.md)</th>" in page

import os
import re
import signal
import subprocess
import sys
import time

import nbformat
import pytest

from mtlbook import InputError, publish
from mtlbook.publish._book_sources import find_notebook
from mtlbook.publish._run import _Pulse

MTLBOOK = [sys.executable, "-m", "mtlbook.cli"]


def test_a_chapter_runs_by_name_in_the_callers_directory(root, write, tmp_path):
    write("import sys\nprint(n, alphas, shape, open(study).read(), sys.prefix)")
    (tmp_path / "3_8").write_text("mine")
    options = ["-p", "n", "-3", "tiny", "-p", "alphas", "[0,1e-3]", "-p", "study", "3_8"]
    options += ["-p", "shape", "2,3"]
    environment = {**os.environ, "MTLBOOK_ROOT": str(root)}
    subprocess.run([*MTLBOOK, "run", *options], cwd=tmp_path, env=environment, check=True)
    executed = nbformat.read(tmp_path / "tiny.out.ipynb", as_version=4)
    assert executed.cells[-1].outputs[0].text == f"-3 [0.0, 0.001] (2, 3) mine {sys.prefix}\n"


def test_an_executed_notebook_keeps_its_parameters_and_a_reader_s_edits(write, tmp_path):
    path, first = write("print(n, alphas)"), tmp_path / "first.ipynb"
    for _ in range(2):
        publish.run_notebook(path, {"n": 7}, first)
    assert not list(tmp_path.glob("kept-*"))
    edited = nbformat.read(publish.run_notebook(first, {"alphas": "0.5"}, tmp_path / "b.ipynb"), 4)
    assert edited.cells[-1].outputs[0].text == "7 [0.5]\n"
    edited.cells[-1].source += "  # mine"
    nbformat.write(edited, first)
    publish.run_notebook(path, {}, first)
    (kept,) = tmp_path.glob("kept-first-*.ipynb")
    assert "# mine" in kept.read_text()


def test_an_executed_notebook_s_own_folder_moves_with_it(tmp_path):
    (old := tmp_path / "old").mkdir()
    (old / "a.py").write_text('# %% tags=["parameters"]\nstudy: str = "."\n# %%\nprint(study)\n')
    publish.run_notebook(old / "a.py", {}, old / "b.ipynb")
    new = old.rename(tmp_path / "new")
    executed = nbformat.read(publish.run_notebook(new / "b.ipynb", {}, new / "c.ipynb"), 4)
    assert executed.cells[-1].outputs[0].text == f"{new}\n"


def test_a_chapter_is_that_of_the_book_round_the_caller(root, write, monkeypatch):
    path = write("print(n)")
    monkeypatch.delenv("MTLBOOK_ROOT", raising=False)
    monkeypatch.chdir(root / "notebooks")
    assert find_notebook(path.stem).samefile(path)


def test_a_warning_that_the_page_hides_is_printed(write, tmp_path, capsys):
    publish.write_report(write("import warnings\nwarnings.warn('Beware')"), {}, tmp_path / "a.html")
    assert "UserWarning: Beware" in capsys.readouterr().err


def test_plain_papermill_refuses_a_misspelt_name_in_a_copy(root, write, tmp_path, monkeypatch):
    write("print(n)")
    monkeypatch.setenv("MTLBOOK_ROOT", str(root))
    copy = publish.init(tmp_path / "copy")
    command = [
        sys.executable,
        "-m",
        "papermill",
        "ipynb/tiny.ipynb",
        "out.ipynb",
        "-p",
        "alpas",
        "1",
    ]
    done = subprocess.run(command, cwd=copy, capture_output=True, text=True)
    assert done.returncode
    assert "Did you mean 'alphas'" in done.stderr
    with pytest.raises(InputError, match="in use"):
        publish.init(copy)


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(0)", "stopped before its last cell"),
        ("import os; os._exit(1)", "died"),
    ],
)
def test_an_unfinished_run_leaves_the_old_output(write, tmp_path, cell, message):
    out = tmp_path / "out.ipynb"
    out.write_text("old")
    with pytest.raises(InputError, match=message):
        publish.run_notebook(write(cell, "print('end')"), {}, out)
    assert out.read_text() == "old"
    assert not list(tmp_path.glob(".*"))


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_gives_one_message_and_ends_the_kernel(write, tmp_path):
    path = write("import os, time\nos.mkdir(f'pid-{os.getpid()}')\ntime.sleep(600)")
    command = [*MTLBOOK, "run", path]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        while not (started := list(tmp_path.glob("pid-*"))) and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=120)[1].strip() == "mtlbook: interrupted."
    assert process.returncode == 130
    assert not list(tmp_path.glob("*.ipynb"))
    with pytest.raises(ProcessLookupError):
        os.kill(int(started[0].name.removeprefix("pid-")), 0)


def test_mistakes_are_named_before_a_kernel_starts(root, write, tmp_path, monkeypatch):
    monkeypatch.chdir(root)
    write()
    (root / "broken.ipynb").write_text("{")
    (root / "loose.py").write_text('# %% tags=["parameters"]\nn = 1\n')
    for arguments, message in [
        (("tinny",), "Did you mean 'tiny'"),
        (("elsewhere/tiny.py",), "no notebook"),
        (("broken.ipynb",), "not a notebook"),
        (("loose.py",), "annotated literals"),
        (("tiny", {"m": 1}), "no parameter 'm'"),
        (("tiny", {"n": "many"}), "'n' must be int"),
        (("tiny", {}, "notebooks/tiny.py"), "ends in .ipynb"),
    ]:
        with pytest.raises(InputError, match=message):
            publish.run_notebook(*arguments)


def test_a_report_is_one_file_with_no_code(write, tmp_path):
    path = write(
        "secret = n * 2",
        "say(f'Twice is ${secret}$ for {escape(study)}. See [the rule](rule.ipynb).')",
        "say('```{admonition} Why\\n:class: dropdown\\nBecause.\\n```')",
    )
    out = publish.write_report(path, {"n": 4, "study": "<b>é</b>"}, tmp_path / "new" / "r.html")
    page = out.read_text(encoding="utf-8")
    assert "<title>A tiny chapter</title>" in page
    assert r"\(8\)</span> for &lt;b&gt;é&lt;/b&gt;. See the rule." in page
    assert "<details><summary><p>Why</p>" in page
    assert "secret" not in page
    assert {url[:5] for url in re.findall(r'(?:src|href)="([^"]*)"', page)} == {"data:"}
    beside = nbformat.read(out.with_suffix(".ipynb"), as_version=4)
    assert beside.cells[1].source.startswith("n: int = 4  # how many")
    assert "study: str = '<b>é</b>'\npair" in beside.cells[1].source


@pytest.mark.parametrize(
    ("run", "name"), [(publish.run_notebook, "out.ipynb"), (publish.write_report, "out.html")]
)
def test_an_executed_notebook_has_no_myst_and_no_dead_link(tmp_path, run, name):
    prose = "```{note}\nSee [mine](notes.md#a) and [the rule](rule.ipynb).\n```"
    code = f"from IPython.display import Markdown\nMarkdown({prose!r})"
    cells = [nbformat.v4.new_markdown_cell(prose), nbformat.v4.new_code_cell(code)]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), tmp_path / "mine.ipynb")
    (tmp_path / "notes.md").touch()
    run(tmp_path / "mine.ipynb", {}, tmp_path / name)
    written, computed = nbformat.read(tmp_path / "out.ipynb", as_version=4).cells
    assert written.source.startswith("<details open><summary>Note</summary>")
    assert "See [mine](notes.md#a) and the rule." in written.source
    assert computed.outputs[0].data["text/markdown"] == written.source
    assert computed.source == code


def test_a_report_does_not_replace_its_own_notebook(tmp_path):
    path = tmp_path / "mine.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("1")]), path)
    before = path.read_bytes()
    with pytest.raises(InputError, match="is the notebook itself"):
        publish.write_report(path, None, tmp_path / "mine.html")
    assert path.read_bytes() == before


def test_a_long_wait_shows_how_far_the_notebook_has_come(write, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("mtlbook.publish._run.PULSE_SECONDS", 0.5)
    path = write(
        "import time\nfrom tqdm import tqdm\n"
        "for _ in tqdm(range(6), 'Training'):\n    time.sleep(0.3)"
    )
    publish.run_notebook(path, out=tmp_path / "out.ipynb")
    assert re.search(r"tiny: running for [\d.]+ s \(Training: \d/6\)", capsys.readouterr().err)


def test_a_long_line_on_standard_error_does_not_hold_up_the_pulse(monkeypatch, capsys):
    monkeypatch.setattr("mtlbook.publish._run.PULSE_SECONDS", 0.0)
    pulse = _Pulse("tiny")
    pulse.write("\rTraining:  50%|#####     | 3/6\n" + "word " * 10_000)
    start = time.process_time()
    pulse.beat()
    assert time.process_time() - start < 1
    assert "(Training: 3/6)" in capsys.readouterr().err

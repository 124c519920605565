"""A report never replaces a notebook that a reader wrote or edited."""

import nbformat
import pytest

from mtlbook import publish, studies


def notebook(path, source):
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)]), path)
    return path.read_bytes()


def kept(folder):
    return {path.read_bytes() for path in folder.glob("kept-*.ipynb")}


def test_a_page_replaces_only_an_unedited_report(tmp_path, capsys):
    notebook(tmp_path / "chapter.ipynb", "print(1)\nprint('é')")
    beside = tmp_path / "shift.ipynb"
    mine = notebook(beside, "my_own_work = 1")

    def report_after(change):
        opened = nbformat.read(beside, as_version=4)
        opened.cells[-1].update(change)
        nbformat.write(opened, beside)
        saved = beside.read_bytes()
        publish.write_report(tmp_path / "chapter.ipynb", {}, tmp_path / "shift.html")
        return saved

    report_after({})
    assert kept(tmp_path) == {mine}
    assert "kept as kept-shift-" in capsys.readouterr().err
    report_after({"execution_count": 7})
    assert kept(tmp_path) == {mine}
    edited = report_after({"source": "print(2)"})
    assert kept(tmp_path) == {mine, edited}


@pytest.mark.parametrize("next_has_report", [True, False])
@pytest.mark.parametrize("edit", [None, b"{}", b"\xff no notebook"])
def test_a_new_edition_keeps_an_edited_copy_of_a_report(tmp_path, next_has_report, edit):
    first, second = tmp_path / "editions/first", tmp_path / "editions/second"
    for edition in (first, second):
        edition.mkdir(parents=True)
    notebook(first / "report-2.ipynb", "1")  # as in format 1, with no stamp
    if next_has_report:
        notebook(second / "report-2.ipynb", "2")
    studies.copy_reports(tmp_path, first)
    if edit:
        (tmp_path / "report-2.ipynb").write_bytes(edit)
    studies.copy_reports(tmp_path, second)
    assert kept(tmp_path) == {edit} - {None}
    assert (tmp_path / "report-2.ipynb").exists() == next_has_report

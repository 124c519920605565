"""Columns that only name something: a table's rows, or their images."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

import numpy as np

from mtlbook._errors import InputError
from mtlbook._words import fold_name, quote, some
from mtlbook.datasets._images._lookup import ImageFolder, has_image_suffix
from mtlbook.datasets._tables._table import Table

ID_NAME = re.compile(r"(.+[ .])?(id|uid|uuid|guid)|id .+|key|(row|record) ?(no\.?|number)")
INDEX_NAME = re.compile(r"\(column \d+\)|unnamed: \d+(\.\d+)?|index|idx|level 0|row|#|no\.|nr\.?")
UNNAMED = re.compile(r"\(column \d+\)|Unnamed: [1-9]\d*")
REPEATED = re.compile(r".+ \(column \d+\)")
PEOPLE = re.compile(
    r"(patient|subject|respondent|participant|customer|client|user|person|individual|household"
    r"|student|pupil|child|employee|worker|speaker|animal)[ .]?(no|nr|number)?\.?|nr\.?"
)
IMAGE_NAME = re.compile(r"(image|img|photo|picture|file)? ?(file ?name|file|name|path)?")
FIRST_NUMBER = 1  # of a row, at most
ENOUGH_ROWS = 20  # fewer can be all different, or in order, by chance


def is_id(column: str) -> bool:
    """Whether a column is named like an id: id, user_id, userId."""
    return bool(ID_NAME.fullmatch(fold_name(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", column))))


def is_index(column: str) -> bool:
    """Whether a column has no name, or that of a row counter."""
    return bool(INDEX_NAME.fullmatch(fold_name(column)))


def names_people(column: str) -> bool:
    """Whether a column is named like a person's number: subject, PatientNo."""
    return bool(PEOPLE.fullmatch(fold_name(column)))


def heading_notes(table: Table, features: Sequence[str], left_out: Sequence[str]) -> list[str]:
    """On columns with no heading that are no index, and on features with another's heading."""
    leading = {*takewhile(is_index, table.columns)}
    bare = [c for c in left_out if UNNAMED.fullmatch(c) and not table.is_blank(c)]
    bare = [c for c in bare if not (c in leading and _may_be_index(table, c))]
    repeats = [name for name in features if REPEATED.fullmatch(name)]
    return [
        f"Warning: {some(bare)} has no heading, and so is not used. If it is a feature, give it "
        "one. Only a workbook's merged cells can make a header of two rows."
    ] * bool(bare) + [
        f"{some(repeats)} repeats an earlier heading, so new tables must have it in the same "
        "place. It is better to rename it."
    ] * bool(repeats)


def _may_be_index(table: Table, column: str) -> bool:
    """Row names differ, but the row numbers of tables that were joined start again."""
    texts = [text.strip() for text in table.distinct(column)[1]]
    if len(texts) == len(table):
        return not (table.is_numeric(column) and table.matches(column, r"\d[.,]\d").mean() > 0.5)
    return all(map(str.isdecimal, texts)) and min(map(float, texts)) <= FIRST_NUMBER


def find_ids(table: Table, taken: Collection[str]) -> str | None:
    """The column that names the rows, if there is one."""
    free = [c for c in table.columns if c not in taken and not table.is_blank(c)]
    named = sorted(filter(is_id, free), key=lambda column: fold_name(column) != "id")
    first = [column for column in free[:2] if not is_index(column)][:1]
    for column in [*named, *first, *filter(is_index, free)]:
        codes, texts = table.distinct(column)
        is_measured = column in first and column not in named and re.search(r"\d[.,]\d", texts[0])
        if len(texts) == len(codes) and not (is_measured and table.is_numeric(column)):
            return column
    return named[0] if named else None


def numbers_rows(table: Table, column: str) -> bool:
    """Whether whole numbers, all different, count up, are zero-padded or head the table."""
    _, texts = table.distinct(column)
    if len(texts) < len(table) or not all(text.strip().isdecimal() for text in texts):
        return False
    if any(re.match(r"\s*0\d", text) for text in texts):
        return True
    values = table.numbers(column)
    is_first = column == next(name for name in table.columns if not is_index(name))
    return len(table) >= ENOUGH_ROWS and bool(is_first or np.ptp(values) == len(table) - 1)


def find_image_column(
    folder: ImageFolder, table: Table, taken: Collection[str]
) -> tuple[str, list[str]]:
    """The column that names these images, and a note if another names other ones."""
    sample = table.take(np.arange(0, len(table), 1 + len(table) // 200))
    ranks, found = {}, {}
    for column in (column for column in table.columns if column not in taken):
        cells = sample.text(column)
        fits = {cell: tuple(folder.fits(cell)) for cell in set(cells)}
        n_found, has_suffix = len(set(fits.values()) - {()}), any(map(has_image_suffix, fits))
        if has_suffix or n_found > len(sample) / 4:
            ranks[column] = (has_suffix, not is_index(column), n_found)
            found[column] = [fits[cell] for cell in cells]
    if not ranks:
        raise InputError(
            f"No column of {table.path} names the images in {folder.folder}, which has "
            f"{some(folder.names, 3) or 'none'}. Check the folder, or set image_column."
        )
    best = max(ranks, key=ranks.__getitem__)
    *kind, most = ranks[best]
    rivals = [
        column
        for column, (_, is_named, n_found) in ranks.items()
        if is_named >= kind[1] and n_found > most / 2
        if any(
            own and its and own != its for own, its in zip(found[column], found[best], strict=True)
        )
    ]
    # A few missing files must not hand the rows to another column.
    if alike := [c for c in rivals if ranks[c] >= (*kind, 0.9 * most)]:
        raise InputError(f"{table.path}: {some([best, *alike])} all name images. Set image_column.")
    taken_from = f"taken from {quote(best)}, and not from {some(rivals)}"
    # Any small numbers fit 1.jpg, 2.jpg and so on, but only a column's name can tell that they lie.
    named = [column for column in (best, *rivals) if IMAGE_NAME.fullmatch(fold_name(column))]
    are_numbers = all(cell.isdecimal() for column in rivals for cell in sample.text(column))
    if not rivals or (are_numbers and named == [best]):
        return best, [f"The images are {taken_from}."] * bool(rivals)
    return best, [f"Warning: the images are {taken_from}. If that is wrong, set image_column."]

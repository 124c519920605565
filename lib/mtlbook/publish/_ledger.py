"""The ledger: each claim that `book/claims/` lists, beside the verdict that its chapter gave."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from nbformat import NotebookNode

from mtlbook._errors import InputError
from mtlbook.publish._book_sources import read_yaml
from mtlbook.publish._display import VERDICTS

_LISTED = ("id", "paper", "where", "says")
_CLASSES = ("holds", "corrected", "usually", "unclear", "fails", "untested")  # as in book.css
_STYLES = dict(zip(VERDICTS, _CLASSES, strict=True))


@dataclass(frozen=True)
class Claim:
    id: str
    paper: str
    where: str
    says: str
    verdict: str
    measured: str
    data: str
    chapter: str

    @property
    def label(self) -> str:
        return f"claim-{self.chapter}-{self.id}"


def listed_claims(root: Path, chapter: str) -> dict[str, dict[str, str]]:
    path = root / "book" / "claims" / f"{chapter}.yml"
    rows = (read_yaml(path) if path.exists() else None) or []
    for row in rows if isinstance(rows, list) else [None]:
        if not isinstance(row, dict) or set(row) != set(_LISTED):
            raise InputError(f"Each entry of {path} needs just {', '.join(_LISTED)}; got {row}.")
    listed = {str(row["id"]): {key: str(row[key]).strip() for key in row} for row in rows}
    if len(listed) < len(rows):
        raise InputError(f"{path} lists an id twice.")
    return listed


def settled_claims(root: Path, chapter: str, executed: NotebookNode) -> dict[str, Claim]:
    """Pair the listed claims with those that the chapter made. The two must match one to one."""
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    abouts = [output.get("metadata", {}).get("mtlbook", {}) for output in outputs]
    made = [about for about in abouts if about.get("kind") == "claim"]
    listed, counts = listed_claims(root, chapter), Counter(about.id for about in made)
    faults = [f"{id} is listed but was not made" for id in listed if id not in counts]
    faults += [f"{id} was made but is not listed" for id in counts if id not in listed]
    faults += [f"{id} was made {n} times" for id, n in counts.items() if n > 1]
    if faults:
        raise InputError(f"{chapter} and book/claims/{chapter}.yml disagree: {'; '.join(faults)}.")
    found = {a.id: {key: a[key] for key in ("verdict", "measured", "data")} for a in made}
    return {id: Claim(**row, **found[id], chapter=chapter) for id, row in listed.items()}


def claim_box(claim: Claim, in_ledger: bool = False) -> str:
    """A claim as MyST: folded in its own chapter, or open in the ledger with a link to there."""
    head = f"**{claim.paper}, {claim.where}** [{claim.verdict}]{{.mtl-verdict}}"
    lines = [f"**The paper:** {claim.says}", f"**Here:** {claim.measured}", f"Data: {claim.data}"]
    classes = f"mtl-claim mtl-{_STYLES[claim.verdict]}"
    if in_ledger:
        lines[-1] = f"{lines[-1].rstrip('.')}. [See the evidence](#{claim.label})"
        return fenced(f"{{div}} {classes}", "\n\n".join([head, *lines]))
    summary = f'<details class="{classes}"><summary>'
    return "\n\n".join([summary, f"{head} {claim.says}", "</summary>", *lines[1:], "</details>"])


def ledger(claims: list[Claim], titles: Mapping[str, str]) -> str:
    """The ledger as MyST: a filter that counts the verdicts, then every claim in book order."""
    counts = Counter(claim.verdict for claim in claims)
    choices = {"all": f"all ({len(claims)})"}
    choices |= {_STYLES[name]: f"{name} ({counts[name]})" for name in VERDICTS if counts[name]}
    buttons = "".join(
        f'<label><input type="radio" name="verdict" value="{value}"'
        f"{' checked' * (value == 'all')}> {text}</label>"
        for value, text in choices.items()
    )
    parts = [f'<fieldset class="mtl-filter"><legend>Show</legend>{buttons}</fieldset>']
    for paper in dict.fromkeys(claim.paper for claim in claims):
        parts.append(f"## {paper}")
        for chapter, title in titles.items():
            if own := [c for c in claims if (c.paper, c.chapter) == (paper, chapter)]:
                parts += [f"### {title}", *(claim_box(claim, in_ledger=True) for claim in own)]
    return "\n\n".join(parts)


def fenced(directive: str, body: str) -> str:
    return f"::::::{directive}\n\n{body}\n::::::"

"""Figures with sliders, as a few kilobytes of HTML that need no server and no network."""

import html
import json
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mtlbook.figures._style import color

if TYPE_CHECKING:
    import pandas as pd

LEFT, RIGHT, TOP, BOTTOM = 52, 408, 10, 190  # the plot's edges in the SVG
ACCENT = color("method")  # clear on a white page and on a dark one

# Every frame is drawn beforehand, so a script only chooses one.
_SHIFT_SCRIPT = """
const [alpha, beta] = this.querySelectorAll('input');
const frame = JSON.parse(this.dataset.frames)[beta.value], stop = frame.stops[alpha.value];
this.querySelector('polygon').setAttribute('points', frame.band);
this.querySelector('polyline').setAttribute('points', frame.line);
this.querySelector('circle').setAttribute('transform', stop.place);
this.querySelector('output').textContent = stop.text;
alpha.setAttribute('aria-valuetext', stop.alpha);
beta.setAttribute('aria-valuetext', frame.beta);
"""
_GROUP_SCRIPT = """
const alpha = this.querySelector('input'), frame = JSON.parse(this.dataset.frames)[alpha.value];
this.querySelectorAll('rect').forEach((bar, i) => bar.setAttribute('width', frame.values[i]));
this.querySelectorAll('b').forEach((number, i) => number.textContent = frame.values[i]);
this.querySelector('output').textContent = frame.alpha;
alpha.setAttribute('aria-valuetext', frame.spoken);
"""


@dataclass(frozen=True)
class Slider:
    """HTML that a notebook shows when it is a cell's last value."""

    html: str

    def _repr_html_(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return "<a figure with sliders; open this page in a browser to move them>"


def shift_slider(table: "pd.DataFrame") -> Slider:
    """Accuracy against α, with one slider for α and one for the shift.

    Parameters
    ----------
    table : pandas.DataFrame
        From ``Study.table("reversal")``.

    Returns
    -------
    object
        A notebook shows it, and its attribute `html` can go in any page.
    """
    floor = np.floor(table["low"].min() * 10) / 10
    ceiling = np.ceil(table["high"].max() * 10) / 10
    widest = table["alpha"].max() or 1.0
    table = table.assign(
        x=np.interp(table["alpha"], [0, widest], [LEFT, RIGHT]),
        **{
            f"y_{column}": np.interp(table[column], [floor, ceiling], [BOTTOM, TOP])
            for column in ("accuracy", "low", "high")
        },
    )
    frames: list[dict[str, Any]] = [
        {
            "beta": f"β = {beta:g}",
            "line": _points(rows, "y_accuracy"),
            "band": f"{_points(rows, 'y_low')} {_points(rows[::-1], 'y_high')}",
            "stops": _stops(rows),
        }
        for beta, rows in table.groupby("beta")
    ]
    start = len(frames) // 2
    frame, stop = frames[start], frames[start]["stops"][0]
    body = f"""\
<svg viewBox="0 0 420 230" role="img" style="width:100%" font-size="13" fill="currentColor"
 aria-label="Accuracy against α. The text under the sliders gives the marked value.">
{_axes(floor, ceiling, widest)}
<polygon points="{frame["band"]}" fill="{ACCENT}" opacity="0.25"/>
<polyline points="{frame["line"]}" fill="none" stroke="{ACCENT}" stroke-width="2.5"/>
<path d="M{frames[0]["line"]}" fill="none" stroke="currentColor" stroke-dasharray="4 4"/>
<circle r="6" transform="{stop["place"]}" fill="{ACCENT}" stroke="currentColor"/>
</svg>
{_range("α, the strength of the correction", len(frames[0]["stops"]), 0, stop["alpha"])}
{_range("β, the shift: none, uniform, reversed", len(frames), start, frame["beta"])}
<output aria-live="polite" style="display:block;min-height:5em">{stop["text"]}</output>"""
    return _widget("Accuracy by α and shift", frames, _SHIFT_SCRIPT, body)


def group_slider(table: "pd.DataFrame") -> Slider:
    """A bar for each group's accuracy, with a slider for α. A dashed mark stays at the first α.

    Parameters
    ----------
    table : pandas.DataFrame
        Accuracies from 0 to 1, with a row for each α, which is the index, and a column for each
        group or mix of groups.

    Returns
    -------
    object
        A notebook shows it, and its attribute `html` can go in any page.
    """
    if table.empty or not ((table >= 0) & (table <= 1)).all(axis=None):
        raise ValueError(f"table must hold accuracies from 0 to 1, got {table.to_numpy()}.")
    frames = [
        {
            "alpha": f"α = {alpha:g}",
            "values": [f"{value:.1%}" for value in row],
            "spoken": f"α = {alpha:g}; " + "; ".join(f"{k}: {v:.0%}" for k, v in row.items()),
        }
        for alpha, row in table.iterrows()
    ]
    bars = "".join(
        f'<span>{html.escape(str(name))}</span><svg aria-hidden="true" width="100%" height="22" '
        f'style="background:#8882"><rect y="3" height="16" width="{value}" fill="{ACCENT}"/>'
        f'<line x1="{value}" x2="{value}" y2="22" stroke="currentColor" stroke-width="2" '
        f'stroke-dasharray="4 2"/></svg><b style="text-align:right">{value}</b>'
        for name, value in zip(table, frames[0]["values"], strict=True)
    )
    body = f"""<output style="float:right;font-weight:bold">{frames[0]["alpha"]}</output>
{_range("α, the strength of the correction", len(frames), 0, str(frames[0]["spoken"]))}
<div style="display:grid;grid-template-columns:fit-content(45%) 1fr 3.6em;gap:.3rem .6rem;
 margin-top:.4rem;align-items:center;font-size:.9rem;line-height:1.2">{bars}</div>"""
    return _widget("Accuracy by group and α", frames, _GROUP_SCRIPT, body)


def _widget(name: str, frames: object, script: str, body: str) -> Slider:
    data = html.escape(json.dumps(frames, ensure_ascii=False), quote=False).replace("'", "&#39;")
    return Slider(
        f"""<div class="mtl-slider" role="group" aria-label="{name}" data-frames='{data}' """
        f'style="max-width:36rem;margin:auto" oninput="{" ".join(script.split())}">\n{body}\n</div>'
    )


def _stops(rows: "pd.DataFrame") -> list[dict[str, str]]:
    return [
        {
            "alpha": f"α = {row['alpha']:g}",
            "place": f"translate({row['x']:.1f} {row['y_accuracy']:.1f})",
            "text": f"α = {row['alpha']:g}, β = {row['beta']:g}: accuracy {row['accuracy']:.1%} "
            f"({row['low']:.1%} to {row['high']:.1%}), from {row['effective_size']:,.0f} effective "
            f"examples.{_warning(row['covered']) if row['collapsed'] else ''}",
        }
        for row in rows.to_dict("records")
    ]


def _warning(covered: float) -> str:
    unseen = f" Cells with no test example hold {1 - covered:.0%} of this shift."
    return " Warning: too little evidence." + (unseen if covered < 0.995 else "")


def _points(rows: "pd.DataFrame", column: str) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(rows["x"], rows[column], strict=True))


def _axes(floor: float, ceiling: float, widest: float) -> str:
    step = 0.05 if ceiling - floor < 0.25 else 0.1 if ceiling - floor < 0.65 else 0.2
    parts = [f'<text x="{(LEFT + RIGHT) / 2}" y="226" text-anchor="middle">α</text>']
    for level in np.arange(floor, ceiling + 1e-9, step):
        y = np.interp(level, [floor, ceiling], [BOTTOM, TOP])
        parts.append(f'<path d="M{LEFT} {y:.1f}H{RIGHT}" stroke="currentColor" opacity="0.2"/>')
        parts.append(f'<text x="{LEFT - 9}" y="{y + 4:.1f}" text-anchor="end">{level:.0%}</text>')
    for share in np.linspace(0, 1, 6):
        x = LEFT + share * (RIGHT - LEFT)
        parts.append(f'<text x="{x:.1f}" y="209" text-anchor="middle">{share * widest:g}</text>')
    return "".join(parts)


def _range(label: str, n_stops: int, start: int, spoken: str) -> str:
    return (
        f'<label style="display:block">{label}<input type="range" min="0" max="{n_stops - 1}" '
        f'value="{start}" aria-valuetext="{html.escape(spoken)}" autocomplete="off" '
        f'style="display:block;width:100%;height:2rem;margin:0;accent-color:{ACCENT}"></label>'
    )

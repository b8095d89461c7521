"""Charts made of plain HTML boxes, which need no script and fit any width."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import NamedTuple

from igb.training.profiling.result import STAGES, Run
from igb.training.profiling.units import milliseconds

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = {
    "sample": "#009e73",
    "fetch": "#e69f00",
    "read": "#8a5a00",
    "copy": "#cc79a7",
    "compute": "#0072b2",
    "wait": "#d55e00",
    "used": "#56b4e9",
    "bound": "#999999",
}
TIMELINE_STEPS = 8
_LANES = {
    "model": ("compute", "wait"),
    "sampling": ("sample",),
    "fetching": ("fetch", "read"),
    "copying": ("copy",),
}


class Bar(NamedTuple):
    """Parts laid end to end, by colour, between a label and the figure in words."""

    label: str
    parts: Mapping[str, float]
    figure: str


def bars(groups: Sequence[Sequence[Bar]]) -> str:
    """Return groups of bars on one scale."""
    longest = max(sum(bar.parts.values()) for group in groups for bar in group) or 1

    def row(bar: Bar) -> str:
        boxes, start = [], 0.0
        for colour, value in bar.parts.items():
            boxes.append(_box(colour, start / longest, value / longest, STAGES.get(colour, "")))
            start += value
        return _row(bar.label, boxes, bar.figure)

    return "".join(f'<div class="group">{"".join(map(row, group))}</div>' for group in groups)


def timeline(run: Run) -> str:
    """Return the first timed steps, with a lane for the model and for each stage of the loader."""
    end = [span.stop for span in run.spans if span.stage == "compute"][:TIMELINE_STEPS][-1]
    rows = []
    for lane, stages in _LANES.items():
        boxes = [
            _box(
                stage,
                span.start / end,
                (min(span.stop, end) - span.start) / end,
                f"{STAGES[stage]}: {milliseconds(span.stop - span.start)}",
            )
            for stage in stages
            for span in run.spans
            if span.stage == stage and span.start < end
        ]
        rows.append(_row(lane, boxes, ""))
    heading = f"<h3>{escape(run.placement)} <small>{milliseconds(end)} across</small></h3>"
    return f'{heading}<div class="group timeline">{"".join(rows)}</div>'


def legend(stages: Iterable[str]) -> str:
    """Return the stages' colours with their names."""
    keys = (f'<span><i class="{stage}"></i>{STAGES[stage]}</span>' for stage in stages)
    return f'<p class="legend">{"".join(keys)}</p>'


def _box(colour: str, start: float, width: float, hint: str) -> str:
    place = f"left:{start:.3%};width:{width:.3%}"
    return f'<i class="{colour}" style="{place}" title="{escape(hint)}"></i>' if width > 0 else ""


def _row(label: str, boxes: Iterable[str], figure: str) -> str:
    track = f'<div class="track">{"".join(boxes)}</div>'
    return f'<div class="row"><span>{escape(label)}</span>{track}<b>{escape(figure)}</b></div>'

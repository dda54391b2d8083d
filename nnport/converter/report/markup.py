"""HTML and SVG in which everything is text unless it was made here."""

import html
import math
from collections.abc import Callable, Iterable, Sequence

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 920, 220, 72, 10, 26
_MOST_BARS = 400


class Markup(str):
    """Text that is already HTML."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    spelled = "".join(f' {key.rstrip("_").replace("_", "-")}="{html.escape(str(v))}"' for key, v in attributes.items())
    inner = "".join(
        each if isinstance(each, Markup) else html.escape(str(each)) for each in children if each is not None
    )
    return Markup(f"<{name}{spelled}>{inner}</{name}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], numbers_from: int | None = None) -> Markup:
    """The columns from `numbers_from` on are aligned right."""

    def row(kind: str, cells: Sequence[object]) -> Markup:
        start = len(cells) if numbers_from is None else numbers_from
        return tag("tr", *[tag(kind, c, class_="number" if i >= start else "text") for i, c in enumerate(cells)])

    return tag("table", row("th", headings), *[row("td", cells) for cells in rows])


def timeline(boxes: Sequence[tuple[str, int, int, int, int]], height: int, along: str) -> Markup:
    """A box for each label, bottom, size, first step and last step; where there are too many, for the largest."""
    boxes = sorted((box for box in boxes if box[2]), key=lambda box: -box[2])[: 4 * _MOST_BARS]
    pitch = (_WIDTH - _LEFT) / (max((last for *_, last in boxes), default=0) + 1)
    unit = (2 * _HEIGHT - _BOTTOM - _TOP) / height
    parts = []
    for tick in sorted({height * share // 4 for share in range(5)}):
        parts += _grid_line(round(2 * _HEIGHT - _BOTTOM - tick * unit, 1), str(tick))
    for label, bottom, size, first, last in boxes:
        top, width = 2 * _HEIGHT - _BOTTOM - (bottom + size) * unit, (last - first + 1) * pitch
        box = {"x": _LEFT + first * pitch, "y": top, "width": width, "height": max(size * unit, 0.5)}
        title = tag("title", f"{label}: {size} bytes at {bottom}")
        parts.append(tag("rect", title, class_="buffer", **{key: f"{value:.1f}" for key, value in box.items()}))
    parts.append(tag("text", along, x=_LEFT, y=2 * _HEIGHT - 6))
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {2 * _HEIGHT}", role="img")


def _grid_line(y: float, label: str) -> list[Markup]:
    line = tag("line", x1=_LEFT, x2=_WIDTH, y1=y, y2=y, class_="grid")
    return [line, tag("text", label, x=_LEFT - 8, y=y + 4, text_anchor="end")]


def chart(
    bars: Sequence[tuple[str, float]],
    spell: Callable[[float], str],
    along: str,
    limit: float | None = None,
    logarithmic: bool = False,
) -> Markup:
    """A bar for each label and value; where there are too many, for the largest of each run. `limit` is a line."""
    run = math.ceil(len(bars) / _MOST_BARS)
    bars = [max(bars[start : start + run], key=lambda bar: bar[1]) for start in range(0, len(bars), run)]
    values = [value for value in (*(value for _, value in bars), limit or 0) if 0 < value < math.inf] or [1]
    if logarithmic:
        low = max(math.floor(math.log10(min(values))) - 1, -9)
        high = max(math.ceil(math.log10(max(values))), low + 1)
        ticks = [10.0**power for power in range(low, high + 1, math.ceil((high - low) / 6))]
    else:
        ticks = [max(values) * share / 4 for share in range(5)]

    def y(value: float) -> float:
        share = (math.log10(max(value, 10.0**low)) - low) / (high - low) if logarithmic else value / ticks[-1]
        return round(_HEIGHT - _BOTTOM - min(share, 1) * (_HEIGHT - _BOTTOM - _TOP), 1)

    parts = [part for tick in ticks for part in _grid_line(y(tick), spell(tick))]
    pitch = min((_WIDTH - _LEFT) / len(bars), 60)
    for index, (label, value) in enumerate(bars):
        top = min(y(value), y(0) - 1)
        box = {
            "x": f"{_LEFT + index * pitch:.1f}",
            "y": top,
            "width": f"{pitch * 0.85:.1f}",
            "height": f"{y(0) - top:.1f}",
        }
        kind = "over" if limit is not None and value > limit else "bar"
        parts.append(tag("rect", tag("title", f"{label}: {spell(value)}"), class_=kind, **box))
    if limit:
        parts.append(tag("line", x1=_LEFT, x2=_WIDTH, y1=y(limit), y2=y(limit), class_="limit"))
    parts.append(tag("text", along, x=_LEFT, y=_HEIGHT - 6))
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img")

"""Draws a plan's outline as text, SVG or Graphviz input. Labels stay text in all three."""

from collections.abc import Sequence
from html import escape
from textwrap import wrap
from unicodedata import east_asian_width

from hplp.output.outlines import OutlineEntry

FONT_SIZE, LETTER_WIDTH = 13, 7.9  # Of a monospaced font.
ROW, BOX, INDENT, MARGIN, PADDING, GAP_BAR = 28, 22, 26, 14, 7, 80
DOT_COLUMNS = 40
INK, FAINT, GAP_COLOUR = "#1c2733", "#7b8794", "#d1541c"
FILLS = ("#dbe9f6", "#dff0d8", "#fdeccb", "#ebe0f4", "#d5f0ee", "#f9dfe4", "#ececd2")


def _labels(lines: Sequence[OutlineEntry]) -> list[str]:
    """Steps that several others share get a number, by which the later ones refer to them."""
    shared = sorted({line.same_as for line in lines if line.same_as is not None})
    numbers = {place: number for number, place in enumerate(shared, 1)}
    labels = []
    for place, line in enumerate(lines):
        if line.same_as is not None:
            labels.append(f"{line.text}  (see #{numbers[line.same_as]})")
        else:
            labels.append(line.text + (f"  (#{numbers[place]})" if place in numbers else ""))
    return labels


def _fills(lines: Sequence[OutlineEntry]) -> dict[str, str]:
    kinds = dict.fromkeys(line.kind for line in lines if line.kind != "...")
    return {"...": "#ffffff"} | {kind: FILLS[i % len(FILLS)] for i, kind in enumerate(kinds)}


def as_text(lines: Sequence[OutlineEntry]) -> str:
    last_child = {line.parent: place for place, line in enumerate(lines)}
    stems: list[str] = []  # What each line passes on to the lines under it.
    rows = []
    for place, (line, label) in enumerate(zip(lines, _labels(lines), strict=True)):
        if line.parent is None:
            branch = stem = ""
        elif last_child[line.parent] == place:
            branch, stem = stems[line.parent] + "└─ ", stems[line.parent] + "   "
        else:
            branch, stem = stems[line.parent] + "├─ ", stems[line.parent] + "│  "
        stems.append(stem)
        parts = (f"{line.kind} {label}".strip(), line.bounds, line.gap())
        rows.append(branch + "  ".join(filter(None, parts)))
    return "\n".join(rows)


def _width(text: str) -> float:
    return LETTER_WIDTH * sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def _text(x: float, y: float, text: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{y + FONT_SIZE / 3:.0f}" {style}>{escape(text)}</text>'


def _box(x: float, y: float, width: float, height: float, style: str) -> str:
    size = f'width="{width:.0f}" height="{height:.0f}"'
    return f'<rect x="{x:.0f}" y="{y - height / 2:.0f}" {size} rx="3" {style}/>'


def as_svg(lines: Sequence[OutlineEntry]) -> str:
    """An indented tree, which unlike a layered one has room for long names."""
    labels, fills = _labels(lines), _fills(lines)
    shapes: list[str] = []
    right: list[float] = []
    for place, (line, label) in enumerate(zip(lines, labels, strict=True)):
        x, y = MARGIN + INDENT * line.depth, MARGIN + ROW * (place + 0.5)
        if line.parent is not None:
            top = MARGIN + ROW * (line.parent + 0.5) + BOX / 2
            path = f"M{x - INDENT / 2:.0f} {top:.0f}V{y:.0f}H{x}"
            shapes.append(f'<path d="{path}" fill="none" stroke="{FAINT}"/>')
        start = x + PADDING + _width(line.kind + " ")
        end = start + _width(label) + PADDING
        dashes = ' stroke-dasharray="3 3"' * (line.same_as is not None or line.kind == "...")
        shapes += [
            _box(x, y, end - x, BOX, f'fill="{fills[line.kind]}" stroke="{FAINT}"{dashes}'),
            _text(x + PADDING, y, line.kind, 'font-weight="bold"'),
            _text(start, y, label, 'xml:space="preserve"'),
            _text(end + PADDING, y, line.bounds, 'fill="#52606d"'),
        ]
        right.append(end + _width(line.bounds) + 2 * PADDING)
    width = column = max(right, default=0.0)
    for place, line in enumerate(lines):
        if line.gap():
            y = MARGIN + ROW * (place + 0.5)
            shapes += [
                _box(column, y, GAP_BAR, 10, 'fill="#e8ebee"'),
                _box(column, y, max(GAP_BAR * min(line.share, 1), 2), 10, f'fill="{GAP_COLOUR}"'),
                _text(column + GAP_BAR + PADDING, y, line.gap(), f'fill="{GAP_COLOUR}"'),
            ]
            width = max(width, column + GAP_BAR + PADDING + _width(line.gap()))
    wide, high = round(width + MARGIN), ROW * len(lines) + 2 * MARGIN
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{wide}" height="{high}" '
        f'viewBox="0 0 {wide} {high}" font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" '
        f'font-size="{FONT_SIZE}" fill="{INK}">'
    )
    return "\n".join([opening, '<rect width="100%" height="100%" fill="#fff"/>', *shapes, "</svg>"])


def _quoted(text: str) -> str:
    """Graphviz reads backslash codes and HTML entities even inside quotes."""
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def as_dot(lines: Sequence[OutlineEntry]) -> str:
    fills = _fills(lines)
    rows = [
        "digraph plan {",
        '  node [shape=box, style="rounded,filled", fontname="Helvetica"];',
    ]
    for place, line in enumerate(lines):
        if line.same_as is None:
            parts = (*wrap(f"{line.kind} {line.text}", DOT_COLUMNS), line.bounds, line.gap())
            label = "\\n".join(_quoted(part) for part in parts if part)
            edge = f', color="{GAP_COLOUR}", penwidth={1 + 3 * line.share:.1f}' * bool(line.gap())
            rows.append(f'  n{place} [label="{label}", fillcolor="{fills[line.kind]}"{edge}];')
        if line.parent is not None:
            rows.append(f"  n{line.parent} -> n{place if line.same_as is None else line.same_as};")
    return "\n".join([*rows, "}"])

"""Results as an SVG bar chart. It has no background, and its tones suit light and dark pages."""

from html import escape

from .bench import OURS
from .markdown import times
from .results import Table

# Each column's heading, and its panels' tables and captions.
COLUMNS = {
    "Training batches at 224 px": {
        "flowers": "Photos of up to 500 px",
        "flowers-256": "The same, packed at 256 px",
        "large": "Photos of 5 megapixels and more",
    },
    "Packing": {
        "pack-flowers": "Checking photos of up to 500 px",
        "resize-flowers": "Resizing them to 160 px",
        "resize-large": "Resizing large photos to 256 px",
        "beam-flowers": "On Beam: small photos to 160 px",
        "beam-large": "On Beam: large photos to 256 px",
    },
}
ACCENT, PEER, TEXT = "#2f81f7", "#8b949e", "#747d88"
MARGIN, COLUMN_WIDTH, LABEL_WIDTH, LONGEST_BAR = 8, 424, 76, 230
TOP, CAPTION_HEIGHT, ROW_HEIGHT, BAR_HEIGHT, PANEL_GAP = 32, 22, 18, 12, 12


def draw(tables: dict[str, Table]) -> str | None:
    """None if no table is one that the chart shows."""
    columns = {
        heading: panels
        for heading, captions in COLUMNS.items()
        if (panels := [(text, tables[name]) for name, text in captions.items() if name in tables])
    }
    if not columns:
        return None
    height = max(sum(_panel_height(table) for _, table in panels) for panels in columns.values())
    shapes = []
    for number, (heading, panels) in enumerate(columns.items()):
        x, y = MARGIN + number * COLUMN_WIDTH, TOP
        shapes.append(_text(x, 20, heading, 'font-size="16" font-weight="700"'))
        # The shorter column's rows are spread, so that both end together.
        spare = height - sum(_panel_height(table) for _, table in panels)
        row_height = ROW_HEIGHT + spare // sum(len(_bars(table)) for _, table in panels)
        for caption, table in panels:
            shapes += _panel(x, y, caption, table, row_height)
            y += _panel_height(table, row_height)
    note = "Images a second, each group on its own scale. Ratios are to the quickest alternative."
    shapes.append(_text(MARGIN, TOP + height + 8, note, 'font-size="11"'))
    size = (MARGIN + len(columns) * COLUMN_WIDTH, TOP + height + 16)
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{size[0]}" height="{size[1]}" '
            f'viewBox="0 0 {size[0]} {size[1]}" fill="{TEXT}" font-size="12" '
            'font-family="Helvetica, Arial, sans-serif" role="img">',
            "<title>Images a second for Shardline and its alternatives</title>",
            *shapes,
            "</svg>\n",
        ]
    )


def _bars(table: Table) -> list[str]:
    """Shardline, then its peers from the quickest down."""
    peers = [name for name in table.rates if not name.startswith(OURS)]
    return [OURS, *sorted(peers, key=table.median, reverse=True)]


def _panel_height(table: Table, row_height: int = ROW_HEIGHT) -> int:
    return CAPTION_HEIGHT + len(_bars(table)) * row_height + PANEL_GAP


def _panel(x: int, y: int, caption: str, table: Table, row_height: int) -> list[str]:
    rates = {name: table.median(name) for name in _bars(table)}
    best_peer = max((rate for name, rate in rates.items() if name != OURS), default=None)
    shapes = [_text(x, y + 14, caption, 'font-size="13" font-weight="600"')]
    for row, (name, rate) in enumerate(rates.items()):
        middle = y + CAPTION_HEIGHT + row * row_height + row_height // 2
        length = round(LONGEST_BAR * rate / max(rates.values()))
        thickness = row_height - (ROW_HEIGHT - BAR_HEIGHT)
        value, style, fill = f"{rate:,.0f}", "", f'fill="{PEER}" fill-opacity="0.6"'
        if name == OURS:
            value += f" ({times(rate / best_peer, 1)})" if best_peer else ""
            style, fill = f'fill="{ACCENT}" font-weight="700"', f'fill="{ACCENT}"'
        shapes += [
            _text(x, middle + 4, name, style),
            f'<rect x="{x + LABEL_WIDTH}" y="{middle - thickness // 2}" width="{length}" '
            f'height="{thickness}" rx="2" {fill}/>',
            _text(x + LABEL_WIDTH + length + 6, middle + 4, value, style),
        ]
    return shapes


def _text(x: int, y: int, text: str, style: str) -> str:
    return f'<text x="{x}" y="{y}" {style}>{escape(text)}</text>'

"""Reading what a web page says, without its scripts, styles and navigation. Nothing that it links to is fetched."""

import warnings
from typing import Any

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from markdownify import MarkdownConverter

from stewardry.documents import limits
from stewardry.documents.tables import write_table
from stewardry.errors import InvalidInput

_NOT_CONTENT = "title, script, style, template, noscript, svg, iframe, nav, [role=navigation], [role=search]"
_AROUND_MAIN = ":is(header, footer, aside):not(main *, :has(h1, main))"
_TABLE_PARTS = ["tr", "td", "th", "caption"]
_MAX_SPAN = 100


def read_html(html: str) -> str:
    """Return a page as Markdown."""
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):  # XHTML, or a page of one address.
        page = BeautifulSoup(html, "lxml")
    for element in page.select(f"{_NOT_CONTENT}, {_AROUND_MAIN}" if page.main else _NOT_CONTENT):
        element.extract()
    for table in page.find_all("table"):
        if table.get("role") == "presentation" or table.find(["table", "h1"]) or len(table("tr", limit=2)) < 2:
            table.attrs["layout"] = ""
    for part in page.find_all(_TABLE_PARTS):
        if (owner := part.find_parent("table")) is None or owner.has_attr("layout"):
            part.name = "div"
    try:
        converter = _Converter(heading_style="atx", bullets="-", escape_asterisks=False, escape_underscores=False)
        return converter.convert_soup(page).strip()
    except RecursionError:
        raise InvalidInput("has elements that are nested too deeply") from None


class _Converter(MarkdownConverter):
    """Writes tables by `write_table`, since the library's own shift cells at a `|` or under a `rowspan`."""

    def convert_table(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"\n\n{text if el.has_attr('layout') else write_table(_rows(el), caption=text)}\n\n"

    def convert_tr(self, el: Tag, text: str, parent_tags: Any) -> str:
        return text

    def convert_td(self, el: Tag, text: str, parent_tags: Any) -> str:
        el["markdown"] = text.strip()
        return ""

    convert_th = convert_td

    def convert_sup(self, el: Tag, text: str, parent_tags: Any) -> str:
        """Mark it, or a footnote's 1 would make 501 of 50."""
        return f"^{text.strip()}^" if text.strip() else text

    def convert_sub(self, el: Tag, text: str, parent_tags: Any) -> str:
        return f"~{text.strip()}~" if text.strip() else text

    def convert_img(self, el: Tag, text: str, parent_tags: Any) -> str:
        return str(el.get("alt", ""))

    def convert_a(self, el: Tag, text: str, parent_tags: Any) -> str:
        """Keep an address only if it means something outside the page."""
        address = str(el.get("href", ""))
        useful = address.startswith(("http://", "https://", "mailto:")) and text.strip() not in address
        return f"{text} ({address})" if useful else text


def _rows(table: Tag) -> list[list[str]]:
    """Return a table's cells, with a merged one in each place that it covers, and a header of several rows as one."""
    rows: list[list[str]] = []
    spans: dict[int, tuple[str, int]] = {}  # By column: the latest cell's text, and the number of the row below it.
    size, in_header = 0, False
    for number, tr in enumerate(table("tr")):
        row = {column: text for column, (text, end) in spans.items() if end > number}
        cells, column = tr(["td", "th"]), 0
        alone = len(cells) == 1 and not row  # A title or a note across the table.
        for cell in cells:
            while column in row:
                column += 1
            text, end = str(cell["markdown"]), number + _span(cell, "rowspan")
            for covered in range(column, column + (1 if alone else min(_span(cell, "colspan"), _MAX_SPAN))):
                row[covered], spans[covered] = text, (text, end)
        line = [row.get(column, "") for column in range(max(row, default=-1) + 1)]
        limits.check_length(size := size + sum(len(text) + 1 for text in line))
        is_header = not alone and all(cell.name == "th" for cell in cells)
        merged_above = in_header and len(set(rows[-1])) < len(rows[-1]) == len(line)
        if is_header and merged_above:
            rows[-1] = [" ".join(dict.fromkeys(pair)) for pair in zip(rows[-1], line, strict=True)]
        else:
            in_header = is_header and all(len(above) < 2 for above in rows[-1:])
            rows.append(line)
    return rows


def _span(cell: Tag, attribute: str) -> int:
    value = str(cell.get(attribute, "")).strip()
    return max(1, int(value[:6])) if value.isdecimal() else 1

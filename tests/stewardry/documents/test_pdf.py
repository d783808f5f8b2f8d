import pytest
from fpdf import FPDF
from PIL import Image

from stewardry.documents import limits

RULE = "Damage that is reported within thirty days of delivery is refunded."


class Numbered(FPDF):
    def footer(self):
        self.text(100, 290, f"Page {self.page_no()}")


def new(kind=FPDF):
    pdf = kind()
    pdf.set_font("helvetica", size=11)
    pdf.add_page()
    return pdf


def write(pdf, text, size=11):
    pdf.set_font_size(size)
    pdf.multi_cell(0, text=text, new_x="LMARGIN")
    pdf.set_font_size(11)
    pdf.ln(6)
    return pdf


def table(pdf, rows, **options):
    with pdf.table(rows, **options):
        return pdf


def scan(pdf):
    pdf.image(Image.new("L", (21, 30), "gray"), 0, 0, pdf.w, pdf.h)
    return pdf


def test_headings_paragraphs_and_a_table_are_read_in_their_order(read):
    pdf = write(write(write(new(), "Returns", 20), RULE), "Fees", 15)
    table(pdf, [("Land", "Note", "Fee"), ("Peru", "", "9")]).ln(6)
    write(pdf, "The limit is\n250")

    assert read("A.PDF", pdf.output()).text.split("\n\n") == [
        "# Returns",
        RULE,
        "## Fees",
        "| Land | Note | Fee |\n| --- | --- | --- |\n| Peru |  | 9 |",
        "The limit is\n250",
    ]


@pytest.mark.parametrize("repeat_headings", [0, 1])
def test_a_table_that_goes_on_overleaf_is_one_table(read, repeat_headings):
    rows = [("Land", "Fee"), *((f"L{number}", f"{number}.50") for number in range(45))]
    pdf = table(new(Numbered), rows, repeat_headings=repeat_headings)

    whole, *footers = read("a.pdf", pdf.output()).text.split("\n\n")

    assert whole.splitlines() == [f"| {land} | {fee} |" for land, fee in [rows[0], ("---", "---"), *rows[1:]]]
    assert footers == ["Page 1", "Page 2"]


def test_another_table_on_the_next_page_keeps_its_own_header(read):
    pdf = table(new(), [("Land", "Fee"), ("Peru", "9")])
    pdf.add_page()
    table(pdf, [("Item", "Days"), ("Tea", "7")])

    assert "\n\n| Item | Days |\n| --- | --- |\n" in read("a.pdf", pdf.output()).text


def test_a_cell_that_spans_rows_is_in_each(read):
    pdf = new()
    with pdf.table() as grid:
        grid.row(["Land", "Fee"])
        grid.row([{"text": "Peru", "rowspan": 2}, "9"])
        grid.row(["4"])

    assert read("a.pdf", pdf.output()).text.splitlines()[2:] == ["| Peru | 9 |", "| Peru | 4 |"]


def test_columns_are_read_one_after_the_other(read):
    words, pdf = [f"word{number}" for number in range(60)], new()
    with pdf.text_columns(ncols=2, balance=True) as columns:
        columns.write(" ".join(words))

    assert read("a.pdf", pdf.output()).text.split() == words


def test_a_pdf_is_known_without_its_suffix(read):
    assert read("download", write(new(), RULE).output()).text == RULE


def test_a_scan_is_refused_though_it_has_a_page_number(refusal):
    assert "run OCR" in refusal("a.pdf", scan(new(Numbered)).output())


def test_a_scan_is_read_after_ocr(read):
    pdf = scan(new())
    pdf.text_mode = "INVISIBLE"

    assert read("a.pdf", write(pdf, RULE).output()).text == RULE


def test_a_scanned_page_among_others_is_named(read):
    pdf = write(new(), RULE)
    pdf.add_page()

    document = read("a.pdf", scan(pdf).output())

    assert (document.text, "on page 2;" in document.warning) == (RULE, True)


def test_a_pdf_that_needs_a_password_is_refused(refusal):
    pdf = write(new(), RULE)
    pdf.set_encryption(owner_password="owner", user_password="user")

    assert refusal("a.pdf", pdf.output()).startswith("is encrypted")


def test_a_pdf_that_opens_without_a_password_is_read(read):
    pdf = write(new(), RULE)
    pdf.set_encryption(owner_password="owner")

    assert read("a.pdf", pdf.output()).text == RULE


def test_a_pdf_that_was_cut_short_is_refused(refusal):
    assert refusal("a.pdf", write(new(), RULE).output()[:400]).startswith("is damaged")


def test_too_many_pages_are_refused(refusal):
    pdf = new()
    for _ in range(limits.MAX_PAGES):
        pdf.add_page()

    assert refusal("a.pdf", pdf.output()).startswith("has 1,001 pages, and the limit is 1,000")


def test_a_superscript_does_not_join_the_amount_before_it(read):
    (pdf := new()).write_html("<p>Refunds go up to EUR 50<sup>12</sup> for each order.</p>")

    assert read("a.pdf", bytes(pdf.output())).text == "Refunds go up to EUR 50^12 for each order."

import io
import zipfile

import docx
import pytest


def saved(document):
    document.save(file := io.BytesIO())
    return file.getvalue()


def zipped(name, content):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    return file.getvalue()


def test_headings_lists_and_a_table_with_merged_cells_are_read(read):
    document = docx.Document()
    document.add_heading("Returns", 1)
    document.add_paragraph("Keep the <box>.", style="List Number")
    document.add_heading("Fees", 2)
    table = document.add_table(0, 2)
    for row in ("Land", "Fee"), ("Peru", "9 by air"), ("", "4 by sea"):
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))

    assert read("A.DOCX", saved(document)).text.split("\n\n") == [
        "# Returns",
        "1. Keep the <box>.",
        "## Fees",
        "| Land | Fee |\n| --- | --- |\n| Peru | 9 by air |\n| Peru | 4 by sea |",
    ]


def test_tracked_changes_are_read_as_accepted(read):
    document = docx.Document()
    paragraph = document.add_paragraph("Days: ")
    for change, text in ("w:del", "90"), ("w:ins", "30"):
        run = paragraph.add_run(text).element
        run.addprevious(tracked := docx.oxml.OxmlElement(change))
        tracked.append(run)

    assert read("a.docx", saved(document)).text == "Days: 30"


def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(refusal):
    assert refusal("a.docx", zipped("word/document.xml", b" " * 20_000_001)).startswith(
        "unpacks to more than the limit"
    )


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "has a password"),
        (zipped("word/document.xml", "<w:document")[:60], "is damaged"),
        (zipped("word/document.xml", "<w:document"), "is damaged"),
        (zipped("notes.txt", "Hello"), "is not a docx"),
    ],
    ids=["encrypted", "cut short", "bad XML", "another zip"],
)
def test_a_file_that_word_could_not_open_either_is_refused_with_the_cause(refusal, content, cause):
    assert cause in refusal("a.docx", content)

import pytest

TABLE = "| Land | Gebühr |\n| --- | --- |\n| Österreich | 1,50 € |\n| Türkei | 007 |"


@pytest.mark.parametrize(
    ("name", "text", "encoding"),
    [
        ("commas.csv", 'Land,Gebühr\r\nÖsterreich,"1,50 €"\r\nTürkei,007\r\n', "utf-8-sig"),
        ("SEMICOLONS.CSV", "Land;Gebühr\r\nÖsterreich;1,50 €\r\nTürkei;007\r\n", "utf-8"),
        ("tabs.tsv", "Land\tGebühr\r\nÖsterreich\t1,50 €\r\nTürkei\t007\r\n", "utf-16"),
        ("unicode text.txt", "Land\tGebühr\r\nÖsterreich\t1,50 €\r\nTürkei\t007\r\n", "utf-16"),
        ("stated.csv", "sep=;\r\nLand;Gebühr\r\nÖsterreich;1,50 €\r\nTürkei;007", "utf-8"),
        ("empty cells.csv", ";;;\r;Land;Gebühr;\r;Österreich;1,50 €;\r\r;Türkei;007;\r;;;\r", "utf-8"),
        ("spaces.csv", 'Land, Gebühr\nÖsterreich, "1,50 €"\nTürkei, 007\n', "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, name, text, encoding):
    assert read(name, text.encode(encoding)).text == TABLE


def test_a_title_above_the_header_is_the_tables_caption(read):
    text = "Fees, 2026\n\nLand;Gebühr\nÖsterreich;1,50 €\nTürkei;007\n"

    assert read("a.csv", text).text == f"Fees, 2026\n{TABLE}"


def test_a_single_column_is_not_split_at_its_punctuation(read):
    assert read("a.csv", "Rule\nNo cash; ever\nNo tea, no mugs\n").text.endswith(
        "| No cash; ever |\n| No tea, no mugs |"
    )


def test_text_that_only_begins_like_a_sheet_is_read_as_it_is(read):
    text = "1.\tKeep the box.\n2.\tWrite to us.\n\nThank you."

    assert read("a.txt", text).text == text


def test_a_line_break_or_a_pipe_stays_in_its_cell(read):
    assert read("a.csv", 'a,b\n"one\r\n\r\n# two",x|y\n').text.splitlines()[2:] == [r"| one # two | x\|y |"]


def test_a_row_with_more_cells_than_the_header_is_refused_by_its_line(refusal):
    assert refusal("a.csv", "item,price\ntea,3\n\nmug,5,50\ncup,2\n").startswith(
        "line 4 has 3 cells, and the header has 2"
    )


def test_a_quote_that_is_never_closed_is_refused_by_its_line(refusal):
    assert refusal("a.csv", 'item,price\n"tea,3\nmug,5\n').startswith("line 2 is not valid CSV")

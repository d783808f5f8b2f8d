from stewardry.documents.passages import split_passages
from stewardry.documents.tables import write_table


def lines_of(text):
    return [passage.splitlines() for passage in split_passages(text)]


def test_each_passage_of_a_table_has_its_caption_and_its_header():
    rows = [f"Land{number} | {number}.50" for number in range(200)]

    passages = lines_of("\n".join(["Gold members", "Country | Fee", ":-- | --:", *rows]))

    assert len(passages) > 1
    assert {tuple(lines[:2]) for lines in passages} == {("Gold members", "Country | Fee")}
    assert [row for lines in passages for row in lines[2:]] == rows


def test_in_a_wide_table_each_value_has_its_columns_name_and_its_rows():
    names = [f"Fee for zone {zone}" for zone in range(80)]
    table = write_table([["Item", *names], *([item, *(f"{item}|{zone}" for zone in range(80))] for item in "AB")])

    found = [(lines[0], line) for lines in lines_of(table) if lines[0].startswith("Item: ") for line in lines[1:]]

    assert found == [(f"Item: {item}", f"Fee for zone {zone}: {item}|{zone}") for item in "AB" for zone in range(80)]


def test_a_cell_that_is_longer_than_a_passage_keeps_its_row_and_its_column():
    passages = lines_of(write_table([["Item", "Terms"], ["Tea", "word " * 500]]))

    assert {(lines[0], lines[1][:7]) for lines in passages} == {("Item: Tea", "Terms: ")}
    assert str(passages).count("word") == 500


def test_a_heading_with_nothing_under_it_is_kept():
    assert lines_of("# Rules\n## No refunds on tea\n## Mugs\nA week.\n## No cash") == [
        ["# Rules", "## No refunds on tea"],
        ["# Rules", "## Mugs", "A week."],
        ["# Rules", "## No cash"],
    ]


def test_the_end_of_a_long_heading_is_kept():
    heading = "# " + "Very " * 30 + "late returns"

    assert heading in lines_of(f"{heading}\nAre refused.")[0]

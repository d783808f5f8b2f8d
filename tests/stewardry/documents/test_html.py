import pytest


def rows(read, table):
    return read("a.html", f"<table>{table}</table>").text.splitlines()


def test_only_what_a_page_says_is_read(read):
    page = """<!DOCTYPE html><title>Shop</title><style>p {color: red}</style><script>track()</script>
        <header>Sign in</header><nav><a href="/">Home</a></nav><!-- draft -->
        <main><h1>Returns</h1><p>SKU_1 &amp; <a href="/mugs">mugs</a>: use <a href="https://example.com/f">the form</a>.
        <img src="data:image/png;base64,AAAA"><ul><li>Dry<li>Whole</ul></main><footer>Cookies</footer>"""

    assert [line.strip() for line in read("A.HTM", page).text.splitlines() if line] == [
        "# Returns",
        "SKU_1 & mugs: use the form (https://example.com/f).",
        "- Dry",
        "- Whole",
    ]


@pytest.mark.parametrize(
    ("charset", "encoding", "text"),
    [("iso-8859-1", "cp1252", "5 € für"), ("windows-1250", "cp1250", "5 zł"), ("gb2312", "gbk", "茶壶")],
)
def test_a_declared_charset_is_read_as_a_browser_reads_it(read, charset, encoding, text):
    document = read("a.html", f'<meta charset="{charset}"><p>{text}'.encode(encoding))

    assert (document.text, document.warning) == (text, None)


def test_a_page_is_known_without_its_suffix(read):
    assert read("returns", "\n<!doctype html><h1>Returns</h1>").text == "# Returns"


def test_a_table_without_end_tags_or_th_has_a_header_and_whole_cells(read):
    table = "<caption>Gold</caption><tr><td>Land<td>Fee<tr><td>A|B<td><p>1<p>each"

    assert rows(read, table) == ["Gold", "| Land | Fee |", "| --- | --- |", r"| A\|B | 1 each |"]


def test_merged_cells_keep_each_value_under_its_name(read):
    table = """<tr><th rowspan=2>Land<th colspan=2>Fee<tr><th>Air<th>Sea
        <tr><td rowspan=2>Peru<td>9<td>4<tr><td colspan=2>free"""

    assert rows(read, table) == [
        "| Land | Fee Air | Fee Sea |",
        "| --- | --- | --- |",
        "| Peru | 9 | 4 |",
        "| Peru | free | free |",
    ]


def test_a_table_that_only_lays_out_the_page_is_not_kept_as_one(read):
    table = "<tr><td><h2>Fees</h2><tr><td><table><tr><th>a<th>b<tr><td>1<td>2</table>"

    assert rows(read, table) == ["## Fees", "", "| a | b |", "| --- | --- |", "| 1 | 2 |"]


def test_a_page_that_is_all_script_is_refused(refusal):
    assert refusal("app.html", "<div id=root></div><script>render()</script>") == "has no text"


def test_a_page_that_is_nested_too_deeply_is_refused(refusal):
    assert "nested too deeply" in refusal("a.html", "<p>Top</p>" + "<div>" * 1500 + "Deep")


def test_merged_cells_cannot_multiply_past_the_limit(refusal):
    table = f"<table><tr><td>a<td colspan=100 rowspan=999>{'x' * 1000}" + "<tr><td>b" * 999

    assert "limit of 2,000,000 characters" in refusal("a.html", table)


def test_a_superscript_does_not_join_the_amount_before_it(read):
    page = '<p>$4<sup>99</sup>, up to 50<sup><a href="#note">1</a></sup> each'

    assert read("a.html", page).text == "$4^99^, up to 50^1^ each"

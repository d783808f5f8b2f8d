import pytest

from stewardry.documents.files import list_folder


@pytest.mark.parametrize(
    "content",
    ["茶壶,80".encode("gbk"), "Чайник;80".encode("cp1251"), "£3".encode("cp1252"), "Café ".encode() + b"\xa33"],
    ids=["Chinese", "Russian", "Western", "two encodings"],
)
def test_text_whose_encoding_would_be_a_guess_is_refused(refusal, content):
    assert "name its encoding" in refusal("a.csv", content)


def test_a_given_encoding_is_used(read):
    document = read("a.txt", "Łódź: 5 zł".encode("cp1250"), encoding="cp1250")

    assert (document.text, document.warning) == ("Łódź: 5 zł", None)


@pytest.mark.parametrize(("encoding", "cause"), [("utf-8", "is not in utf-8"), ("klingon", "is no encoding")])
def test_a_wrong_encoding_is_refused(refusal, encoding, cause):
    assert cause in refusal("a.txt", b"Caf\xe9", encoding=encoding)


@pytest.mark.parametrize("name", ["LICENSE", "rules.json", "notes.md"])
def test_any_other_text_is_read_as_it_is(read, name):
    assert read(name, '{"茶": "<b>a</b>\tb"}\n').text == '{"茶": "<b>a</b>\tb"}\n'


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.DOC", b"\xd0\xcf\x11\xe0", "save it as docx"),
        ("a.xlsx", b"PK\3\4", "save each sheet as CSV"),
        ("a.rtf", r"{\rtf1 Hello}", "save it as docx"),
        ("a.txt", r"{\rtf1 Hello}", "other than text"),
        ("a.jpg", b"\xff\xd8\xff", "is a picture"),
        ("a.mp3", b"ID3\4\0\0\0\0\0\0", "holds audio/mpeg"),
        ("renamed.csv", b"PK\3\4\x14\0\0\0\x08\0", "other than text"),
        ("a.pdf", "<html>Sign in to download</html>", "is not a PDF"),
        ("a.pdf", "", "is empty"),
        ("a.csv", "\r\n \r\n", "has no text"),
    ],
)
def test_anything_else_is_refused_with_its_cause(refusal, name, content, cause):
    assert cause in refusal(name, content)


@pytest.mark.parametrize(
    ("name", "size", "limit"), [("a.md", 2_000_001, "2,000,000 characters"), ("a.html", 10_000_001, "10,000,000 bytes")]
)
def test_a_file_past_a_limit_is_refused(refusal, name, size, limit):
    assert f"limit of {limit}" in refusal(name, b"a" * size)


def test_a_folder_gives_its_documents_and_names_the_rest(tmp_path):
    for name in ("a.PDF", "b/c.md", "b/logo.png", "key.pem", ".env", ".git/d.md", "~$e.docx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()

    documents, skipped = list_folder(tmp_path)

    assert documents == [tmp_path / "a.PDF", tmp_path / "b/c.md"]
    assert [line.split(": ")[0] for line in skipped] == [str(tmp_path / "key.pem"), str(tmp_path / "b/logo.png")]

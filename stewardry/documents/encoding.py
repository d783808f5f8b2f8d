"""Turning a text file's bytes into text, by the encoding that it or its user states. None is guessed."""

from bs4.dammit import EncodingDetector

from stewardry.errors import InvalidInput

_AS_BROWSERS_READ = {"iso-8859-1": "cp1252", "latin1": "cp1252", "us-ascii": "cp1252", "gb2312": "gb18030"}


def decode(data: bytes, given: str | None, is_html: bool) -> str:
    _, marked = EncodingDetector.strip_byte_order_mark(data)
    declared = (EncodingDetector.find_declared_encoding(data, is_html=True) if is_html else None) or "utf-8"
    encoding = given or marked or _AS_BROWSERS_READ.get(declared, declared)
    try:
        return data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise InvalidInput(f"cannot be read as {encoding}, which is no encoding; try one such as cp1252") from None
    except UnicodeError as error:
        remedy = "save it as UTF-8, or name its encoding: --encoding cp1252 is Excel's in Western Europe and America"
        raise InvalidInput(f"is not in {encoding} (byte {getattr(error, 'start', 0)}); {remedy}") from None

import pytest

from stewardry.documents.files import read_document
from stewardry.errors import InvalidInput


@pytest.fixture
def read(tmp_path):
    """Save text or bytes under a name, and read that file as a document."""

    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_document(tmp_path / name, **options)

    return read


@pytest.fixture
def refusal(read, tmp_path):
    """Return what is said of a file that cannot be read, after its name."""

    def refusal(name, content, **options):
        with pytest.raises(InvalidInput) as raised:
            read(name, content, **options)
        file, why = str(raised.value).split(": ", 1)
        assert file == str(tmp_path / name)
        return why

    return refusal

"""Numbers with more digits than a float keeps. A call holds each as a string, and the API gets a number again."""

from stewardry.records import schemas
from stewardry.records.coercion import Numeral, is_long_number
from stewardry.records.values import Json, JsonObject, fits_float


def digits(value: Json) -> str | None:
    """Return a long number as it was written, or None for any other value."""
    return value.text if isinstance(value, Numeral) and not fits_float(value.text) else None


def as_stored(value: Json) -> Json:
    """Replace each long number by a string of its digits."""
    if isinstance(value, dict):
        return {key: as_stored(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_stored(item) for item in value]
    return digits(value) or value


def as_sent(value: Json, root: JsonObject, options: list[JsonObject] | None = None) -> Json:
    """Undoes `as_stored`. `root` is the tool's schema, and `options` are those of a value inside its arguments."""
    options = schemas.branches(root, root) if options is None else options
    if isinstance(value, dict):
        return {key: as_sent(item, root, schemas.inside(options, key, root)) for key, item in value.items()}
    if isinstance(value, list):
        return [as_sent(item, root, schemas.inside(options, index, root)) for index, item in enumerate(value)]
    return Numeral.of(value) if isinstance(value, str) and is_long_number(value, options) else value

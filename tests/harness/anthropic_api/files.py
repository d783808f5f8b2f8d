"""The limits on images and PDFs, which are opened as the API would open them."""

import base64
from functools import lru_cache
from io import BytesIO

import PIL.Image
import pypdf

from harness.anthropic_api.errors import Refusal, require
from harness.anthropic_api.platforms import MB


@lru_cache(maxsize=64)
def open_image(data):
    """An image's media type, width and height."""
    try:
        with PIL.Image.open(BytesIO(base64.b64decode(data, validate=True))) as image:
            return image.get_format_mimetype().replace("mpo", "jpeg").replace("apng", "png"), *image.size
    except (ValueError, OSError, PIL.Image.DecompressionBombError):
        raise Refusal("Could not process image") from None


@lru_cache(maxsize=64)
def count_pages(data):
    try:
        pdf = pypdf.PdfReader(BytesIO(base64.b64decode(data, validate=True)))
        require(not pdf.is_encrypted, "The PDF specified is password protected.")
        return len(pdf.pages)
    except (ValueError, pypdf.errors.PyPdfError):
        raise Refusal("The PDF specified was not valid.") from None


def parts_of_type(blocks, kind):
    return [(block.path, part["source"]) for block in blocks for part in block.parts if part.get("type") == kind]


def check_files(request, blocks):
    images, documents = parts_of_type(blocks, "image"), parts_of_type(blocks, "document")
    most = 600 if request.model.context_window >= 1_000_000 else 100
    require(len(images) <= most, f"too many images: {len(images)} > {most}")
    pages = sum(count_pages(source["data"]) for _, source in documents if source["type"] == "base64")
    require(pages <= most, f"A maximum of {most} PDF pages may be provided.")

    direct = request.platform == "anthropic"
    megabytes = 10 if direct else 5
    many = len(images if direct else images + documents) > 20
    pixels, case = (2000, " for many-image requests") if many else (8000, "")
    for path, source in images:
        where, size = f"{path}.image.source.base64", len(source["data"])
        require(size <= megabytes * MB, f"{where}: image exceeds {megabytes} MB maximum: {size} bytes")
        media_type, *sides = open_image(source["data"])
        require(
            media_type == source["media_type"],
            f"{where}.data: Image does not match the provided media type {source['media_type']}",
        )
        require(
            max(sides) <= pixels,
            f"{where}.data: At least one of the image dimensions exceed max allowed size{case}: {pixels} pixels",
        )

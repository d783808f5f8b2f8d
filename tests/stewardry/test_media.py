"""What a file is found to be, and the copy of it that a model is given."""

from io import BytesIO

import pytest
from PIL import ExifTags, Image
from pypdf import PdfReader

from harness.files import HEIC, PHOTO, RECEIPT, SVG, noise, pdf, picture, saved
from stewardry import media
from stewardry.records.attachments import plain_name
from stewardry.records.calls import Result


def copy_of(file):
    return Image.open(BytesIO(file.for_model))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
async def test_a_small_picture_is_known_by_its_content_and_goes_to_the_model_as_it_is(kind):
    file = await media.examine(picture(kind=kind), "receipt.pdf")

    found, expected = file.attachment, f"image/{kind.lower()}"
    assert (found.kind, found.media_type, found.model_media_type) == ("image", expected, expected)
    assert (found.width, found.height, file.for_model) == (64, 48, None)


async def test_a_phones_photo_reaches_the_model_upright_small_and_without_its_place():
    photo = Image.new("RGB", (4032, 3024), "white")
    photo.paste("red", (0, 0, 400, 3024))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    content = saved(photo, "MPO", exif=exif, save_all=True, append_images=[photo.resize((40, 30))])

    file = await media.examine(content)

    copy = copy_of(file)
    assert (file.attachment.width, file.attachment.height) == copy.size == (1176, 1568)
    assert (copy.format, dict(copy.getexif()), file.content) == ("JPEG", {}, content)
    assert copy.getpixel((600, 20))[1] < 50 < 200 < copy.getpixel((600, 1500))[1]


async def test_a_picture_that_does_not_compress_becomes_a_jpeg_within_anthropics_limit():
    file = await media.examine(saved(noise((1500, 1500)), "PNG", compress_level=0))

    assert (file.attachment.media_type, file.attachment.model_media_type) == ("image/png", "image/jpeg")
    assert file.attachment.model_size == len(file.for_model) < 3_750_000


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP"])
async def test_an_animation_becomes_its_first_frame(kind):
    later = [Image.new("RGB", (64, 48), "blue")]
    copy = copy_of(await media.examine(picture(kind=kind, save_all=True, append_images=later)))

    assert (copy.format, copy.n_frames) == ("PNG", 1)
    assert copy.getpixel((5, 5))[0] > 240


@pytest.mark.parametrize(("mode", "grey", "kind"), [("CMYK", (0, 0, 0, 127), "JPEG"), ("I;16", 32768, "PNG")])
async def test_a_printers_or_a_scanners_picture_keeps_its_tones(mode, grey, kind):
    copy = copy_of(await media.examine(saved(Image.new(mode, (64, 48), grey), kind)))

    assert copy.getpixel((5, 5)) == pytest.approx((128, 128, 128), abs=3)


async def test_a_pdf_is_counted_and_loses_what_stands_before_its_header():
    file = await media.examine(b"\xef\xbb\xbf\r\n" + RECEIPT)

    assert (file.attachment.kind, file.attachment.pages, file.for_model) == ("pdf", 2, RECEIPT)


@pytest.mark.parametrize("kind", ["GIF", "WEBP"])
async def test_a_picture_of_a_type_that_some_providers_refuse_becomes_a_png(kind):
    assert copy_of(await media.examine(picture(kind=kind))).format == "PNG"


async def test_a_pdf_that_opens_without_a_password_reaches_the_model_without_its_restrictions():
    copy = PdfReader(BytesIO((await media.examine(pdf(2, password=""))).for_model))

    assert (copy.is_encrypted, len(copy.pages)) == (False, 2)


UNFIT = {
    "is empty": b"",
    "is image/heic, and not a PNG": HEIC,
    "is not a PNG, JPEG": SVG,
    "begins as image/png, but is damaged": PHOTO[:-200],
    "begins as image/jpeg, but is damaged": saved(noise((200, 200)), "JPEG")[:5000],
    "begins as application/pdf, but is damaged": RECEIPT[:300],
    "needs a password": pdf(password="secret"),
    "has 101 pages": pdf(101),
    "is a PDF of 10,000": RECEIPT + bytes(media.MAX_PDF_BYTES),
    "too many pixels": saved(Image.new("1", (7000, 7000)), "PNG"),
}


@pytest.mark.parametrize("cause", UNFIT)
async def test_a_file_that_a_provider_would_refuse_has_no_kind_and_says_why(cause):
    found = (await media.examine(UNFIT[cause])).attachment

    assert (found.kind, found.model_media_type) == (None, None)
    assert cause in found.problem


def test_a_name_is_one_plain_line_without_folders():
    assert plain_name("C:\\Users\\ana\\../in\r\nvoice\u202efdp.exe") == "in voice fdp.exe"


def test_a_result_of_format_1_opens_whole_and_a_new_one_has_the_fields_of_that_format():
    old = {"id": "3fa9c1d07b12", "media_type": "image/png", "base64": "AAECAw=="}
    result = Result(status="ok", attachments=[old])

    assert (result.attachments[0].size, result.attachments[0].base64) == (4, "AAECAw==")
    assert result.shortened(10).model_dump()["attachments"][0].items() >= (old | {"base64": ""}).items()

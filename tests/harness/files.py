"""Pictures and PDFs for tests."""

import base64
import random
from io import BytesIO

from PIL import Image
from pypdf import PdfWriter


def saved(image, kind, **options):
    image.save(content := BytesIO(), kind, **options)
    return content.getvalue()


def picture(colour="red", size=(64, 48), kind="PNG", **options):
    return saved(Image.new("RGB", size, colour), kind, **options)


def noise(size, seed=0):
    """A picture that does not compress."""
    return Image.frombytes("RGB", size, random.Random(seed).randbytes(size[0] * size[1] * 3))


def pdf(pages=1, password=None):
    writer = PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(200, 200)
    if password is not None:
        writer.encrypt(password, "owner")
    writer.write(content := BytesIO())
    return content.getvalue()


def encoded(content):
    return base64.b64encode(content).decode()


PHOTO, OTHER_PHOTO, RECEIPT = saved(noise((40, 30)), "PNG"), picture("blue", kind="JPEG"), pdf(2)
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(100)
SVG = b'<svg xmlns="http://www.w3.org/2000/svg"><script>document.title = "ran"</script></svg>'

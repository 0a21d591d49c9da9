"""Calls of the models that read images: scikit-image's photographs, and text drawn with Pillow."""

from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from skimage import data

from parts.harness.pliant_cli import Array, Inputs
from parts.models import images
from published.reference import Calls, Reference
from published.text_calls import ENGLISH

Size = tuple[int, int, int]  # batch, height, width

# Each of these gives [batch, 3, height, width] in 0..1 for a size and a seed.
Pictures = Callable[[Size, int], Array]


def photographs(size: Size, seed: int) -> Array:
    normalised = images.sample(*size, seed=seed).transpose(0, 2, 3, 1)
    return np.asarray(normalised * images.DEVIATION + images.MEAN).transpose(0, 3, 1, 2)


def drawn(draw: Callable[[Image.Image, int, int, int], None]) -> Pictures:
    def pictures(size: Size, seed: int) -> Array:
        count, height, width = size
        sheets = [Image.new("RGB", (width, height), (246, 243, 235)) for _ in range(count)]
        for position, sheet in enumerate(sheets):
            draw(sheet, height, width, seed + position)
        return np.asarray(np.array(sheets).transpose(0, 3, 1, 2) / 255)

    return pictures


def write(sheet: Image.Image, left: float, top: float, text: str, size: float) -> None:
    pen = ImageDraw.Draw(sheet)
    pen.text((left, top), text, fill=(25, 25, 40), font=ImageFont.load_default(size))


@drawn
def lines(sheet: Image.Image, height: int, _: int, seed: int) -> None:
    write(sheet, 4, height // 8, ENGLISH[seed % len(ENGLISH)], 0.62 * height)


@drawn
def pages(sheet: Image.Image, height: int, width: int, seed: int) -> None:
    """Lines of text, above a photograph of a printed page."""
    for row, top in enumerate(range(10, height // 2 - 20, 28)):
        write(sheet, 16, top, ENGLISH[(seed + row) % len(ENGLISH)], 16)
    sheet.paste(Image.fromarray(data.page()).resize((width, height // 2)), (0, height // 2))


@drawn
def tables(sheet: Image.Image, height: int, width: int, seed: int) -> None:
    rows, columns = 3 + seed, 2 + seed % 3
    high, wide = (height - 8) // 8, (width - 8) // columns
    for row, column in np.ndindex(rows, columns):
        left, top = 4 + column * wide, 4 + row * high
        ImageDraw.Draw(sheet).rectangle((left, top, left + wide, top + high), outline="black")
        text = f"{37 * row + 11 * column}.5" if row else ENGLISH[3].split()[column]
        write(sheet, left + 10, top + high // 3, text, 18)


def unit(pixels: Array) -> Array:
    return pixels


def centred(pixels: Array) -> Array:
    return np.asarray(2 * pixels - 1)


def grey(pixels: Array) -> Array:
    return np.asarray(centred(pixels).mean(axis=1, keepdims=True))


def levels(pixels: Array) -> Array:
    return np.asarray(255 * pixels)


def imagenet(pixels: Array) -> Array:
    mean, deviation = (np.reshape(each, (3, 1, 1)) for each in (images.MEAN, images.DEVIATION))
    return np.asarray((pixels - mean) / deviation)


def of(pictures: Pictures, scale: Callable[[Array], Array], *sizes: Size) -> Calls:
    """One call for each size. A size that is given twice gets other pictures."""

    def calls(model: Reference) -> Iterator[Inputs]:
        for seed, size in enumerate(sizes):
            yield model.inputs(np.ascontiguousarray(scale(pictures(size, seed)), np.float32))

    return calls

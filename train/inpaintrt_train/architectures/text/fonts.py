"""Random lines of text, drawn in the fonts of a directory."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw, ImageFont

from inpaintrt.arrays import Array
from inpaintrt.errors import InputError

FONT_SIZE = 48  # pixels, at which all text is drawn before it is scaled
# Each script's share of the lines, and its letters. A font must have the first three.
_SCRIPTS = {
    "latin": (0.42, "aegbcdefhijklmnopqrstuvwxyzeeeettaaooiiinnsshrdluéàñüç"),
    "digits": (0.12, "0123456789"),
    "cyrillic": (0.1, "джябвгезийклмнопрстуфхцчшщыьэюёаооееинт"),
    "arabic": (0.2, "عشمابتثجحخدذرزسصضطظغفقكلنهويااللأأأإآةةىئؤء،؟"),
    "han": (
        0.12,
        "".join(map(chr, [0x4E2D, 0x4EBA, 0x65E5, *range(0x4E00, 0x9FA0, 7), *[*range(0x3042, 0x30F3)] * 8])),
    ),
    "hangul": (0.04, "".join(map(chr, range(0xAC00, 0xD7A0, 4)))),
}
_DATE_FORMATS = ("'{} {} {}", "20{}-{}-{} {}:{}:{}", "{}/{}/20{}", "{}.{}.20{}  {}:{}", "{}:{}:{}:{}")
_PUNCTUATION = [*[" "] * 16, ", ", ". ", "? ", "! ", "... ", "'", " - ", ": ", ' "']


def _has_glyphs(font: ImageFont.FreeTypeFont, letters: str) -> bool:
    return bytes(font.getmask("\U0010fffd")) not in (bytes(font.getmask(letter)) for letter in letters)


def _generate_text(script: str, length: int, rng: Generator) -> str:
    if script == "digits":
        return str(rng.choice(_DATE_FORMATS)).format(*(f"{x:02d}" for x in rng.integers(60, size=6)))
    letters, text = _SCRIPTS[script][1], ""
    while len(text) < length:
        word = "".join(
            letters[x] for x in rng.integers(len(letters), size=rng.integers(1, 16 if script == "han" else 8))
        )
        text += (word.title() if rng.random() < 0.2 else word) + rng.choice(_PUNCTUATION)
    text = text[:length].strip() + rng.choice(["", "", ".", "?", "!", ",", "..."])
    return text.upper() if rng.random() < 0.2 else text


class FontLibrary:
    """The fonts under `directory`, by script and family. Raises InputError if none has a known script."""

    def __init__(self, directory: Path) -> None:
        families: dict[str, dict[str, list[ImageFont.FreeTypeFont]]] = defaultdict(lambda: defaultdict(list))
        for path in sorted(x for x in directory.rglob("*") if x.suffix.lower() in (".ttf", ".otf", ".ttc")):
            try:
                font = ImageFont.truetype(path, FONT_SIZE)
            except OSError as error:
                raise InputError(f"{path} is not a scalable font ({error}): remove it") from error
            for script in (name for name, (_, letters) in _SCRIPTS.items() if _has_glyphs(font, letters[:3])):
                families[script][str(font.getname()[0])].append(font)
        if not families:
            raise InputError(f"{directory} has no .ttf, .otf or .ttc font for any of {', '.join(_SCRIPTS)}")
        self._families = {script: list(fonts.values()) for script, fonts in families.items()}

    def draw_text(self, rng: Generator, max_width: float, line_count: int) -> Array:
        """Return the uint8 coverage of lines that are up to about `max_width` pixels long, cropped to their ink."""
        shares = np.array([_SCRIPTS[script][0] for script in self._families])
        script = str(rng.choice(list(self._families), p=shares / shares.sum()))
        family = self._families[script][rng.integers(len(self._families[script]))]
        font = family[rng.integers(len(family))]
        letter_count = max_width / FONT_SIZE * (1 if script in ("han", "hangul") else 2)
        lines = [_generate_text(script, 2 + int(letter_count * rng.uniform(0.3, 1.2)), rng) for _ in range(line_count)]
        pitch = FONT_SIZE * rng.uniform(1.05, 1.4)
        sheet = Image.new("L", (max(map(len, lines)) * FONT_SIZE, round(pitch * (line_count + 1))))
        for index, line in enumerate(lines):
            ImageDraw.Draw(sheet).text((sheet.width // 2, pitch * (index + 1)), line, 255, font, "mm")
        return np.array(sheet.crop(sheet.getbbox()))

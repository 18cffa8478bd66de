"""Finds installed fonts for the letters that Matplotlib's own lacks, such as Chinese ones."""

from functools import cache

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text


def _has(path: str, letter: str) -> bool:
    try:
        return bool(font_manager.get_font(path).get_char_index(ord(letter)))
    except (OSError, RuntimeError):  # The list of fonts is cached, so a file may be gone.
        return False


@cache
def _family(letter: str) -> str | None:
    """A family that draws the letter: "" for the default one, and None if there is none."""
    if letter.isascii() or _has(font_manager.findfont(font_manager.FontProperties()), letter):
        return ""
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: font.name)
    # The "Last Resort" font has a box for every letter.
    usable = (f for f in fonts if f.style == "normal" and "resort" not in f.name.lower())
    return next((font.name for font in usable if _has(font.fname, letter)), None)


def drawable(text: str) -> str:
    """A letter that no font has becomes its escape, which unlike a box tells it from others."""
    return "".join(c if _family(c) is not None else ascii(c)[1:-1] for c in text)


def with_fonts(figure: Figure) -> Figure:
    """Gives each label the fallback fonts that its letters need."""
    for label in figure.findobj(Text):
        if needed := list(filter(None, dict.fromkeys(map(_family, label.get_text())))):
            label.set_fontfamily([*label.get_fontfamily(), *needed])
    return figure

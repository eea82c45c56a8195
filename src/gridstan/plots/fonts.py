"""Font fallback for characters that the style's font lacks."""

from contextlib import suppress
from functools import cache
from pathlib import Path

from matplotlib import font_manager, get_data_path
from matplotlib.artist import Artist
from matplotlib.text import Text

_BUNDLED_FAMILY = "DejaVu Sans"  # Ships with Matplotlib, and covers Greek, Cyrillic and more.
_REGULAR_WEIGHT = 400


def _has_glyph(font_path: str, character: str) -> bool:
    return bool(font_manager.get_font(font_path).get_char_index(ord(character)))


@cache
def _list_system_fonts() -> list[font_manager.FontEntry]:
    """Return the upright system fonts, regular sans-serif first, even if not in the font cache."""
    manager = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError):  # Matplotlib also skips bitmap and unreadable fonts.
            manager.addfont(path)
    fonts = [
        font
        for font in manager.ttflist
        if font.style == "normal"
        and Path(font.fname).is_file()
        and not font.fname.startswith(get_data_path())  # The other bundled fonts are for mathtext.
        and "lastresort" not in font.name.replace(" ", "").lower()  # It has only placeholders.
    ]
    return sorted(
        fonts, key=lambda font: (font.weight != _REGULAR_WEIGHT, "Sans" not in font.name, font.name)
    )


@cache
def _find_font_family(character: str) -> str | None:
    if character == "\n" or _has_glyph(font_manager.findfont(_BUNDLED_FAMILY), character):
        return _BUNDLED_FAMILY
    families = (font.name for font in _list_system_fonts() if _has_glyph(font.fname, character))
    return next(families, None)


def replace_missing_glyphs(text: str) -> str:
    """Replace each character that no font has by its code point, so that labels stay distinct."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(char if _find_font_family(char) else f"<{ord(char):04X}>" for char in text)


def add_fallback_fonts(artist: Artist) -> None:
    """Append the font families that its characters need to each text in `artist`."""
    for text in artist.findobj(Text):
        if not text.get_text().isascii():
            fallbacks = filter(None, map(_find_font_family, text.get_text()))
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))

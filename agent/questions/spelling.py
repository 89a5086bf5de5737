"""Slips of the keyboard. Few are mended, as most words are one letter from another: "stop" is not "top"."""

from collections.abc import Iterable

_SHORTHAND = {
    **dict.fromkeys(("wich", "whcih", "wihch"), "which"),
    **dict.fromkeys(("wat", "waht", "wht"), "what"),
    **dict.fromkeys(("wen", "wehn"), "when"),
    **dict.fromkeys(("pls", "plz"), "please"),
    "teh": "the",
    "hwo": "how",
    "shwo": "show",
    "sinse": "since",
    "rn": "now",
    "atm": "now",
    "wk": "week",
    "yday": "yesterday",
}
# No slip of one of these is another word, as "stale" is of "stable".
_MENDED = """alert alerts drift drifted drifting feature features variable variables missing history
performance performing critical warnings changed changes between yesterday report reports segment
channel average highest biggest compare benchmark distribution latest previous since model january february
august september october november december"""
_SHORTEST = 6


def mend(word: str, name_words: Iterable[str]) -> str | None:
    """The one word of which an unknown word is a slip, if there is just one."""
    if word in _SHORTHAND:
        return _SHORTHAND[word]
    meant = {each for each in _MENDED.split() if word in _slips(each) | _short_of_a_letter(each)}
    # A name that lacks a letter may be another name: county is not country.
    names = (each for each in name_words if len(each) >= _SHORTEST and each.isalpha())
    meant |= {each for each in names if word in _slips(each)}
    meant.discard(word)
    return meant.pop() if len(meant) == 1 else None


def _slips(word: str) -> set[str]:
    """A letter doubled, or any but the first swapped with the next."""
    return {
        *(word[: at + 1] + word[at:] for at in range(len(word))),
        *(word[:at] + word[at + 1] + word[at] + word[at + 2 :] for at in range(1, len(word) - 1)),
    }


def _short_of_a_letter(word: str) -> set[str]:
    return {word[:at] + word[at + 1 :] for at in range(1, len(word) - 1) if len(word) >= _SHORTEST}

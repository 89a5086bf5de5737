"""A question as a row of tags: each word is part of a phrase, a name, a time, or nothing known."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from functools import cache
from typing import Any

from .calendar import read_time, spell_spans
from .scope import Monitor
from .vocabulary import ABBREVIATIONS, PEOPLE, phrases

Key = tuple[str, ...]
Meaning = tuple[str, Any]

_NUMBERS = """one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen
sixteen seventeen eighteen nineteen twenty"""
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split(), 1)} | {"thirty": "30"}
_WORD = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b|\d\d?/\d\d?(?![\d/])"
    r"|\d{4}-(?:w\d\d?|q\d|\d\d)\b"
    r"|(?:(?<!\w)-)?\d*\.\d+|(?<!\w)-\d+|[^\W_]+|[<>!]=|[^\s\w]"
)
_PUNCTUATION = set("?.!'\"`:;()-=“”‘’–—")
_UNITS = {"month", "day", "year", "week", "pct", "usd", "eur", "gbp", "num", "n", "log", "m"}
_PREPOSITIONS = {"to", "of", "at", "in", "per", "since", "on"}
_BEFORE_A_NAME = {"of", "for", "feature", "variable", "column", "did", "has"}
_KINDS_OF = {"type", "name", "code", "group", "id"}
_ONLY_PLURAL = {"bads", "defaults", "ones", "does"}


@dataclass
class Tag:
    kind: str
    value: Any
    text: str
    before: str  # the word in front of it
    after: str = ""  # and the one that follows
    used: bool = False

    @property
    def plural(self) -> bool:
        return stem(self.text) != self.text


def neighbours(tags: Sequence[Tag]) -> Iterator[tuple[Tag, Tag, Tag]]:
    """Each tag between the nearest ones that are no fillers."""
    edge = Tag("edge", None, "", "")
    for at, each in enumerate(tags):
        left, right = (
            next((other for other in side if other.kind != "filler"), edge)
            for side in (reversed(tags[:at]), tags[at + 1 :])
        )
        yield left, each, right


def split(text: str) -> tuple[list[str], set[int]]:
    """The words, and the positions of those that an underscore ties to the word before."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("’", "'")
    text = re.sub(r"\b(what|which|how)'?s\b", r"\1 is", text)  # "what's age's PSI" does not ask which age
    text = re.sub(r"'(s|ve|re|d)\b", "", spell_spans(text).replace("n't", " not"))
    found = [match for match in _WORD.finditer(text) if match[0] not in _PUNCTUATION]
    tied = {
        at for at, match in enumerate(found) if at and set(text[found[at - 1].end() : match.start()]) == {"_"}
    }
    return [_DIGITS.get(match[0], match[0]) for match in found], tied


def stem(word: str) -> str:
    if len(word) < 4 or word in _ONLY_PLURAL:
        return word
    return re.sub("ies$", "y", re.sub("(?<![sie])s$|(?<=[^i]e)s$", "", re.sub("(?<=ch)es$", "", word)))


def key(text: str) -> Key:
    return tuple(_key(word) for word in split(text)[0])


def _key(word: str) -> str:
    return stem(word).replace("iz", "is")


@cache
def _vocabulary() -> dict[Key, Meaning]:
    return {tuple(map(_key, phrase.split())): (kind, value) for phrase, kind, value in phrases()} | {
        (",",): ("and", ",")
    }


class Names:
    """What the monitors in scope call things. A full name outranks a phrase, which outranks a short form."""

    def __init__(self, monitors: Sequence[Monitor], categories: Iterable[tuple[str, str]] = ()) -> None:
        features = {name: row for monitor in monitors for name, row in monitor.features.items()}
        segments = list(dict.fromkeys(name for monitor in monitors for name in monitor.segments))
        columns = [name.partition("=")[0] for name in segments]
        self.columns = {key(column): column for column in columns}
        self.full: dict[Key, Meaning] = {
            **_grouped("monitor", ((key(each.name), each.name) for each in monitors if each.name)),
            **{words: ("dimension", column) for words, column in self.columns.items()},
            **_grouped(
                "segment", ((words, name) for name in segments for words in _with_column(*name.split("=", 1)))
            ),
            **_grouped("feature", ((key(name), name) for name in features)),
        }
        self.values = _grouped("segment", ((key(name.partition("=")[2]), name) for name in segments))
        prefixes = _grouped("feature", ((key(name)[:1], name) for name in features))
        described = [
            (name, part, row[part]) for name, row in features.items() for part in ("description", "source")
        ]
        self.short: dict[Key, Meaning] = {
            **_grouped("category", ((key(label), (name, label)) for name, label in categories if label)),
            **_grouped(
                "category", ((w, pair) for pair in categories if pair[1] for w in _with_column(*pair))
            ),
            **{_noun(column): ("dimension", column) for column in columns},
            **{words: meaning for words, meaning in prefixes.items() if _goes_by_prefix(meaning[1])},
            **_grouped(
                "feature", ((key(text.removeprefix("The ")), name) for name, _, text in described if text)
            ),
            **{
                words: ("feature" if len(names) == 1 else "ambiguous", names)
                for words, (_, names) in _grouped(
                    "", ((w, n) for n in features for w in _other_names(n))
                ).items()
            },
        }
        self.longest = max(map(len, [*self.full, *self.short, *self.values, *_vocabulary()]))


def _grouped(kind: str, pairs: Iterable[tuple[Key, Any]]) -> dict[Key, Meaning]:
    found = defaultdict(list)
    for words, value in dict.fromkeys(pairs):
        found[words].append(value)
    return {words: (kind, values) for words, values in found.items()}


def _goes_by_prefix(features: list[str]) -> bool:
    """Several features share their first word, or it is a score's own name: fico_score is "fico"."""
    first, *rest = key(features[0]) or ("",)
    return len(features) > 1 or (rest == ["score"] and first not in ("risk", "credit"))


def _with_column(column: str, value: str) -> list[Key]:
    name, own = key(column), key(value)
    forms = [name + own, own + name, own + _noun(column), (*name, "is", *own), (*name, *own, "segment")]
    return forms if own else []


def _noun(column: str) -> Key:
    """What a column sorts: the values of dealer_type are dealers."""
    name = key(column)
    return name[:-1] if len(name) > 1 and name[-1] in _KINDS_OF else name


def _other_names(name: str) -> list[Key]:
    """A feature's short forms, also with its abbreviations written out: annual_inc is "annual income"."""
    words = key(name)
    written_out = tuple(_key(ABBREVIATIONS.get(word, word)) for word in words)
    forms = [*_short_forms(words), written_out, *_short_forms(written_out)]
    return [form for form in forms if form != words and " ".join(form) not in PEOPLE]


def _short_forms(words: Key) -> list[Key]:
    """monthly_income is "income" and term_months is "term"; debt_to_income is "dti", but not "income"."""
    kept = tuple(word for word in words if word not in _UNITS and not word[0].isdigit())
    if len(words) < 2 or not kept:
        return []
    if _PREPOSITIONS & set(words):
        return [("".join(word[0] for word in words),), (*words, "ratio")]
    return [kept, kept[-1:], ("".join(words),)]


def tag(question: str, names: Names, today: date, report_ids: Sequence[str], *, as_names: bool) -> list[Tag]:
    """Longest match first. `as_names` settles a word that is both a feature's name and a known phrase."""
    words, tied = split(question)
    if not words:
        return []
    keys, tags, at = [_key(word) for word in words], [], 0
    while at < len(words):
        before = words[at - 1] if at else ""
        options = [found for found in [_number(words, at, report_ids)] if found]
        if time := read_time(words, at, today):
            options.insert(0, (time[0], ("time", time[1])))
        for length in range(1, min(names.longest, len(words) - at) + 1):
            after = "".join(words[at + length : at + length + 1])
            if meaning := _meaning(tuple(keys[at : at + length]), names, before, after, as_names):
                options.insert(0 if meaning[0] == "feature" else len(options), (length, meaning))
        whole = 1 + next(n for n in range(len(words)) if at + n + 1 not in tied)
        options = [option for option in options if at + option[0] not in tied]
        length, (kind, value) = max(options, key=lambda option: option[0], default=(whole, ("unknown", None)))
        if words[at : at + 2] == ["over", "the"] and (time := read_time([*words, ""], at + 2, today)):
            length, kind, value = time[0] + 2, "time", time[1]
        text = ("_" if length == whole else " ").join(words[at : at + length])
        tags.append(Tag(kind, value, text, before, "".join(words[at + length : at + length + 1])))
        at += length
    for each, following in zip(tags, [*tags[1:], tags[0]], strict=True):
        _as_split(each, following, names)
        if each.kind == "feature" and _means_people(each):
            each.kind = "unknown"
        if each.kind in ("segment", "category") and following.text == "loans" and following.kind != "monitor":
            following.kind = "people"  # "auto loans" are rows, whatever features begin with loan_
    if tags[-1].text == "previous":
        tags[-1].kind = "previous"  # "the latest report vs previous"
    return tags


def _means_people(found: Tag) -> bool:
    """The words "new customers" mean some of the rows, and not the feature new_customer."""
    return found.plural and all(split(name)[0][-1:] in ([word] for word in PEOPLE) for name in found.value)


def _meaning(words: Key, names: Names, before: str, after: str, as_names: bool) -> Meaning | None:
    phrase, full, value = _vocabulary().get(words), names.full.get(words), names.values.get(words)
    if phrase and after == "of" and before not in _BEFORE_A_NAME:
        return phrase  # "the status of the alerts"
    if full and (not phrase or as_names or (before in _BEFORE_A_NAME and phrase[0] != "filler")):
        return full
    if value and (not phrase or (as_names and phrase[0] != "filler")):
        return value if len(value[1]) == 1 else ("ambiguous", value[1])
    return phrase or names.short.get(words)


def _number(words: Sequence[str], at: int, report_ids: Sequence[str]) -> tuple[int, Meaning] | None:
    word, text = words[at], " ".join(words[at : at + 5]) + " "
    if len(word) >= 6 and len(ids := [each for each in report_ids if each.startswith(word)]) == 1:
        return 1, ("report id", ids[0])
    if re.fullmatch(r"\d+/\d+|\d+([-/.]\d+){2}", word):  # one that the calendar could not read
        return 1, ("unknown date", word)
    nights = r"(?:last|past|latest|most recent) ([1-9][0-9]{0,3}) (?:night|report|run)s? "
    if found := re.match(nights, text) or re.match(
        r"([1-9]) (?:latest|newest|most recent) (?:report|run)s ", text
    ):
        return found[0].count(" "), ("nights", int(found[1]))
    if found := re.match(r"(-?[0-9]{0,12}\.?[0-9]{1,12}) (% |percent |per cent )?", text):
        value = round(float(found[1]) / 100, 14) if found[2] else float(found[1])
        return found[0].count(" "), ("percent" if found[2] else "number", value)
    return None


def _as_split(found: Tag, following: Tag, names: Names) -> None:
    """In "channel's PSI" the word is a feature; in "by channel" it is its segments, or else its bins."""
    column = names.columns.get(key(found.text))
    splits = found.before in ("by", "per", "each", "every", "which", "what", "across", "worst", "best")
    if found.kind == "feature" and column and (splits or (found.plural and stem(column) == column)):
        found.kind, found.value = "dimension", column
    elif found.kind == "feature" and splits and following.kind not in ("subject", "alert", "severity"):
        found.kind = "split"
    elif (
        found.kind == "dimension"
        and not found.plural
        and found.before in ("of", "for", "did", "has", "is", "")
    ):
        found.kind = "unmonitored"

"""What is remembered across conversations. Nothing counts until a person has accepted it."""

import re
from collections.abc import Sequence
from datetime import date

from ...compute.errors import InputError
from ...storage import Store
from ...storage.memories import Memory, add_pending, get_memory, set_status
from .calendar import read_time
from .queries import validate
from .words import key, split

KINDS = ("fact", "query", "skill", "preference")
_LONGEST_TEXT = 1_000
_POLITE = {"please", "the"}
_COMMON = set(
    key("a an the of in on for to and or is are was were has have did what which how by with please")
)


def propose(
    store: Store,
    kind: str,
    text: str,
    *,
    author: str,
    name: str | None = None,
    sql: str | None = None,
    monitor: str | None = None,
) -> Memory:
    """Keep something as pending."""
    if kind not in KINDS:
        raise InputError(f"A memory is a {', '.join(KINDS[:-1])} or {KINDS[-1]}.")
    if not 0 < len(text.strip()) <= _LONGEST_TEXT:
        raise InputError(f"A memory's text has 1 to {_LONGEST_TEXT:,} characters.")
    if (kind == "query") != bool(sql) or (kind == "skill") != bool(name):
        raise InputError("A query needs its SQL and a skill its name. The other kinds take neither.")
    if sql:
        validate(sql)
    return add_pending(store, author, kind=kind, text=text.strip(), name=name, sql=sql, monitor=monitor)


def decide(store: Store, memory_id: int, status: str, who: str) -> Memory:
    """A person's decision. No tool reaches this, so no approver can make it for them."""
    if not who.strip():
        raise InputError("A decision needs the name of the person who makes it.")
    memory = get_memory(store, memory_id)
    if status == "certified" and memory.kind != "query":
        raise InputError(f"Only a query can be certified, and memory {memory_id} is a {memory.kind}.")
    return set_status(store, memory_id, status, who.strip())


def saved_query(question: str, memories: Sequence[Memory]) -> Memory | None:
    """The query saved for these very words: one word more or less can be another question."""
    matches = [
        each
        for each in memories
        if each.sql and _wording(each.text) == _wording(question) and not has_expired(each.text, each.sql)
    ]
    return max(matches, key=lambda each: each.status == "certified", default=None)


def has_expired(question: str, sql: str) -> bool:
    """Whether the SQL pins what the question leaves moving: "last week" as dates, or "now" as one report."""
    words = split(question)[0]
    times = [found[1] for at in range(len(words)) if (found := read_time(words, at, date.today()))]
    moving = any(when.relative for when in times) or (not times and {"latest", "last", "now"} & set(words))
    ids = [found for found in re.findall(r"'([0-9a-f]{12})'", sql) if found[:6] not in question]
    return bool(ids or (moving and re.search(r"'\d{4}-[\dWQ]", sql)))


def likeness(first: str, second: str) -> float:
    """The share of their telling words that two texts have in common."""
    one, other = (set(key(text)) - _COMMON for text in (first, second))
    return len(one & other) / (len(one | other) or 1)


def _wording(question: str) -> list[str]:
    return [word for word in split(question)[0] if word not in _POLITE]

"""`driftline ask`, `driftline memory` and `driftline eval`."""

import getpass
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from ..compute.errors import InputError
from .terminal import JsonFlag, print_json, print_table, say

if TYPE_CHECKING:
    from ..agent import ApprovalRequest

T = TypeVar("T")
Who = Annotated[str | None, typer.Option(help="Who decides. By default your user name.")]
MemoryId = Annotated[int, typer.Argument(metavar="ID", help="The number that `memory list` shows.")]


def ask(
    question: Annotated[str, typer.Argument(help="The question, in quotes.")],
    report: Annotated[list[str] | None, typer.Option(help="Read only this report. Default: all.")] = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Show each query and ask before it runs.")
    ] = False,
    time_budget: Annotated[float, typer.Option(min=1, max=86_400, help="Seconds for the answer.")] = 120,
    as_json: JsonFlag = False,
) -> None:
    """Answer a question from the stored reports, with the rows, the SQL and how far to trust them."""
    from ..agent import questions
    from ..agent.questions.asking import model_on_demand
    from ..storage import Store

    with Store() as store:
        answer = questions.ask(
            question,
            store,
            reports=report or (),
            provider=model_on_demand(timeout=time_budget),
            approver=_confirm if confirm else None,
            time_budget_s=time_budget,
        )
    if as_json:
        print_json(vars(answer))
    else:
        print_answer(vars(answer))


def _confirm(request: "ApprovalRequest") -> bool:
    say(f"{request.arguments.get('sql', request.arguments)}\n{request.reason} [y/N]", "bold", stderr=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def print_answer(answer: dict[str, Any]) -> None:
    from ..agent.questions.relations import RATES

    if answer["sql"] is None:
        say(answer["text"], "yellow")
        return
    say(answer["text"].partition("\n")[0], "bold")
    if answer["rows"]:
        print_table(answer["rows"], rates=RATES)
    for warning in answer["warnings"]:
        say(warning, "yellow")
    say(f"\n{answer['sql']}\n", "dim")
    scores = " Confidence {confidence:.2f}, of the SQL {sql_confidence:.2f}." if answer["reasons"] else ""
    say("\n  ".join([("Source: {source}." + scores).format(**answer), *answer["reasons"]]))


memory = typer.Typer(no_args_is_help=True, help="Review what is remembered across conversations.")


@memory.command("list")
def list_memory(
    status: Annotated[str | None, typer.Option(help="Only pending, accepted, certified or rejected.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """List facts, saved queries, skills and preferences."""
    from ..storage import Store
    from ..storage.memories import list_memories

    if status not in (None, "pending", "accepted", "certified", "rejected"):
        raise InputError("--status is pending, accepted, certified or rejected.")
    with Store() as store:
        rows = [vars(each) for each in list_memories(store, *filter(None, [status]))]
    if as_json:
        print_json(rows)
    else:
        print_table([{name: row[name] for name in row if not name.endswith("_at")} for row in rows])


@memory.command()
def add(
    text: Annotated[str, typer.Argument(help="A fact; with --sql a question; with --name an instruction.")],
    sql: Annotated[str | None, typer.Option(help="Save this query as the question's answer.")] = None,
    name: Annotated[str | None, typer.Option(help="Save a skill of this name.")] = None,
    preference: Annotated[bool, typer.Option("--preference", help="Save a preference.")] = False,
    monitor: Annotated[str | None, typer.Option(help="The monitor that it holds for. Default: all.")] = None,
    who: Who = None,
) -> None:
    """Remember something. As you add it yourself, it is accepted at once."""
    from ..agent.questions.memory import has_expired, propose
    from ..storage import Store

    if sql and has_expired(text, sql):
        raise InputError(
            "The SQL fixes a date or report that the question leaves moving: use recency or as_of."
        )
    kind = "preference" if preference else "query" if sql else "skill" if name else "fact"
    with Store() as store:
        kept = propose(
            store, kind, text, author=who or getpass.getuser(), name=name, sql=sql, monitor=monitor
        )
    if kept.status == "certified":  # adding it again must not put another name to it
        say(f"Query {kept.id} is already certified by {kept.decided_by}.")
    else:
        _decide(kept.id, "accepted", who)


@memory.command()
def approve(memory_id: MemoryId, who: Who = None) -> None:
    """Accept what the agent proposed. An accepted query answers its question as `reused`."""
    _decide(memory_id, "accepted", who)


@memory.command()
def certify(memory_id: MemoryId, who: Who = None) -> None:
    """Vouch for a saved query by name. It then answers its question as `certified`."""
    _decide(memory_id, "certified", who)


@memory.command()
def reject(memory_id: MemoryId, who: Who = None) -> None:
    """Stop using something, or turn a proposal down."""
    _decide(memory_id, "rejected", who)


def _decide(memory_id: int, status: str, who: str | None) -> None:
    from ..agent.questions.memory import decide
    from ..storage import Store

    with Store() as store:
        kept = decide(store, memory_id, status, getpass.getuser() if who is None else who)
    say(f"{kept.kind.capitalize()} {kept.id} is {kept.status} by {kept.decided_by}.")


def eval(
    questions: Annotated[
        Path | None,
        typer.Option(help="A JSON set to ask of your store. Default: the built-in set, on demo reports."),
    ] = None,
    baseline: Annotated[Path | None, typer.Option(help="The baseline. Default: the built-in set's.")] = None,
    live: Annotated[bool, typer.Option("--live", help="Ask the model instead of replaying.")] = False,
    record: Annotated[Path | None, typer.Option(help="Write the set, with this run's replies, here.")] = None,
    save_baseline: Annotated[Path | None, typer.Option(help="Write this run's figures here.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Run a question set, and exit with 1 if accuracy, tokens or time are worse than the baseline allows."""
    from tempfile import TemporaryDirectory

    from pydantic import TypeAdapter

    from ..agent.questions import evaluation, question_set
    from ..agent.questions.asking import model_on_demand
    from ..flows.demo_nights import store_demo_nights
    from ..storage import Store

    if live and model_on_demand() is None:
        raise InputError("--live needs a model: set DRIFTLINE_MODEL.")
    if not (questions or baseline):
        baseline = Path(evaluation.__file__).with_name("baseline.json")
    saved = _read(baseline, evaluation.Baseline.model_validate_json) if baseline else None
    case_list = TypeAdapter(list[evaluation.Case])
    with ExitStack() as opened:
        if questions:
            cases, store = _read(questions, case_list.validate_json), opened.enter_context(Store())
        else:
            say("The questions are model-written, and replayed replies are scripted.", "dim", stderr=True)
            folder = Path(opened.enter_context(TemporaryDirectory()))
            store = opened.enter_context(Store(f"sqlite:///{folder / 'nights.db'}"))
            store_demo_nights(store, folder, question_set.LAST_NIGHT)
            cases = question_set.demo_cases(store)
        figures, outcomes = evaluation.evaluate(cases, store, model_on_demand() if live else None)
    for case, outcome in zip(cases, outcomes, strict=True):
        case.replies = outcome.pop("replies")
    if record:
        record.write_bytes(case_list.dump_json(cases, indent=1))
    if save_baseline:
        new = (saved or evaluation.Baseline(**dict(figures))).model_copy(update=dict(figures))
        save_baseline.write_text(new.model_dump_json(indent=1) + "\n")
    _print_evaluation(dict(figures), outcomes, saved.regressions(figures) if saved else [], as_json)


def _read(file: Path, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(file.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot use {file}: {' '.join(str(error).split())[:300]}") from None


def _print_evaluation(
    figures: dict[str, float], outcomes: list[dict[str, Any]], worse: list[str], as_json: bool
) -> None:
    if as_json:
        print_json(figures | {"regressions": worse, "questions": outcomes})
    else:
        if missed := [each for each in outcomes if each["outcome"] != "right"]:
            print_table(missed)
        summary = "{accuracy:.1%} right, {wrong:.0f} wrong, {tokens:,.0f} tokens, {seconds:.1f} s".format(
            **figures
        )
        say(f"{len(outcomes)} questions: {summary}.")
    if worse:
        say(f"Worse than the baseline: {'; '.join(worse)}.", "red", stderr=True)
        raise typer.Exit(1)

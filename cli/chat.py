"""`driftline chat` and `driftline trace`."""

import json
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..compute.errors import InputError, suggest
from .ask import print_answer
from .cells import attach_rows, run_python, save_images
from .terminal import JsonFlag, print_json, print_table, say

if TYPE_CHECKING:
    from ..agent import ApprovalRequest, RiskAgent, Session, ToolCall, ToolResult

_TITLE = "chat"
_NO_MODEL = "No model is set (DRIFTLINE_MODEL), so only commands work: /help lists them."


@dataclass
class Chat:
    agent: "RiskAgent"
    session: "Session"


def chat(
    report: Annotated[list[str] | None, typer.Option(help="A report to load. Default: the latest.")] = None,
    resume: Annotated[str | None, typer.Option(help="Go on with a session: its id, or latest.")] = None,
    fork: Annotated[int | None, typer.Option(help="With --resume: branch off after this step.")] = None,
    role: Annotated[str, typer.Option(help="viewer, analyst or admin.")] = "analyst",
    time_budget: Annotated[float, typer.Option(help="Seconds for one answer.")] = 120,
) -> None:
    """Talk to the agent about stored reports."""
    from ..agent import OpenAIProvider, RiskAgent, Session
    from ..storage import Store
    from ..storage.conversations import Conversation

    if fork is not None and resume is None:
        raise InputError("--fork needs --resume, to say which session.")
    if role not in ("viewer", "analyst", "admin"):
        raise InputError("--role is viewer, analyst or admin.")
    if not 0 < time_budget < float("inf"):
        raise InputError("--time-budget must be a positive number of seconds.")
    provider = OpenAIProvider.from_environment(timeout=time_budget)
    agent = RiskAgent(
        provider, time_budget_s=time_budget, role=role, approver=ask_approval, observer=show_event
    )
    with Store() as store:
        wanted = [store.resolve(ref) for ref in report or ()]
        if resume is None:
            session = Session(store, title=_TITLE)
            wanted = wanted or [entry.report_id for entry in store.reports(limit=1)]
        else:
            origin = Conversation.find(store, resume, titled=_TITLE).id
            session = Session.resume(origin, store) if fork is None else Session.fork(origin, fork, store)
        with session:
            say(f"Session {session.id}. /help lists the commands.", "dim", stderr=True)
            if provider is None:
                say(_NO_MODEL, "yellow", stderr=True)
            for report_id in wanted:
                _load(Chat(agent, session), report_id)
            _converse(Chat(agent, session))
            say(f"To go on later: driftline chat --resume {session.id}", "dim", stderr=True)


def _converse(chat: Chat) -> None:
    from ..agent import ProtocolError, ProviderError
    from ..storage import scrub

    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401  (gives `input` line editing and history)
    while True:
        try:
            line = input("> " if sys.stdin.isatty() else "").strip()
            if line.startswith("/"):
                name, _, rest = line[1:].partition(" ")
                if name not in SLASH_COMMANDS:
                    raise InputError(f"There is no command /{name}.{suggest(name, SLASH_COMMANDS)}")
                SLASH_COMMANDS[name](chat, rest.strip())
            elif line:
                _answer(chat, line)
        except EOFError:
            return
        except KeyboardInterrupt:
            say("\nInterrupted. /quit or Ctrl-D leaves.", "yellow", stderr=True)
        except (InputError, ProtocolError, ProviderError) as error:
            say(scrub(str(error)), "red", stderr=True)


def _answer(chat: Chat, question: str) -> None:
    if chat.agent.provider is None:
        raise InputError(_NO_MODEL)
    result = chat.agent.run(question, session=chat.session)
    say(result.text, "" if result.status == "completed" else "yellow")
    if result.status == "incomplete":
        say("The model's reply was cut off.", "yellow", stderr=True)
    if result.unverified:
        say("No tool returned the figures marked [unverified].", "yellow", stderr=True)


def show_event(event: "ToolCall | ToolResult") -> None:
    from ..agent import ToolCall

    if isinstance(event, ToolCall):
        say(f"→ {event.name} {_brief(event.arguments)}", "dim", stderr=True)
    elif not event.success:
        say(f"  {event.error_code}: {event.error_message}", "yellow", stderr=True)
    else:
        save_images(event.images)


def ask_approval(request: "ApprovalRequest") -> bool:
    """Show the whole request and ask. Piped input is not a person, so it approves nothing."""
    say(f"{request.name} needs your approval. {request.reason}", "bold", stderr=True)
    for name, value in request.arguments.items():
        say(f"{name}: {value}".replace("\n", "\n    "), stderr=True)
    if not sys.stdin.isatty():
        say("Not approved: the input is not a terminal.", "yellow", stderr=True)
        return False
    say("Allow it? [y/N]", "bold", stderr=True)
    return input().strip().lower() in ("y", "yes")


def _load(chat: Chat, ref: str) -> None:
    """REPORT  load a stored report, with its snapshots"""
    report = chat.session.reports[chat.session.load_report(ref or "latest")]
    say(f"Loaded {report.id}: {report.monitor}, {report.as_of}, {report.status}.", stderr=True)


def _reports(chat: Chat, _: str) -> None:
    """list the reports of this session"""
    shown = ("id", "kind", "monitor", "as_of", "status")
    print_table([{name: getattr(report, name) for name in shown} for report in chat.session.reports.values()])


def _tools(chat: Chat, _: str) -> None:
    """list the tools that your role sees"""
    print_table([{"tool": tool.name, "does": tool.description} for tool in chat.agent.tools])


def _call(chat: Chat, line: str) -> None:
    """TOOL [JSON]  call a tool yourself"""
    name, _, text = line.partition(" ")
    try:
        arguments = json.loads(text or "{}")
    except ValueError:
        raise InputError('Give the arguments as JSON, such as {"report_id": "report_1"}.') from None
    result = chat.agent.execute_tool(name, arguments, session=chat.session)
    if result.success:
        say(json.dumps(result.data, indent=1, ensure_ascii=False))


def _ask(chat: Chat, question: str) -> None:
    """QUESTION  answer from all stored reports, as `driftline ask` does"""
    result = chat.agent.execute_tool("ask", {"question": question}, session=chat.session)
    if result.success:
        print_answer(result.data)


def _clear(chat: Chat, _: str) -> None:
    """forget the messages, and keep the reports"""
    chat.session.clear_history()


def _help(chat: Chat, _: str) -> None:
    """show this list"""
    for name, command in SLASH_COMMANDS.items():
        say(f"/{name:<8} {command.__doc__}")


def _quit(chat: Chat, _: str) -> None:
    """leave"""
    raise EOFError


# A command takes the chat and the rest of the line. Its docstring is its help.
SLASH_COMMANDS: dict[str, Callable[[Chat, str], None]] = {
    "ask": _ask,
    "load": _load,
    "reports": _reports,
    "tools": _tools,
    "call": _call,
    "py": run_python,
    "attach": attach_rows,
    "clear": _clear,
    "help": _help,
    "quit": _quit,
}


def trace(
    session: Annotated[str, typer.Argument(help="A session's id, a unique prefix, or latest.")] = "latest",
    step: Annotated[int | None, typer.Option(help="Show what one step was sent and what came back.")] = None,
    audit: Annotated[bool, typer.Option("--audit", help="Show the tool calls and decisions.")] = False,
    list_all: Annotated[bool, typer.Option("--list", help="List the recorded sessions.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show the steps of a chat or a nightly turn, with their time and tokens."""
    from ..storage import Store
    from ..storage.conversations import Conversation, list_conversations

    with Store() as store:
        if list_all:
            rows = list_conversations(store)
        else:
            record = Conversation.find(store, session)
            rows = record.audit() if audit else record.spans(step)
            say(f"Session {record.id}: {record.title}", "bold", stderr=True)
    if step is not None and not rows:
        raise InputError(f"The session has no step {step}.")
    if as_json:
        print_json(rows)
    elif list_all or audit:
        print_table(rows)
    elif step is not None:
        say(json.dumps(rows[0], indent=1, ensure_ascii=False, default=str))
    else:
        _print_tree(rows)


def _print_tree(spans: list[dict[str, Any]], parent: int | None = None, depth: int = 0) -> None:
    for span in spans:
        if span["parent"] == parent:
            seconds = "" if span["seconds"] is None else f"  {span['seconds']:.2f} s"
            tokens = (
                f"  {span['input_tokens']:,} in, {span['output_tokens']:,} out"
                if span["input_tokens"]
                else ""
            )
            sent = "" if span["kind"] == "model" or span["sent"] is None else f"  {_brief(span['sent'])}"
            line = f"{span['step']:>3} {'  ' * depth}{span['kind']} {span['name']}  {span['status']}"
            say(line + seconds + tokens + sent, "" if span["status"] in ("ok", "completed") else "yellow")
            _print_tree(spans, span["step"], depth + 1)


def _brief(value: Any, width: int = 100) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= width else f"{text[: width - 1]}…"

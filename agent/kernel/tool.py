"""The `eval` tool, and the ways in for a person."""

import math
import sys
from copy import copy
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from ...compute.errors import Cancelled, InputError
from ..clock import Clock
from ..dispatcher import Context
from ..registry import Arguments, Output, ToolSpec
from .cell import Cell
from .kernel import Kernel, Request

if TYPE_CHECKING:
    from ..loop import RiskAgent
    from ..session import Session

ATTACH_NOTICE = (
    "Cells can read every row and column of what you attach, sensitive ones too. "
    "Cell output goes to the model, and into the trace of a recorded session."
)


class Code(Arguments):
    code: str = Field(max_length=100_000)
    reset: bool = Field(False, description="Start with no variables")
    description: str = Field("", max_length=500, description="What the cell is for")


def _kernel(session: "Session") -> Kernel:
    return session.resource("kernel", Kernel)


def _needs_approval(_: Code, context: Context) -> str | None:
    why = _kernel(context.session).why_on_host
    return why and f"This code will run on the host, with your files and network, because {why}."


def _evaluate(arguments: Code, context: Context) -> Output:
    kernel = _kernel(context.session)
    clock = Clock(kernel.settings.timeout_s or context.agent.tool_timeout_s, context.clock)

    def call(name: str, given: Any) -> dict[str, Any]:
        try:
            return context.call(name, given).as_json()
        except Cancelled:
            return {"success": False, "error_code": "TIMEOUT", "error_message": "The turn has ended."}

    reports, max_chars = context.session.reports, context.max_chars
    cell = kernel.run(
        Request(arguments.code, clock, max_chars, call, reports, arguments.reset, context.cancel)
    )
    _show_inline(cell.images)
    return Output(cell.as_json(max_chars), tuple(cell.images))


def _show_inline(images: list[bytes]) -> None:
    notebook = sys.modules.get("IPython")
    if notebook and notebook.get_ipython():
        for image in images:
            notebook.display.display_png(image, raw=True)


EVAL = ToolSpec(
    "eval",
    "Run Python when no other tool can answer, or for a matplotlib chart. Variables persist; the last "
    "expression is returned. reports[id].tables[name] is a Polars frame, files[name] the path of an "
    "attached file, and tool(name, args) calls a tool.",
    Code,
    _evaluate,
    timeout_s=math.inf,  # the kernel keeps the cell's time, since it must outlast the timeout to report it
    approval=_needs_approval,
)


def run_own_cell(agent: "RiskAgent", session: "Session", code: str, *, reset: bool = False) -> Cell:
    """A cell that a person wrote. It needs no approval; the role, limits and audit are the agent's."""
    if EVAL.name not in agent.toolset:
        raise InputError(f"The role {agent.role} cannot run code.")
    own = copy(agent)
    own.toolset = agent.toolset | {EVAL.name: replace(EVAL, approval=None)}
    result = own.execute_tool(EVAL.name, {"code": code, "reset": reset}, session=session)
    if result.error_code == "TIMEOUT":
        return Cell(status="timeout", notes=["The cell was stopped at the limit time_budget_s."])
    if not result.success:
        raise InputError(f"The cell did not run. {result.error_message}")
    return Cell.model_validate(result.data | {"images": []}).model_copy(
        update={"images": list(result.images)}
    )


def attach(session: "Session", source: str | PathLike[str]) -> str:
    """Give the kernel a file, or the snapshot behind a dataset, and return its name in `files`."""
    with session.in_use():
        shelf, dataset = _kernel(session).shelf, session.datasets.get(fspath(source))
        if dataset and dataset.snapshot_id:
            name = shelf.add_snapshot(fspath(source), dataset.snapshot_id)
        else:
            name = shelf.add_file(Path(source).expanduser())
        session.attached.append(name)
        return name

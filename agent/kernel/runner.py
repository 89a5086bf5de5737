"""The kernel's side: a script that needs only the standard library, and runs cells until its input ends.

Each line on stdio is a JSON value. The parent sends `{"code", "cap"}`. The runner may then ask questions,
`{"ask", "arguments"}`, each of which gets one answer, and ends with `{"done": outcome}`.
Whatever a cell prints goes to stderr, which the parent reads and cuts.
"""

import ast
import base64
import importlib
import io
import json
import linecache
import math
import os
import re
import resource
import shlex
import signal
import site
import subprocess
import sys
import textwrap
import threading
import timeit
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from functools import cache, partial
from pathlib import Path
from types import FrameType, ModuleType, SimpleNamespace
from typing import Any

MAX_FIGURES, MAX_PIXELS = 4, 1600
MAX_TABLES, MAX_ROWS, MAX_COLUMNS, MAX_VALUE_CHARS = 10, 50, 40, 300
MAX_FRAMES = 5


class UsageError(Exception):
    """A `%` or `!` command failed."""


class ToolError(Exception):
    """A call of `tool` failed."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


def as_json(value: Any) -> Any:
    """A Series, array, NumPy number or date among a tool's arguments."""
    convert = getattr(value, "tolist", None) or getattr(value, "to_list", None)
    return convert() if convert else str(value)


class Channel:
    """The parent's pipes, moved to where no print, read or child process reaches them."""

    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        self._lock = threading.Lock()
        self._asking = self._interrupted = self.in_cell = False
        nothing = os.open(os.devnull, os.O_RDWR)
        os.dup2(nothing, 0)
        os.dup2(2, 1)
        os.register_at_fork(
            after_in_child=lambda: [os.dup2(nothing, f.fileno()) for f in (self._in, self._out)]
        )
        signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, signal_number: int, frame: FrameType | None) -> None:
        self._interrupted = self._asking  # held back, so that no line is left half written or unread
        if self.in_cell and not self._asking:
            raise KeyboardInterrupt

    def exchange(self, message: Any, *, in_cell: bool = False) -> Any:
        line = json.dumps(message, ensure_ascii=False, allow_nan=False, default=as_json).encode(
            errors="replace"
        )
        with self._lock:
            if in_cell and not self.in_cell:
                raise RuntimeError("The session answers only while a cell runs.")
            self._out.write(line + b"\n")
            self._out.flush()
            return json.loads(self._in.readline() or os._exit(0))

    def ask(self, question: str, *arguments: Any) -> Any:
        message = {"ask": question, "arguments": arguments}
        if threading.current_thread() is not threading.main_thread():
            return self.exchange(message, in_cell=True)
        self._asking = True
        try:
            return self.exchange(message, in_cell=True)
        finally:
            self._asking = False
            if self._interrupted:
                self._interrupt(signal.SIGINT, None)


class Listing(Mapping[str, Any]):
    """A read-only mapping whose values are fetched when they are wanted."""

    def __init__(self, names: Callable[[], list[str]], fetch: Callable[[str], Any]) -> None:
        self._names, self._fetch = names, fetch

    def __getitem__(self, name: str) -> Any:
        if name not in self._names():
            raise KeyError(f"{name!r} is not one of {self!r}")
        return self._fetch(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        return repr(self._names())


def session_names(channel: Channel, shelf: Path) -> dict[str, Any]:
    """What a cell can use of its session."""

    @cache
    def table(report_id: str, name: str) -> Any:
        return importlib.import_module("polars").read_ipc(shelf / channel.ask("table", report_id, name))

    @cache
    def report(report_id: str) -> SimpleNamespace:
        known = channel.ask("report", report_id)
        tables = Listing(lambda: known["tables"], lambda name: table(report_id, name).clone())
        as_of = known["as_of"] and date.fromisoformat(known["as_of"])
        return SimpleNamespace(**known | {"tables": tables, "as_of": as_of})

    def tool(name: str, args: Any = None) -> Any:
        """The data that a tool of the session returns. A failure raises `ToolError`."""
        result = channel.ask("tool", str(name), {} if args is None else args)
        if not result["success"]:
            raise ToolError(result["error_code"], result["error_message"])
        return result["data"]

    return {
        "reports": Listing(lambda: channel.ask("reports"), report),
        "files": Listing(lambda: channel.ask("files"), lambda name: shelf / "files" / name),
        "tool": tool,
        "ToolError": ToolError,
    }


def is_a(value: Any, module: str, *classes: str) -> bool:
    return isinstance(value, tuple(getattr(sys.modules.get(module), name, ()) for name in classes))


def as_table(value: Any) -> dict[str, Any] | None:
    """The top left corner of a Polars or pandas frame."""
    if is_a(value, "polars", "DataFrame", "Series"):
        frame = value.to_frame() if value.shape[1:] == () else value
        corner = frame[:MAX_ROWS, :MAX_COLUMNS]
        names, rows = corner.columns, corner.rows()
    elif is_a(value, "pandas", "DataFrame", "Series"):
        frame = value.to_frame() if value.ndim == 1 else value
        corner = frame.iloc[:MAX_ROWS, :MAX_COLUMNS]
        if not is_a(frame.index, "pandas", "RangeIndex") or frame.index.name:
            corner = corner.reset_index(allow_duplicates=True)
        names, rows = (
            list(corner.columns),
            corner.astype(object).where(corner.notna(), None).to_numpy().tolist(),
        )
    else:
        return None
    names = [str(as_scalar(name)) for name in names]
    names = [f"{name} ({at})" if name in names[:at] else name for at, name in enumerate(names)]
    return {
        "shape": frame.shape,
        "rows": [dict(zip(names, map(as_scalar, row), strict=True)) for row in rows],
    }


def as_scalar(value: Any) -> Any:
    if value is None or isinstance(value, int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    text = str(value)
    return text if len(text) <= MAX_VALUE_CHARS else text[:MAX_VALUE_CHARS] + "…"


def short_traceback(error: BaseException) -> str:
    """The last few frames that belong to cells, and the exception."""
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename[:5] == "<cell"]
    places = [f"{frame.filename} line {frame.lineno}: {frame.line}\n" for frame in frames[-MAX_FRAMES:]]
    told = "".join(traceback.format_exception_only(error))
    return ("".join(places) + told).rstrip()


def printer() -> io.TextIOWrapper:
    """An unbuffered stream, made anew since a cell may have closed or replaced the last."""
    return io.TextIOWrapper(io.FileIO(2, "w", closefd=False), errors="backslashreplace", write_through=True)


class Runner:
    def __init__(self, channel: Channel, shelf: str, packages: str, sandboxed: bool) -> None:
        self.channel, self.packages, self.sandboxed = channel, Path(packages), sandboxed
        self.outcome: dict[str, Any] = {}
        self.cells = 0
        # A module of its own, so that pickle and dataclasses find what cells define.
        sys.modules["runner"], sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        self.names = vars(sys.modules["__main__"])
        self.names |= session_names(channel, Path(shelf)) | {"display": self.display, "__habit__": self.habit}
        sys.path[:0] = ["", *map(str, sorted(self.packages.iterdir(), reverse=True))]
        # Agg, except that `plt.show()` hands the figures over. Matplotlib loads only if a cell imports it.
        backend = sys.modules["cell_backend"] = ModuleType("cell_backend")
        vars(backend).update(show=lambda *_, **__: self.capture_figures(), __getattr__=agg_canvas)
        os.environ["MPLBACKEND"] = "module://cell_backend"

    def run(self, code: str, cap: int) -> dict[str, Any]:
        self.outcome = {"tables": [], "images": [], "notes": []}
        self.cells += 1
        process = os.getpid()
        for step in (partial(self.execute, code), self.capture_figures):
            try:
                try:
                    self.channel.in_cell = True
                    step()
                finally:
                    self.channel.in_cell = False
            except BaseException as error:
                self.outcome.setdefault("error", short_traceback(error))
            if os.getpid() != process:  # a fork has reached the end of the cell
                os._exit(0)
        sys.stdout, sys.stderr = printer(), printer()
        # One character more than the cap tells the parent that there was more.
        return {key: part[: cap + 1] if isinstance(part, str) else part for key, part in self.outcome.items()}

    def execute(self, code: str) -> None:
        if re.match(r"\s*^[ \t]+\S", code, re.MULTILINE):  # pasted from inside a function
            code = textwrap.dedent(code)
        first, _, body = code.lstrip().partition("\n")
        if first.startswith("%%"):
            return self.habit(first, body)
        name = f"<cell {self.cells}>"
        linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
        tree = parse(code, name)
        last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
        exec(compile(tree, name, "exec"), self.names)
        if isinstance(last, ast.Expr):
            value = eval(compile(ast.Expression(last.value), name, "eval"), self.names)
            after = code.encode().splitlines()[(last.end_lineno or 1) - 1][last.end_col_offset :]
            if value is not None and not after.lstrip().startswith(b";"):
                self.names["_"] = value
                if not self.show_rich(value):
                    self.outcome["result"] = repr(value)
        return None

    def display(self, *values: Any) -> None:
        for value in values:
            if not self.show_rich(value):
                print(repr(value))

    def show_rich(self, value: Any) -> bool:
        if is_a(value, "matplotlib.figure", "Figure"):
            self.capture(value)
        elif table := as_table(value):
            if self.has_room("tables", MAX_TABLES):
                self.outcome["tables"].append(table)
        else:
            return False
        return True

    def has_room(self, kind: str, most: int) -> bool:
        full, note = len(self.outcome[kind]) >= most, f"Only the first {most} {kind} of a cell are kept."
        if full and note not in self.outcome["notes"]:
            self.outcome["notes"].append(note)
        return not full

    def capture(self, figure: Any) -> None:
        if self.has_room("images", MAX_FIGURES):
            png = io.BytesIO()
            dpi = min(figure.dpi, MAX_PIXELS / max(figure.get_size_inches()))
            figure.savefig(png, format="png", dpi=dpi)
            if (image := base64.b64encode(png.getvalue()).decode()) not in self.outcome["images"]:
                self.outcome["images"].append(image)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(figure)

    def capture_figures(self) -> None:
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            try:
                for number in pyplot.get_fignums():
                    self.capture(pyplot.figure(number))
            finally:
                pyplot.close("all")

    def habit(self, line: str, body: str = "") -> None:
        name, _, rest = ("!", "", line[1:]) if line[0] == "!" else line.strip().partition(" ")
        if name == "!":
            shell("bash", "-c", self.expand(rest))
        elif name == "%%bash":
            shell("bash", "-c", body, "bash", *shlex.split(self.expand(rest)))
        elif name == "%cd":
            os.chdir(os.path.expanduser(" ".join(shlex.split(self.expand(rest))) or "~"))
            print(os.getcwd())
        elif name == "%pip":
            self.pip(shlex.split(self.expand(rest)))
        elif name in ("%%timeit", "%timeit"):
            time_it(rest, body, self.names)
        elif name != "%matplotlib":  # figures are always captured
            raise UsageError(f"There is no {name}. There are %pip, %cd, %timeit, !command, %%bash, %%timeit.")

    def expand(self, line: str) -> str:
        """Put in the value, quoted as one word, of each `{expression}` that starts with a cell's variable."""

        def value(found: re.Match[str]) -> str:
            return shlex.quote(str(eval(found[1], self.names))) if found[2] in self.names else found[0]

        return re.sub(r"(?<!\$)\{((\w+)(?:[.\[][^{}]*)?)\}", value, line)

    def pip(self, words: list[str]) -> None:
        if words[:1] != ["install"]:
            raise UsageError("%pip only installs: %pip install NAME")
        # A new folder each time, ahead of the others, so that no file of an older version is left in it.
        target = self.packages / f"{len(os.listdir(self.packages)):04}"
        options = ["--quiet", "--no-input", "--disable-pip-version-check", "--root-user-action=ignore"]
        options += ["--no-index", "--retries=0"] if self.sandboxed else []
        try:
            shell(sys.executable, "-Im", "pip", *words, *options, "--target", str(target))
        except UsageError:
            offline = " The sandbox has no network: only an attached wheel can be installed."
            raise UsageError(f"pip failed.{offline if self.sandboxed else ''}") from None
        sys.path.insert(1, str(target))
        importlib.invalidate_caches()
        for package in {path.name.partition(".")[0] for path in target.glob("*")}:
            loaded = [name for name in list(sys.modules) if name.partition(".")[0] == package]
            if any(str(vars(sys.modules[name]).get("__file__")).endswith(".so") for name in loaded):
                print(f"{package} is compiled and already loaded: the new version needs a reset.")
            else:
                for name in loaded:
                    del sys.modules[name]
        print("Installed", *sorted(path.stem for path in target.glob("*.dist-info")))


def agg_canvas(name: str) -> Any:
    if name != "FigureCanvas":
        raise AttributeError(name)
    canvas = importlib.import_module("matplotlib.backends.backend_agg").FigureCanvasAgg
    return vars(sys.modules["cell_backend"]).setdefault(name, canvas)


def parse(code: str, name: str) -> ast.Module:
    """Only a line that Python rejects is a command, so `%` and `!` inside strings and brackets stay."""
    lines = re.split(r"\r\n?|\n", code)
    while True:
        try:
            return ast.parse("\n".join(lines), name)
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            if not (command := re.fullmatch(r"(\s*)([!%].*)", lines[at])):
                raise
            lines[at] = f"{command[1]}__habit__({command[2]!r})"


def shell(*command: str) -> None:
    if status := subprocess.run(command, env=os.environ | {"MPLBACKEND": "agg"}).returncode:
        raise UsageError(f"The command ended with status {status}.")


def time_it(line: str, body: str, names: dict[str, Any]) -> None:
    """`-n` loops, `-r` runs. With a body, the rest of the line is its set-up."""
    counts = {}
    while option := re.match(r"\s*-([nr])\s*([1-9]\d*)", line):
        counts[option[1]], line = int(option[2]), line[option.end() :]
    timer = timeit.Timer(body or line.strip(), line.strip() if body else "", globals=names)
    loops, runs = counts.get("n") or timer.autorange()[0], counts.get("r", 3)
    print(f"{min(timer.repeat(runs, loops)) / loops * 1000:.3g} ms per loop (best of {runs} runs of {loops})")


def main(memory: int, sites: list[str], **places: Any) -> None:
    channel = Channel()
    # Not RLIMIT_AS: Polars and BLAS reserve far more addresses than they use.
    limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: memory, resource.RLIMIT_CORE: 0}
    for limit, size in limits.items():
        with suppress(ValueError):  # a lower limit is in force already
            resource.setrlimit(limit, (size, size))
    for folder in sites:
        if folder not in sys.path:
            site.addsitedir(folder)
    runner = Runner(channel, **places)
    request = channel.exchange({"done": {}})
    while True:
        request = channel.exchange({"done": runner.run(**request)})


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))

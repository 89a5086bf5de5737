"""What a cell gave."""

from math import ceil
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Base64Bytes, BaseModel, ConfigDict, Field

from ..messages import to_json

CUT = "\n[cut: the rest is over the cap]"


def _png(image: bytes) -> bytes:
    if not image.startswith(b"\x89PNG\r\n\x1a\n"):
        raise ValueError("not a PNG")
    return image


class Table(BaseModel):
    """The first rows and columns of a frame whose full size is `shape`."""

    model_config = ConfigDict(defer_build=True)

    shape: tuple[int, int]
    rows: list[dict[str, bool | int | float | str | None]]

    @property
    def caption(self) -> str:
        height, width = self.shape
        cut = len(self.rows) < height or any(len(row) < width for row in self.rows)
        return f"{height:,} rows × {width:,} columns{', of which the first are shown' if cut else ''}"


class Cell(BaseModel):
    """`status` is `lost` if the kernel had to be replaced. `result` is the last expression's `repr`."""

    model_config = ConfigDict(defer_build=True)

    status: Literal["ok", "error", "timeout", "lost"] = "ok"
    output: str = ""
    result: str = ""
    tables: list[Table] = Field(default=[], max_length=10)
    error: str = ""
    notes: list[str] = Field(default=[], max_length=10)
    images: list[Annotated[Base64Bytes, AfterValidator(_png)]] = Field(default=[], max_length=4)

    def as_json(self, max_chars: int) -> dict[str, Any]:
        """The parts that are not empty, with the longest cut until all fit. Images are only counted."""
        data = self.model_dump(mode="json", exclude={"images"})
        data["images"] = len(self.images)
        data = {key: part for key, part in data.items() if part}
        while (excess := len(to_json(data)) - max_chars) > 0:
            parts = [(data, key) for key in ("output", "result", "error") if data.get(key, CUT) != CUT]
            parts += [(table, "rows") for table in data.get("tables", ()) if table["rows"]]
            if not parts:
                break
            holder, key = max(parts, key=lambda part: len(to_json(part[0][part[1]])))
            if key == "rows":  # as many as the excess needs, but half at most, so that tables shrink alike
                rows = holder[key]
                surplus = ceil(len(rows) * excess / len(to_json(rows)))
                del rows[max(len(rows) - surplus, len(rows) // 2) :]
            else:
                text = holder[key].removesuffix(CUT)
                holder[key] = text[: max(len(text) - excess, len(text) // 2)] + CUT
        return data

    def __repr__(self) -> str:
        import polars as pl

        with pl.Config(tbl_rows=-1, tbl_cols=-1, tbl_hide_dataframe_shape=True):
            tables = [
                f"{pl.DataFrame(t.rows, strict=False, infer_schema_length=None)}\n{t.caption}"
                for t in self.tables
            ]
        return "\n".join(
            filter(None, [self.output.rstrip("\n"), *tables, self.result, self.error, *self.notes])
        )

    __str__ = __repr__

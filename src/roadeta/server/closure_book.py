"""The closures in force: those of the `closures` file, under those that callers have put and deleted."""

from typing import Literal, NamedTuple

import polars as pl

from roadeta.tables.rows import as_closures

NO_CLOSURES = as_closures(pl.DataFrame(), "", 0)


class ClosureBook(NamedTuple):
    """Tables of the kind `closures`. A change makes a new book."""

    filed: pl.DataFrame = NO_CLOSURES
    posted: pl.DataFrame = NO_CLOSURES
    lifted: pl.DataFrame = NO_CLOSURES  # rows of the file that were deleted. They are back once the file changes them

    @property
    def rows(self) -> pl.DataFrame:
        standing = _among(self.filed, self.lifted, "anti").filter(~pl.col("id").is_in(self.posted["id"].implode()))
        return pl.concat([standing, self.posted])

    def adding(self, rows: pl.DataFrame) -> "ClosureBook":
        return self._replace(posted=pl.concat([self.posted, rows]))

    def without(self, name: str | None) -> "ClosureBook":
        """None stands for all of them."""
        goes = pl.lit(True) if name is None else pl.col("id") == name
        lifted = pl.concat([self.lifted, self.filed.filter(goes)]).unique(maintain_order=True)
        return ClosureBook(self.filed, self.posted.filter(~goes), lifted)

    def refiled(self, filed: pl.DataFrame) -> "ClosureBook":
        return ClosureBook(filed, self.posted, _among(self.lifted, filed, "semi"))


def _among(rows: pl.DataFrame, others: pl.DataFrame, how: Literal["anti", "semi"]) -> pl.DataFrame:
    return rows.join(others, on=rows.columns, how=how, nulls_equal=True, maintain_order="left")

"""A table of text, written for Markdown, LaTeX and spreadsheets. A cell stays text in each."""

import re
from dataclasses import dataclass

import pandas as pd

from rgbd_face.files.tables import as_csv

_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
        **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}"},
        **{"±": r"$\pm$", "†": r"$\dagger$", "\n": " "},
    }
)


def _markdown(text: str) -> str:
    # An underscore inside a word is not emphasis, and is in most names here.
    return re.sub(r"([\\`*\[\]<>|&~$]|\b_|_\b)", r"\\\1", " ".join(text.split()))


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    cells: pd.DataFrame
    notes: list[str]

    @property
    def rows(self) -> list[list[str]]:
        """The header, then the body."""
        return [list(self.cells.columns), *self.cells.to_numpy().tolist()]

    def markdown(self) -> str:
        header, *body = (f"| {' | '.join(map(_markdown, row))} |" for row in self.rows)
        grid = "\n".join([header, "|---" * self.cells.shape[1] + "|", *body])
        return f"## {_markdown(self.title)}\n\n{grid}\n\n{_markdown(' '.join(self.notes))}\n"

    def latex(self) -> str:
        """It needs the booktabs and graphicx packages."""
        header, *body = (" & ".join(c.translate(_LATEX) for c in row) + r" \\" for row in self.rows)
        caption = " ".join([f"{self.title}.", *self.notes]).translate(_LATEX)
        return "\n".join(
            [
                rf"\begin{{table*}}\centering\caption{{{caption}}}",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
                rf"\begin{{tabular}}{{l{'r' * (self.cells.shape[1] - 1)}}}",
                *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
                "\\end{tabular}}\n\\end{table*}\n",
            ]
        )

    def csv(self) -> str:
        cells = self.cells.assign(Table=self.title)
        return as_csv(cells, cells.columns)

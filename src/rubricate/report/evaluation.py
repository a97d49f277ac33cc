"""An evaluation in the terminal."""

from rich.text import Text

from rubricate.evaluate.result import Evaluation
from rubricate.report import ranking
from rubricate.report.evaluation_tables import Cell, Table, findings, problems, slices, tables
from rubricate.report.terminal import out, plain, table

_STYLES = {"bad": "red", "warn": "yellow", "good": "green", "": ""}
_SLICES_SHOWN, _MODELS_SLICED = 12, 3


def print_evaluation(evaluation: Evaluation) -> None:
    for result in filter(None, [*evaluation.benchmarks, evaluation.average]):
        out.rule(Text(result.name))
        for made in tables(result):
            _print_table(made)
        by_tag = slices(result.models[-_MODELS_SLICED:])
        if by_tag.rows:
            more = [[Cell("… the rest are in --json")]] * (len(by_tag.rows) > _SLICES_SHOWN)
            _print_table(by_tag._replace(rows=[*by_tag.rows[:_SLICES_SHOWN], *more]))
        for title, text, tone, *_ in (*ranking.conclusion(result), *findings(result)):
            _say(f"{title}. {text}", f"bold {_STYLES[tone]}")
        for note in result.notes:
            _say(note, "yellow")
        for problem in problems(result):
            _say(problem, "red")


def _say(text: str, style: str) -> None:
    out.print(plain(text), style=style, soft_wrap=True)


def _print_table(made: Table) -> None:
    shown = table(*map(plain, made.headings), title=plain(made.title))
    # Many columns leave no room for the intervals.
    roomy = len(made.headings) <= out.width // 13
    for row in made.rows:
        shown.add_row(
            *(
                Text.assemble(
                    (plain(text), _STYLES[tone]), (f"\n{aside}" if aside and roomy else "", "dim")
                )
                for text, aside, tone, _ in row
            )
        )
    out.print(shown, "")

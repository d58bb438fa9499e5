"""SQL that can be checked by eye, for a scorecard or a compact model.

It is a named CASE for each column's effect, then the segments, then the sum.
"""

from dpplc.export import formulas
from dpplc.export.expressions import Expression, Term, call, normal_cdf, tail_variable
from dpplc.export.inputs import Inputs
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.scorecard.cases import case
from dpplc.export.sql.scorecard.effects import Effects
from dpplc.export.sql.scorecard.segments import Segments
from dpplc.export.sql.scorecard.sheet import Sheet, UnreadableError
from dpplc.predictor.predictor import Predictor

# Nobody reads more, and a CASE costs each row a test for each of its branches.
MAX_VALUES = 5_000
MAX_CLASSES = 16


def stages(model: Predictor, inputs: Inputs) -> list[str]:
    """Return the query's stages, or none if the model cannot be spelled out."""
    n_values = 0 if model.terms is None else model.terms.values.size
    if (
        not model.cards
        or model.group_ids
        or n_values > MAX_VALUES
        or len(model.classes) > MAX_CLASSES
    ):
        return []
    try:
        sheet = Sheet(model, inputs)
        totals = [] if model.terms is None else Effects(sheet, model.terms).totals
        odds = [_odds(sheet, totals[k : k + 1], k) for k in range(model.n_scored)]
    except UnreadableError:
        return []
    if (anchor := model.anchor) is not None:  # its odds are against all the others together
        odds[anchor] = f"({odds[anchor]} * ({' + '.join(odds[:anchor] + odds[anchor + 1 :])}))"
    return [*sheet.stages(), _results(["1", *odds] if len(odds) == 1 else odds)]


def _odds(sheet: Sheet, shared: list[str], k: int) -> str:
    """``shared`` names any sum of the class's effects."""
    model = sheet.model

    def define(stage: str, title: str, value: Expression) -> Expression:
        return Expression(sheet.define(stage, title, sql.expression(value), k))

    total = " + ".join([*shared, Segments(sheet, k).planes()])
    score = define("scores", "score", Expression(sql.double(total)))
    u = define("tails", "tail variable", tail_variable(score))
    probability = define("normal", "probability", normal_cdf(score, u))
    offset: Term = float(model.offsets[k])
    if shared and model.term_weight:
        offset = offset + formulas.weighted_sum(Expression(shared[0]), model.term_weight)
    link = formulas.own_odds if k == model.anchor else formulas.link(model)
    log_odds = define("log_odds", "log odds", link(probability, offset))
    return define("odds", "odds", call("exp", log_odds)).name


def _results(odds: list[str]) -> str:
    beats_the_rest = [
        (" AND ".join(f"{own} >= {later}" for later in odds[k + 1 :]), str(k))
        for k, own in enumerate(odds[:-1])
    ]
    shares = [f"{own} / ({' + '.join(odds)})" for own in odds]
    best = case(beats_the_rest, str(len(odds) - 1))
    # Each group is one row. Ungrouped, SQLite expects a single row, and scans them all for each.
    columns = (f"max({value})" for value in (best, *shares))
    query = sql.select(["dpplc_row", *columns], "FROM odds GROUP BY dpplc_row")
    return sql.stage("results", ["id", "best", *sql.numbered("p", len(odds))], query)

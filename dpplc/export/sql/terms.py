"""The stages of the SQL query that evaluate shared terms.

They read ``features(id, f0, ...)``, and end in ``extended(id, f0, ...)``. Between them,
``parts(id, term, v0, ...)`` has a term's value for each score, and no row where a key is not found.
"""

from collections.abc import Iterator

from dpplc.export import formulas
from dpplc.export.expressions import Expression, Term, literal, shortest
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.syntax import numbered
from dpplc.features.scaling import SCALED_LIMIT
from dpplc.predictor.predictor import Predictor
from dpplc.predictor.terms import Terms

_INTERCEPTS = -1  # as a term
_BEYOND = 2 * SCALED_LIMIT


def stages(model: Predictor) -> Iterator[str]:
    if (terms := model.terms) is None:
        return
    intercepts = map(literal, terms.intercepts.tolist())
    parts = [sql.select([f"id, {_INTERCEPTS}", *intercepts], "FROM features")]
    if len(terms.sources):
        yield from _keys(terms)
    for render, is_needed in (
        (_curves, terms.n_curves),
        (_lookups, len(terms.sources) - terms.n_curves),
    ):
        if is_needed:
            table, query = render(terms)
            yield table
            parts.append(query)
    values = numbered("v", model.n_scored)
    yield sql.stage("parts", ["id", "term", *values], *parts)
    yield from _extended(model, terms)


def _keys(terms: Terms) -> Iterator[str]:
    """Each row's key for each term."""
    keys = [
        sql.expression(formulas.pair_key(Expression(f"f{first}"), Expression(f"f{second}")))
        if second >= 0
        else f"f{first}"
        for first, second in terms.sources.tolist()
    ]
    yield sql.values("terms", ["term"], ([term] for term in range(len(keys))))
    query = sql.select(["id, term", sql.choice("term", keys)], "FROM features CROSS JOIN terms")
    yield sql.stage("wanted", ("id", "term", "x"), query)


def _curves(terms: Terms) -> tuple[str, str]:
    """A segment serves x from ``since`` to ``until``; those at a curve's ends serve all beyond."""
    rows = []
    for term in range(terms.n_curves):
        span = slice(*terms.starts[term : term + 2])
        keys, values = terms.keys[span].tolist(), terms.values[span].tolist()
        bounds = [-_BEYOND, *keys[1:-1], _BEYOND]
        rows += [
            [term, *bounds[i : i + 2], *keys[i : i + 2], *values[i], *values[i + 1]]
            for i in range(len(keys) - 1)
        ]
    starts, ends = (numbered(prefix, len(terms.intercepts)) for prefix in "ab")
    x, low, high = map(Expression, ("w.x", "s.low", "s.high"))
    heights = [
        sql.expression(formulas.interpolated(x, low, high, Expression(start), Expression(end)))
        for start, end in zip(starts, ends, strict=True)
    ]
    return (
        sql.values("segments", ["term", "since", "until", "low", "high", *starts, *ends], rows),
        sql.select(
            ["w.id, w.term", *heights],
            "FROM wanted w CROSS JOIN segments s\n"
            "  WHERE s.term = w.term AND s.since <= w.x AND w.x < s.until",
        ),
    )


def _lookups(terms: Terms) -> tuple[str, str]:
    keys, values = terms.keys.tolist(), shortest(terms.values).tolist()
    rows: Iterator[list[Term]] = (
        [term, sql.exact(keys[i]), *values[i]]
        for term in range(terms.n_curves, len(terms.sources))
        for i in range(*terms.starts[term : term + 2])
    )
    names = numbered("v", len(terms.intercepts))
    return (
        sql.values("entries", ["term", "x", *names], rows),
        sql.select(
            ["w.id, w.term", *map(sql.rounded, names)],
            "FROM wanted w CROSS JOIN entries e WHERE e.term = w.term AND e.x = w.x",
        ),
    )


def _extended(model: Predictor, terms: Terms) -> Iterator[str]:
    names = numbered("f", model.n_extended)
    features, added = names[: model.n_features], names[model.n_features :]
    sums = [f"sum(v{k})" for k in range(model.n_scored)]
    sums += [f"sum(CASE WHEN term = {t} THEN v{k} ELSE 0e0 END)" for t, k in terms.exposed.tolist()]
    yield sql.stage("added", ["id", *added], sql.select(["id", *sums], "FROM parts GROUP BY id"))
    columns = ["id", *features, *map(sql.rounded, added)]
    query = sql.select(columns, "FROM features JOIN added USING (id)")
    yield sql.stage("extended", ["id", *names], query)

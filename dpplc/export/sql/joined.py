"""The stages of a SQL query for any model, whose numbers are tables of constants.

The arithmetic is spelled once, however many groups there are. CROSS JOIN fixes the order of
SQLite's loops; it has no statistics on such tables. Nor has PostgreSQL, which expects fewer rows
after each join, and then picks nested loops. So the later stages carry what they need, and join
nothing.
"""

from collections.abc import Iterator

from dpplc.export import formulas
from dpplc.export.arrays import distinct_warps
from dpplc.export.expressions import Expression, call, literal, normal_cdf, shortest, tail_variable
from dpplc.export.inputs import Inputs
from dpplc.export.sql import cells, gates, terms
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.gates import dot, padded
from dpplc.export.sql.syntax import numbered
from dpplc.predictor.predictor import Predictor


def stages(model: Predictor, inputs: Inputs) -> Iterator[str]:
    yield _cells(inputs)
    yield from _codes(inputs)
    yield from _features(model, inputs)
    yield from terms.stages(model)
    yield from _design(model)
    yield from gates.stages(model, inputs)
    yield from _moments(model)
    yield from _averages(model)
    yield from _probabilities(model)


def _cells(inputs: Inputs) -> str:
    sources = {f"n{k}": source for k, source in enumerate(inputs.numbers) if source.kind != "drop"}
    sources |= {f"t{k}": source for k, source in enumerate(inputs.texts)}
    values = {key: cells.read(inputs, source) for key, source in sources.items()}
    if inputs.groups:
        values["group_id"] = cells.spelled(inputs.group_lookup, inputs.group_column or "group_id")
    query = sql.select(["i.dpplc_row", *values.values()], "FROM readable i")
    return sql.stage("cells", ["id", *values], query)


def _codes(inputs: Inputs) -> Iterator[str]:
    """One keyed join finds the codes of all categories: SQLite allows a query few tables."""
    if not (count := len(inputs.texts)):
        return
    known = enumerate(map(cells.spellings, inputs.lookups.values()))
    rows = [(place, text, code) for place, codes in known for text, code in codes.items()]
    yield sql.values("levels", ("place", "spelling", "code"), rows)
    yield sql.values("categories", ["place"], ([place] for place in range(count)))
    cell = sql.choice("place", numbered("t", count))
    # Appending '' sheds the cast's type affinity, which would stop SQLite from using an index.
    spelled = sql.select(["id, place", f"{cell} || ''"], "FROM cells CROSS JOIN categories")
    yield sql.stage("spelled", ("id", "place", "spelling"), spelled)
    found = sql.select(
        ["s.id", *(f"max(CASE WHEN s.place = {i} THEN l.code END)" for i in range(count))],
        "FROM spelled s LEFT JOIN levels l ON l.place = s.place AND l.spelling = s.spelling\n"
        "  GROUP BY s.id",
    )
    yield sql.stage("codes", ["id", *numbered("c", count)], found)


def _features(model: Predictor, inputs: Inputs) -> Iterator[str]:
    columns = []
    for k, feature in enumerate(model.encoding.features):
        kind, place = "t" if feature.kind == "code" else "n", inputs.places[feature.column]
        columns.append(cells.scaled(model, k, f"{kind}{place}", f"coalesce(c{place}, -1)"))
    names = numbered("f", len(columns))
    source = "FROM cells JOIN codes USING (id)" if inputs.texts else "FROM cells"
    yield sql.stage("scaled", ["id", *names], sql.select(["id", *columns], source))
    query = sql.select(["id", *map(sql.rounded, names)], "FROM scaled")
    yield sql.stage("features", ["id", *names], query)


def _design(model: Predictor) -> Iterator[str]:
    """For each row and member: its columns, and the row's sum of terms for the member's score.

    SQLite limits the arms of a UNION, and copies the earlier stages into each, so this has none.
    """
    distinct, places = distinct_warps(model)
    warps = [
        [sql.warped(w, k, f"f{source}") for k, source in enumerate(w.sources)] for w in distinct
    ]
    rows = [
        (index, k, 1 / len(model.members[k]), member.on_terms, places[index])
        for index, (k, member) in enumerate(model.each_member)
    ]
    yield sql.values("members", ("member", "score", "weight", "on_terms", "warp"), rows)
    source, sums = "features", ["0"]
    if model.terms is not None:
        source, sums = "extended", numbered("f", model.n_extended)[model.n_features :]
    kept, names = ["id", "member", "score", "weight", "on_terms"], numbered("x", model.n_columns)
    values = [
        sql.choice("warp", [columns[k] if k < len(columns) else "0e0" for columns in warps])
        for k in range(model.n_columns)
    ]
    total = sql.choice("score", sums[: model.n_scored])
    query = sql.select([*kept, total, *values], f"FROM {source} CROSS JOIN members")
    kept.append("total")
    yield sql.stage("warped", kept + names, query)
    query = sql.select([*kept, *map(sql.rounded, names)], "FROM warped")
    yield sql.stage("design", kept + names, query)


def _moments(model: Predictor) -> Iterator[str]:
    """A group's mean and its factors are each a row of weights; the mean is marked."""
    width = model.n_columns
    rows = (
        [index, group, int(place == 0), float(weights[-1]), *padded(weights[:-1], width)]
        for index, (_, member) in enumerate(model.each_member)
        for group, mean in enumerate(shortest(member.moments.means))
        for place, weights in enumerate((mean, *shortest(member.moments.factors[group])))
    )
    columns = ["member", "grp", "is_mean", "intercept", *numbered("w", width)]
    yield sql.values("weights", columns, rows)
    kept = ["id", "member", "score", "weight", "on_terms", "total"]
    projections = sql.select(
        [
            *(f"d.{name}" for name in kept),
            "s.grp, s.share, w.is_mean",
            f"{dot('w', width)} + w.intercept",
        ],
        "FROM shares s CROSS JOIN design d CROSS JOIN weights w\n"
        "  WHERE d.id = s.id AND d.member = s.member AND w.member = s.member AND w.grp = s.grp",
    )
    yield sql.stage("projections", [*kept, "grp", "share", "is_mean", "p"], projections)
    # Several leaves may share a group: their shares add up, and their projections repeat.
    moments = {
        "id": "id",
        "score": "max(score)",
        "total": "max(total)",
        "share": "sum(is_mean * share * weight)",
        "margin": "max(on_terms * total) + sum(is_mean * p) / sum(is_mean)",
        "variance": "sum((1 - is_mean) * p * p) / sum(is_mean)",
    }
    query = sql.select(moments.values(), "FROM projections GROUP BY id, member, grp")
    yield sql.stage("moments", moments, query)


def _averages(model: Predictor) -> Iterator[str]:
    kept = ["id", "score", "total", "share"]
    z = formulas.standardised(Expression("margin"), Expression("variance"))
    query = sql.select([*kept, *map(sql.expression, (z, tail_variable(z)))], "FROM moments")
    yield sql.stage("margins", [*kept, "z", "u"], query)
    vote = sql.expression(normal_cdf(Expression("z"), Expression("u")))
    columns = ["id, score, max(total)", f"sum(share * ({vote}))"]
    query = sql.select(columns, "FROM margins GROUP BY id, score")
    yield sql.stage("averages", ("id", "score", "total", "average"), query)


def _probabilities(model: Predictor) -> Iterator[str]:
    offset = Expression(sql.choice("score", list(map(literal, model.offsets))))
    if model.terms is not None:
        offset += formulas.weighted_sum(Expression("total"), model.term_weight)
    score = sql.expression(formulas.link(model)(Expression("average"), offset))
    first = len(model.classes) - model.n_scored
    scores = sql.select([f"id, score + {first}", score], "FROM averages")
    zeros = ["SELECT id, 0, 0e0 FROM averages"] * first
    if model.anchor is not None:
        own = sql.expression(formulas.own_odds(Expression("average"), offset))
        yield sql.stage(
            "apart",
            ("id", "class", "score", "own"),
            sql.select(["id, score", score, own], "FROM averages"),
        )
        odds = sql.expression(call("exp", Expression("score")))
        rivals = f"sum(CASE WHEN class <> {model.anchor} THEN {odds} END) OVER (PARTITION BY id)"
        score = f"CASE WHEN class = {model.anchor} THEN own + ln({rivals}) ELSE score END"
        scores = sql.select(["id, class", score], "FROM apart")
    yield sql.stage("scores", ("id", "class", "score"), scores, *zeros)
    # Odds are relative to the likeliest class.
    odds = sql.expression(call("exp", Expression("(score - max(score) OVER (PARTITION BY id))")))
    yield sql.stage("odds", ("id", "class", "odds"), f"SELECT id, class, {odds} FROM scores")
    classes = range(len(model.classes))
    shares = [f"sum(CASE WHEN class = {k} THEN odds END) / sum(odds)" for k in classes]
    best = "min(CASE WHEN odds = 1 THEN class END)"
    query = sql.select(["id", best, *shares], "FROM odds GROUP BY id")
    yield sql.stage("results", ["id", "best", *numbered("p", len(classes))], query)

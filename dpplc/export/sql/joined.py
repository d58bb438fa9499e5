"""The stages of a SQL query for any model, whose numbers are tables of constants.

The arithmetic is spelled once, however many groups there are. CROSS JOIN fixes the order of
SQLite's loops; it has no statistics on such tables. Nor has PostgreSQL, which expects fewer rows
after each join, and then picks nested loops. So the later stages carry what they need, and join
nothing.
"""

from collections.abc import Iterator

from dpplc.export import formulas
from dpplc.export.description import Description
from dpplc.export.expressions import Expression, call, literal, normal_cdf, shortest, tail_variable
from dpplc.export.sql import cells, gates, terms
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.gates import dot, padded
from dpplc.export.sql.syntax import numbered


def stages(model: Description) -> Iterator[str]:
    yield _cells(model)
    yield from _codes(model)
    yield from _features(model)
    yield from terms.stages(model)
    yield from _design(model)
    yield from gates.stages(model)
    yield from _moments(model)
    yield from _averages(model)
    yield from _probabilities(model)


def _cells(model: Description) -> str:
    sources = {f"n{k}": source for k, source in enumerate(model.numbers) if source.kind != "drop"}
    sources |= {f"t{k}": source for k, source in enumerate(model.texts)}
    values = {key: cells.read(model, source) for key, source in sources.items()}
    if model.groups:
        values["group_id"] = cells.spelled(model.group_lookup, model.group_column or "group_id")
    query = sql.select(["i.dpplc_row", *values.values()], "FROM readable i")
    return sql.stage("cells", ["id", *values], query)


def _codes(model: Description) -> Iterator[str]:
    """One keyed join finds the codes of all categories: SQLite allows a query few tables."""
    if not (levels := model.levels):
        return
    rows = []
    for place, k in enumerate(levels):
        known = cells.spellings(model.lookups[model.features[k].place])
        rows += [(place, text, code) for text, code in known.items()]
    yield sql.values("levels", ("place", "spelling", "code"), rows)
    yield sql.values("categories", ["place"], ([place] for place in range(len(levels))))
    cell = sql.choice("place", [f"t{model.features[k].place}" for k in levels])
    # Appending '' sheds the cast's type affinity, which would stop SQLite from using an index.
    spelled = sql.select(["id, place", f"{cell} || ''"], "FROM cells CROSS JOIN categories")
    yield sql.stage("spelled", ("id", "place", "spelling"), spelled)
    found = sql.select(
        ["s.id", *(f"max(CASE WHEN s.place = {i} THEN l.code END)" for i in range(len(levels)))],
        "FROM spelled s LEFT JOIN levels l ON l.place = s.place AND l.spelling = s.spelling\n"
        "  GROUP BY s.id",
    )
    yield sql.stage("codes", ["id", *(f"c{k}" for k in levels)], found)


def _features(model: Description) -> Iterator[str]:
    columns = [
        cells.scaled(model, f, f"{'t' if f.reads_text else 'n'}{f.place}", f"coalesce(c{k}, -1)")
        for k, f in enumerate(model.features)
    ]
    names = numbered("f", len(columns))
    source = "FROM cells JOIN codes USING (id)" if model.levels else "FROM cells"
    yield sql.stage("scaled", ["id", *names], sql.select(["id", *columns], source))
    query = sql.select(["id", *map(sql.rounded, names)], "FROM scaled")
    yield sql.stage("features", ["id", *names], query)


def _design(model: Description) -> Iterator[str]:
    """For each row and voter: its columns, and the row's sum of terms for the voter's score.

    SQLite limits the arms of a UNION, and copies the earlier stages into each, so this has none.
    """
    warps = [
        [sql.warped(warp, k, f"f{source}") for k, source in enumerate(warp.sources)]
        for warp in model.warps
    ]
    if any(voter.warp is None for voter in model.voters):
        warps.append(numbered("f", len(model.features)))
    rows = [
        (index, v.score, v.weight, v.on_terms, len(model.warps) if v.warp is None else v.warp)
        for index, v in enumerate(model.voters)
    ]
    yield sql.values("voters", ("voter", "score", "weight", "on_terms", "warp"), rows)
    source, sums = "features", ["0"]
    if model.terms is not None:
        source, sums = "extended", numbered("f", model.n_extended)[len(model.features) :]
    kept, names = ["id", "voter", "score", "weight", "on_terms"], numbered("x", model.n_columns)
    values = [
        sql.choice("warp", [columns[k] if k < len(columns) else "0e0" for columns in warps])
        for k in range(model.n_columns)
    ]
    total = sql.choice("score", sums[: model.n_scores])
    query = sql.select([*kept, total, *values], f"FROM {source} CROSS JOIN voters")
    kept.append("total")
    yield sql.stage("warped", kept + names, query)
    query = sql.select([*kept, *map(sql.rounded, names)], "FROM warped")
    yield sql.stage("design", kept + names, query)


def _moments(model: Description) -> Iterator[str]:
    """A group's mean and its factors are each a row of weights; the mean is marked."""
    width = model.n_columns
    rows = (
        [index, group, int(place == 0), float(weights[-1]), *padded(weights[:-1], width)]
        for index, voter in enumerate(model.voters)
        for group, mean in enumerate(shortest(voter.means))
        for place, weights in enumerate((mean, *shortest(voter.factors[group])))
    )
    columns = ["voter", "grp", "is_mean", "intercept", *numbered("w", width)]
    yield sql.values("weights", columns, rows)
    kept = ["id", "voter", "score", "weight", "on_terms", "total"]
    projections = sql.select(
        [
            *(f"d.{name}" for name in kept),
            "s.grp, s.share, w.is_mean",
            f"{dot('w', width)} + w.intercept",
        ],
        "FROM shares s CROSS JOIN design d CROSS JOIN weights w\n"
        "  WHERE d.id = s.id AND d.voter = s.voter AND w.voter = s.voter AND w.grp = s.grp",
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
    query = sql.select(moments.values(), "FROM projections GROUP BY id, voter, grp")
    yield sql.stage("moments", moments, query)


def _averages(model: Description) -> Iterator[str]:
    kept = ["id", "score", "total", "share"]
    z = formulas.standardised(Expression("margin"), Expression("variance"))
    query = sql.select([*kept, *map(sql.expression, (z, tail_variable(z)))], "FROM moments")
    yield sql.stage("margins", [*kept, "z", "u"], query)
    vote = sql.expression(normal_cdf(Expression("z"), Expression("u")))
    columns = ["id, score, max(total)", f"sum(share * ({vote}))"]
    query = sql.select(columns, "FROM margins GROUP BY id, score")
    yield sql.stage("averages", ("id", "score", "total", "average"), query)


def _probabilities(model: Description) -> Iterator[str]:
    offset = Expression(sql.choice("score", list(map(literal, model.offsets))))
    if model.terms is not None:
        offset += formulas.weighted_sum(Expression("total"), model.term_weight)
    score = sql.expression(model.score(Expression("average"), offset))
    first = len(model.classes) - model.n_scores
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

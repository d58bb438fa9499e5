"""One SELECT statement for SQLite and DuckDB.

The model's numbers are tables of constants, joined to the rows, so the arithmetic is spelled
once however many groups there are. CROSS JOIN fixes the order of SQLite's loops; it has no
statistics on such tables. Users' text appears only as literals and quoted names.
"""

from collections.abc import Iterator

from dpplc.errors import Error
from dpplc.export import formulas, sql_gates
from dpplc.export import sql_syntax as sql
from dpplc.export.description import Description, ScaledFeature, too_large
from dpplc.export.expressions import Expression, call, literal
from dpplc.export.sql_gates import dot, numbered, padded
from dpplc.features.table import quoted
from dpplc.partition.warp import Warp

MAX_NUMBERS = 1_000_000
# SQLite allows 2,000 columns in a result, and the stages add a few of their own.
MAX_COLUMNS = 1_900

_NO_WARP = -1
_HEADER = """\
-- A classifier exported by dpplc, for SQLite 3.35 or later and DuckDB.
-- Reads the table or view dpplc_input. Returns its rows, in order and numbered, each with the
-- prediction and a probability for each class.
"""


def render(model: Description) -> bytes:
    model.check_size(MAX_NUMBERS, "SQL")
    width = max(
        len(model.numbers + model.texts) + len(model.classes), len(model.features), model.n_columns
    )
    if width > MAX_COLUMNS:
        raise too_large("SQL", f"{width:,} columns", MAX_COLUMNS)
    stages = [
        "numbered AS MATERIALIZED (SELECT row_number() OVER () AS dpplc_row, * FROM dpplc_input)",
        _cells(model),
        _features(model),
        *_design(model),
        _voters(model),
        *sql_gates.stages(model),
        *_moments(model),
        *_scores(model),
    ]
    return (_HEADER + "WITH RECURSIVE\n" + ",\n".join(stages) + f"\n{_result(model)};\n").encode()


def _cells(model: Description) -> str:
    read = {
        f"n{k}": (source.name, sql.days if source.kind == "date" else sql.number)
        for k, source in enumerate(model.numbers)
        if source.kind != "drop"
    }
    read |= {f"t{k}": (name, sql.text) for k, name in enumerate(model.text_names)}
    if model.groups:
        read["group_id"] = (model.group_column or "group_id", sql.text)
    _check_distinct(["dpplc_row", *(name for name, _ in read.values())])
    # Unqualified, a name that SQLite cannot find would silently be read as a string.
    cells = [reader(f"i.{sql.identifier(name)}") for name, reader in read.values()]
    return sql.stage("cells", ["id", *read], sql.select(["i.dpplc_row", *cells], "FROM numbered i"))


def _check_distinct(names: list[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (key := name.encode().lower()) in seen:
            raise Error(
                f"SQL cannot tell the column {quoted(name)} from {quoted(seen[key])}. "
                "Rename one, and fit again."
            )
        seen[key] = name


def _features(model: Description) -> str:
    columns = [
        sql.expression(formulas.scaled(Expression(_value(model, f)), f.center, f.scale))
        for f in model.features
    ]
    names = numbered("f", len(columns))
    return sql.stage("features", ["id", *names], sql.select(["id", *columns], "FROM cells"))


def _value(model: Description, feature: ScaledFeature) -> str:
    cell = f"{'t' if feature.reads_text else 'n'}{feature.place}"
    if feature.kind == "number":
        return f"coalesce({cell}, {literal(feature.fill)})"
    condition = f"{cell} IS NULL"
    if feature.kind == "level":
        known = sql.spellings((*model.texts[feature.place].levels, feature.level))
        same = (sql.string(other) for other, level in known.items() if level == feature.level)
        condition = f"{cell} IN ({', '.join(same)})"
    return f"CASE WHEN {condition} THEN 1e0 ELSE 0e0 END"


def _design(model: Description) -> Iterator[str]:
    """A row of columns for each input row and each warp."""
    warps = {k: _warped(warp) for k, warp in enumerate(model.warps)}
    if any(voter.warp is None for voter in model.voters):
        warps[_NO_WARP] = numbered("f", len(model.features))
    queries = [
        sql.select([f"id, {k}", *sums, *["0e0"] * (model.n_columns - len(sums))], "FROM features")
        for k, sums in warps.items()
    ]
    names = numbered("x", model.n_columns)
    rounded = [sql.expression(call("float32", Expression(name))) for name in names]
    columns = ["id", "warp", *names]
    yield sql.stage("warped", columns, *queries)
    yield sql.stage("design", columns, sql.select(["id, warp", *rounded], "FROM warped"))


def _warped(warp: Warp) -> list[str]:
    sums = []
    for source, offset, knots, slopes in zip(
        warp.sources, warp.offsets, warp.knots, warp.slopes, strict=True
    ):
        x = Expression(f"f{source}")
        ramps = [
            sql.expression(formulas.ramp(x, knots[i], knots[i + 1], slope))
            for i, slope in enumerate(slopes.tolist())
            if slope
        ]
        sums.append(sql.total([literal(offset), *ramps]))
    return sums


def _voters(model: Description) -> str:
    rows = [
        (index, voter.score, voter.weight, _NO_WARP if voter.warp is None else voter.warp)
        for index, voter in enumerate(model.voters)
    ]
    return sql.values("voters", ("voter", "score", "weight", "warp"), rows)


def _moments(model: Description) -> Iterator[str]:
    """A group's mean and its factors are each a row of weights; the mean is marked."""
    width = model.n_columns
    rows = (
        [index, group, int(place == 0), float(weights[-1]), *padded(weights[:-1], width)]
        for index, voter in enumerate(model.voters)
        for group, mean in enumerate(voter.means)
        for place, weights in enumerate((mean, *voter.factors[group]))
    )
    columns = ["voter", "grp", "is_mean", "intercept", *numbered("w", width)]
    yield sql.values("weights", columns, rows)
    projections = sql.select(
        ["s.id, s.voter, s.grp, s.share, w.is_mean", f"{dot('w', width)} + w.intercept"],
        "FROM shares s CROSS JOIN design d CROSS JOIN weights w\n"
        "  WHERE d.id = s.id AND d.warp = s.warp AND w.voter = s.voter AND w.grp = s.grp",
    )
    yield sql.stage("projections", ("id", "voter", "grp", "share", "is_mean", "p"), projections)
    # Several leaves may share a group: their shares add up, and their projections repeat.
    sums = ["sum(is_mean * share)", "sum(is_mean * p) / sum(is_mean)"]
    sums.append("sum((1 - is_mean) * p * p) / sum(is_mean)")
    moments = sql.select(["id, voter", *sums], "FROM projections GROUP BY id, voter, grp")
    yield sql.stage("moments", ("id", "voter", "share", "margin", "variance"), moments)


def _scores(model: Description) -> Iterator[str]:
    vote = sql.expression(formulas.vote(Expression("m.margin"), Expression("m.variance")))
    votes = sql.select(
        ["m.id, v.score", f"sum(v.weight * m.share * ({vote}))"],
        "FROM moments m CROSS JOIN voters v WHERE v.voter = m.voter GROUP BY m.id, v.score",
    )
    yield sql.stage("averages", ("id", "score", "average"), votes)
    yield sql.values("offsets", ("score", "value"), enumerate(model.offsets))
    score = sql.expression(model.score(Expression("a.average"), Expression("o.value")))
    first = len(model.classes) - model.n_scores
    scores = sql.select(
        [f"a.id, a.score + {first}", score],
        "FROM averages a CROSS JOIN offsets o WHERE o.score = a.score",
    )
    zeros = ["SELECT id, 0, 0e0 FROM averages"] * first
    yield sql.stage("scores", ("id", "class", "score"), scores, *zeros)
    odds = "SELECT id, class, exp(score - max(score) OVER (PARTITION BY id)) FROM scores"
    yield sql.stage("odds", ("id", "class", "odds"), odds)


def _result(model: Description) -> str:
    classes = range(len(model.classes))
    shares = [f"sum(CASE WHEN class = {k} THEN odds END) / sum(odds) AS p{k}" for k in classes]
    # Odds are relative to the likeliest class.
    best = "min(CASE WHEN odds = 1 THEN class END) AS best"
    pivot = sql.select(["id", best, *shares], "FROM odds GROUP BY id")
    labels = [text if model.has_numeric_labels else sql.string(text) for text in model.labels]
    choices = " ".join(f"WHEN {k} THEN {labels[k]}" for k in classes)
    names = [f"p.p{k} AS {sql.identifier(f'p_{model.labels[k]}')}" for k in classes]
    return sql.select(
        ["i.*", f"CASE p.best {choices} END AS prediction", *names],
        f"FROM numbered i CROSS JOIN ({pivot}) p\n  WHERE p.id = i.dpplc_row ORDER BY p.id",
    )

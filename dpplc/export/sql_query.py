"""One SELECT statement for SQLite and DuckDB.

The model's numbers are tables of constants, joined to the rows, so the arithmetic is spelled
once however many groups there are. CROSS JOIN fixes the order of SQLite's loops; it has no
statistics on such tables. Users' text appears only as literals and quoted names.
"""

from collections.abc import Iterator

from dpplc.errors import Error
from dpplc.export import formulas, sql_gates, sql_terms
from dpplc.export import sql_syntax as sql
from dpplc.export.description import Description, too_large
from dpplc.export.expressions import Expression, call, literal, shortest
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
        len(model.numbers + model.texts) + len(model.classes), model.n_extended, model.n_columns
    )
    if width > MAX_COLUMNS:
        raise too_large("SQL", f"{width:,} columns", MAX_COLUMNS)
    stages = [
        "numbered AS MATERIALIZED (SELECT row_number() OVER () AS dpplc_row, * FROM dpplc_input)",
        _cells(model),
        *_codes(model),
        _features(model),
        *sql_terms.stages(model),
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
    typed = {key: f"i.{sql.identifier(name)}" for key, (name, _) in read.items()}
    cells = [_respelled(model, key, cell, read[key][1](cell)) for key, cell in typed.items()]
    return sql.stage("cells", ["id", *read], sql.select(["i.dpplc_row", *cells], "FROM numbered i"))


def _respelled(model: Description, key: str, cell: str, value: str) -> str:
    """A cell's value, or NULL or the level that it means. SQLite allows text among numbers."""
    cases: dict[str, str] = {}
    if key[0] == "t":
        meanings = model.spellings[int(key[1:])]
        for level in dict.fromkeys(meanings.values()):
            texts = sql.spellings(text for text in meanings if meanings[text] == level)
            condition = f"{value} IN ({', '.join(map(sql.string, texts))})"
            cases[condition] = "NULL" if level is None else sql.string(level)
    elif key[0] == "n" and model.missing_words:
        words = ",".join(map(sql.string, model.missing_words))
        cases[f"lower(trim({sql.text(cell)})) IN ({words})"] = "NULL"
        if model.markers and model.numbers[int(key[1:])].kind == "number":
            numbers = (sql.expression(sql.exact(number)) for number in model.markers)
            cases[f"({value}) IN ({', '.join(numbers)})"] = "NULL"
    whens = "".join(f"WHEN {condition} THEN {result} " for condition, result in cases.items())
    return f"CASE {whens}ELSE {value} END" if cases else value


def _check_distinct(names: list[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (key := name.encode().lower()) in seen:
            raise Error(
                f"SQL cannot tell the column {quoted(name)} from {quoted(seen[key])}. "
                "Rename one, and fit again."
            )
        seen[key] = name


def _codes(model: Description) -> Iterator[str]:
    """One keyed join finds the codes of all categories: SQLite allows a query few tables."""
    if not (levels := model.levels):
        return
    rows = []
    for place, known in enumerate(levels.values()):
        codes = {text: code for code, text in enumerate(known)}
        rows += [(place, other, codes[text]) for other, text in sql.spellings(known).items()]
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


def _features(model: Description) -> str:
    columns = [
        formulas.scaled(Expression(_value(model, k)), sql.exact(f.center), sql.exact(f.scale))
        for k, f in enumerate(model.features)
    ]
    source = "FROM cells JOIN codes USING (id)" if model.levels else "FROM cells"
    query = sql.select(["id", *map(sql.expression, columns)], source)
    return sql.stage("features", ["id", *numbered("f", len(columns))], query)


def _value(model: Description, index: int) -> str:
    feature = model.features[index]
    cell = f"{'t' if feature.reads_text else 'n'}{feature.place}"
    fill = sql.expression(sql.exact(feature.fill))
    if feature.kind == "number":
        return f"coalesce({cell}, {fill})"
    if feature.kind == "code":
        return f"CASE WHEN {cell} IS NULL THEN {fill} ELSE coalesce(c{index}, -1) END"
    if feature.kind == "missing":
        return f"CASE WHEN {cell} IS NULL THEN 1e0 ELSE 0e0 END"
    known = sql.spellings(model.texts[feature.place].levels)
    same = (sql.string(text) for text, level in known.items() if level == feature.level)
    rest = f"WHEN {cell} IN ({', '.join(map(sql.string, known))}) THEN 0e0 " if feature.fill else ""
    return f"CASE WHEN {cell} IN ({', '.join(same)}) THEN 1e0 {rest}ELSE {fill} END"


def _design(model: Description) -> Iterator[str]:
    """A row of columns for each input row and each warp."""
    warps = {k: _warped(warp) for k, warp in enumerate(model.warps)}
    if any(voter.warp is None for voter in model.voters):
        warps[_NO_WARP] = numbered("f", len(model.features))
    source = "FROM features" if model.terms is None else "FROM extended"
    queries = [
        sql.select([f"id, {k}", *sums, *["0e0"] * (model.n_columns - len(sums))], source)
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
        for group, mean in enumerate(shortest(voter.means))
        for place, weights in enumerate((mean, *shortest(voter.factors[group])))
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
    margin, offset = Expression("m.margin"), Expression("o.value")
    with_sums, same_row = "", ""
    if model.terms is not None:
        margin += Expression("t.total")
        offset += formulas.weighted_sum(Expression("t.total"), model.terms.weight)
        with_sums, same_row = " CROSS JOIN sums t", " AND t.id = {0}.id AND t.score = {1}.score"
    vote = sql.expression(formulas.vote(margin, Expression("m.variance")))
    votes = sql.select(
        ["m.id, v.score", f"sum(v.weight * m.share * ({vote}))"],
        f"FROM moments m CROSS JOIN voters v{with_sums}\n"
        f"  WHERE v.voter = m.voter{same_row.format('m', 'v')} GROUP BY m.id, v.score",
    )
    yield sql.stage("averages", ("id", "score", "average"), votes)
    yield sql.values("offsets", ("score", "value"), enumerate(model.offsets))
    score = sql.expression(model.score(Expression("a.average"), offset))
    first = len(model.classes) - model.n_scores
    scores = sql.select(
        [f"a.id, a.score + {first}", score],
        f"FROM averages a CROSS JOIN offsets o{with_sums}\n"
        f"  WHERE o.score = a.score{same_row.format('a', 'a')}",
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

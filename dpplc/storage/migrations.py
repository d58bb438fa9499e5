"""Brings the content of an older file up to date, whether it is a model or a checkpoint."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby, product
from typing import Any, TypeAlias

import numpy as np

from dpplc.features.encoding import Encoding
from dpplc.features.feature import UNKNOWN
from dpplc.features.scaling import Scaling
from dpplc.learning.cards import card_of, identified
from dpplc.learning.unknowns import neutral_values, pool_trust, with_neutral_fills, with_unknowns
from dpplc.predictor.card import Card, Rules
from dpplc.predictor.members import Member
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp
from dpplc.sampling.consensus import piece_draws
from dpplc.sampling.posterior import Posterior
from dpplc.storage.records import PARTS, from_records, to_records

Content: TypeAlias = dict[str, Any]

_UNIT_SCALE = {"record": "scale", "median": 1.0, "spread": 0.0}
# The fields that version 2 added, with the values that say the same as version 1 did.
_ADDED_IN_2: dict[str, Content] = {
    "model": {"assessment": None, "compact_assessment": None},
    "encoding": {"one_hot": (), "stated": ()},
    "source": {"spellings": ()},
    "ensemble": {"terms": None},
    "calibration": {"term_weight": 0.0},
    "member": {"on_terms": True},
    "parse": {"on_terms": True},
    "posterior": {
        "move_counts": (),
        "deviations": None,
        "deviation_scale": None,
        "row_covariance": None,
    },
    "prior": {
        "mean_spread": 0.0,
        "indicators": (),
        "shared": (),
        "random": (),
        "deviation_slopes": _UNIT_SCALE,
        "deviation_spread": 0.0,
        "deviation_intercept": _UNIT_SCALE,
    },
}
_ADDED_IN_3: dict[str, Content] = {
    "model": dict.fromkeys(["holdout", "weighing", "odds_shift", "anchor", "study"]),
    "assessment": {"misfits": None},
    "parse": {"center": None, "by_level": False},
    "plan": {"stops": (), "contrasts": None, "needs_gain": False},
    "prior": {"crossed": (), "crossed_scale": _UNIT_SCALE},
    "posterior": {"crossed_effects": None, "crossed_scale": None},
    "encoding": {"hold_out_column": None},
    "notation": {"first_year": 1969, "unit": None, "largest": 0.0},
}
_PLAIN_FEATURE = {"is_float32": False, "is_pooled": False} | dict.fromkeys(
    ["knots", "heights", "indicated", "shares"], ()
)
_as_object = partial(from_records, classes=PARTS)
_as_record = partial(to_records, names={kind: name for name, kind in PARTS.items()})
_WEIGHTS_NOTE = "the rows that each counts as"  # marked the column of weights in version 2


def _each_record(value: Any, change: Callable[[Content], Content]) -> Any:
    """Return content with each of its maps changed, the innermost first."""
    if isinstance(value, tuple):
        return tuple(_each_record(item, change) for item in value)
    if not isinstance(value, dict):
        return value
    return change({name: _each_record(item, change) for name, item in value.items()})


def _with_fields_of_2(fields: Content) -> Content:
    if fields.get("record") == "prior":  # a learned mean had the scale of the intercept itself
        fields["mean_intercept"] = (fields["intercept"] or _UNIT_SCALE)["median"]
    return fields | _ADDED_IN_2.get(fields.get("record", ""), {})


def _with_fields_of_3(fields: Content) -> Content:
    if fields.get("record") == "terms":
        fields["exposed"] = fields.pop("taps")
    if fields.get("record") == "encoding":
        del fields["notes"]  # which quoted the lines that were skipped
        weights = (s["name"] for s in fields["sources"] if s["note"] == _WEIGHTS_NOTE)
        fields["weight_column"] = next(weights, None)
    return fields | _ADDED_IN_3.get(fields.get("record", ""), {})


def _to_version_2(kind: str, content: Content) -> Content:
    content = _each_record(content, _with_fields_of_2)
    if kind != "checkpoint":
        return content
    values = content["values"]
    for name, value in values.items():
        if name == "parses":
            values[name] = *value, None  # the terms that they share
        elif name.startswith("compact tree"):
            values[name] = None, value  # the warp that gives its columns
    for name, chains in content["chains"].items():
        prior = values[f"plan of {name}"][0]["prior"]
        for snapshot in chains.values():
            if prior["mean"] is not None and "state.log_scales" in snapshot:
                # A learned mean had one scale for all slopes, kept after the base measure's own.
                logs = np.full(
                    len(snapshot["state.log_scales"]) - 1, snapshot["state.log_scales"][-1]
                )
                logs[-2] = math.log(prior["mean_intercept"])
                snapshot["state.log_mean_scales"] = logs
    return content


def _to_version_3(kind: str, content: Content) -> Content:
    content = _each_record(content, _with_fields_of_3)
    if kind == "checkpoint":
        # Eight was the default, so the call that resumes may have either.
        aliases = (("n_parses", "auto"),) * (content["options"].get("n_parses") == 8)
        return content | {"values": _checkpoint_of_3(content["values"]), "aliases": aliases}
    return content | {"model": _model_of_3(content["model"])}


class _Recoding:
    """An encoding with each category as one code, and the way to it from one-hot features."""

    def __init__(self, encoding: Content, scaling: Content) -> None:
        old, one_hot = encoding["features"], encoding["one_hot"] or encoding["features"]
        levels = {s["name"]: s["levels"] for s in encoding["sources"] if s["kind"] == "category"}
        self.was_one_hot = not encoding["one_hot"] and any(f["column"] in levels for f in old)
        self.fills = np.array([feature["fill"] for feature in one_hot])
        shares, features = scaling["center"] if self.was_one_hot else self.fills, []
        self.firsts: list[int] = []  # by feature: the first of those that it replaces
        for name, run in groupby(range(len(one_hot)), lambda k: one_hot[k]["column"]):
            own = {k: {n: v for n, v in one_hot[k].items() if n != "level"} for k in run}
            if name in levels:
                code_of = {level: code for code, level in enumerate((*levels[name], None))}
                named = (one_hot[k]["level"] if own[k]["kind"] == "level" else None for k in own)
                codes, gap = tuple(map(code_of.__getitem__, named)), len(levels[name])
                code = {
                    "kind": "code",
                    "fill": float(gap if gap in codes else UNKNOWN),
                    "indicated": codes,
                    "shares": tuple(shares[list(own)].clip(0, 1).tolist()),
                    # Of just two values, the commoner had no indicator, though it was no pool.
                    "is_pooled": max(len(codes), 2) < gap + (gap in codes),
                }
                own = {min(own): own[min(own)] | code}
            features += [_PLAIN_FEATURE | feature for feature in own.values()]
            self.firsts += own
        self.firsts = self.firsts if self.was_one_hot else list(range(len(old)))
        fields = {name: value for name, value in encoding.items() if name != "one_hot"}
        self.encoding: Encoding = _as_object(fields | {"features": tuple(features)})
        center, scale = scaling["center"][self.firsts], scaling["scale"][self.firsts]
        self.scaling = Scaling(np.where(self.encoding.is_code, 0, center), scale)
        self.whole = LinearColumns.whole(self.encoding, self.scaling)

    def warp(self, record: Content | None) -> Warp:
        """No warp stood for all the features."""
        if record is None:
            return self.whole.warp
        warp = _as_object(record)
        return self.whole.composed(self.encoding, warp) if self.was_one_hot else warp

    def columns(self, record: Content | None) -> LinearColumns:
        """Read a readable model's columns off its warp: a level at a peak, a number on a ramp."""
        if record is None:
            return self.whole
        warp, places, ends = self.warp(record), [], []
        sources, codes = self.encoding.one_hot_sources
        for k, source in enumerate(warp.sources):
            (own,), (knots, heights) = np.nonzero(sources == source), warp.curve(k)
            places.append(own[np.interp(np.nan_to_num(codes[own]), knots, heights).argmax()])
            ramp = warp.knots[k, warp.slopes[k].argmax() + np.arange(2)]
            peak = np.array([knots[heights.argmin()], codes[places[-1]]])
            ends.append(peak if self.encoding.is_code[source] else ramp)
        return LinearColumns.between(self.encoding, self.scaling, warp, places, ends)


def _checkpoint_of_3(values: Content) -> Content:
    recoding, old = _Recoding(*values["features"]), values["features"][0]["features"]
    # The steps of an unfinished search are of use only to the release that took them.
    values = {name: v for name, v in values.items() if not name.startswith("parses/")}
    # The rows were learned from with the products of their sample weights and class weights.
    values |= {"weight kind": "products", "positive class": -1}
    encoding = recoding.encoding
    values["block factor"] = min(len(recoding.fills) // len(old), 4)
    if recoding.was_one_hot:
        values["one-hot fills"] = recoding.fills
    else:  # its terms have no effect for an unknown level
        features = (replace(f, fill=o["fill"]) for f, o in zip(encoding.features, old, strict=True))
        encoding = replace(encoding, features=tuple(features))
    values["features"] = _as_record((encoding, recoding.scaling))
    if any(name.startswith(("evening", "plan of class")) for name in values):  # given groups
        values |= {"given columns": _as_record(recoding.whole), "given terms": (None,)}

    def readable(warp: Content | None, tree: Any) -> Content:
        columns = _as_record(recoding.columns(warp))
        return {
            "record": "readable parse",
            "columns": columns,
            "tree": tree,
            "is_raw": not warp,
            "names_pieces": False,
        }

    for name, value in values.items():
        if name == "parses":
            parses = tuple(
                tuple(p | {"warp": _as_record(recoding.warp(p["warp"]))} for p in own)
                for own in value[0]
            )
            parts = {"parses": parses, "calibration": value[1], "terms": value[2]}
            later = dict.fromkeys(["anchor", "held_out", "neutral", "quantiles"])
            values[name] = {"record": "parsing", **parts, **later}
        elif name == "scorecard":  # with no anchor, and no held-out rows
            values[name] = value[0], tuple(readable(*own) for own in value[1]), None, None, ()
        elif name.startswith("compact tree"):
            values[name] = readable(*value)
    return values


def _model_of_3(model: Content) -> Content:
    """Part members from their posteriors, and give new levels and gaps more than a bare zero."""
    recoding, ensemble = _Recoding(model["encoding"], model["scaling"]), model.pop("ensemble")
    encoding, terms = recoding.encoding, _as_object(ensemble["terms"])
    n_rows = int(ensemble["members"][0][0]["posterior"]["group_sizes"].sum())
    codes = [] if recoding.was_one_hot else np.flatnonzero(encoding.is_code).tolist()
    trusts = dict.fromkeys(codes, 0.0)
    if terms is not None:
        terms = _with_unknowns(terms, encoding, n_rows, trusts)

    def parts(old: Content, is_compact: bool) -> Content:
        members, posteriors, cards = [], [], []
        for own in old["members"]:
            posteriors.append(tuple(fields.pop("posterior") for fields in own))
            warps = [recoding.warp(fields["warp"]) for fields in own]
            warps = warps if is_compact else [warp.with_unknowns(trusts) for warp in warps]
            members.append(
                tuple(m | {"warp": _as_record(w)} for m, w in zip(own, warps, strict=True))
            )
            if is_compact:
                found = _as_object((members[-1][0], posteriors[-1][0]))
                cards.append(_card(encoding, recoding.columns(own[0]["warp"]), *found))
        cards_of = _as_record(tuple(cards))
        return {"members": tuple(members), "posteriors": tuple(posteriors), "cards": cards_of}

    for found in filter(None, (model["assessment"], model["compact_assessment"])):
        found["ranges"] = found["ranges"].take(recoding.firsts, axis=1)
        found["spreads"] = found["spreads"][recoding.firsts]
    neutral = neutral_values(terms, len(encoding.features))
    model |= parts(ensemble, model.pop("is_compact"))
    return model | {
        "positive": len(model["classes"]) - 1,
        "encoding": _as_record(with_neutral_fills(encoding, recoding.scaling, neutral)),
        "scaling": _as_record(recoding.scaling),
        "terms": _as_record(terms),
        "calibration": ensemble["calibration"],
        "compact": model["compact"] and {"record": "compact", **parts(model["compact"], True)},
    }


def _card(encoding: Encoding, columns: LinearColumns, member: Member, posterior: Posterior) -> Card:
    """Groups with equal weights are one piece. In format 1, planes were not identified."""
    sizes = posterior.group_sizes
    planes, pieces = np.unique(member.moments.means[: len(sizes)], axis=0, return_inverse=True)
    order = np.argsort(-np.bincount(pieces.ravel(), sizes), kind="stable")
    planes, pieces = planes[order], np.argsort(order)[pieces.ravel()]
    draws, how = piece_draws(posterior, pieces), (columns, Rules.of(member.gate, columns), pieces)
    if np.allclose(identified(planes, encoding, *how), planes, atol=1e-4):
        draws = identified(draws, encoding, *how)
    return card_of(columns, member, pieces, sizes, draws)


def _with_unknowns(
    terms: Terms, encoding: Encoding, n_rows: int, trusts: dict[Any, float]
) -> Terms:
    """Also note in ``trusts`` how far each category's rare levels speak for a new one."""
    shares, is_rare = _key_shares(terms)
    new, _ = with_unknowns(terms, shares, encoding.is_code, is_rare, n_rows)
    for t, (source, second) in enumerate(terms.sources):
        if source in trusts and second < 0:
            own = slice(*terms.starts[t : t + 2])
            trusts[source] = pool_trust(n_rows * shares[own] @ is_rare[own])
            # The stored mean is exact, and the one under those shares is not.
            errors = np.outer([1, 1 - trusts[source]], new.means[t] - terms.means[t])
            new.values[new.starts[t] : new.starts[t] + 2] -= errors
    return replace(new, means=terms.means)


def _key_shares(terms: Terms) -> tuple[np.ndarray, np.ndarray]:
    """Return each key's share of its term's evidence, and whether that is at most one row's.

    No counts were stored, but a level's rows are what took its variance below that of a new one.
    """
    sizes = np.diff(terms.starts)
    prior = np.repeat(terms.unseen_variances, sizes, axis=0).astype(np.float64)
    evidence = np.maximum(1 / (terms.variances + 1e-30) - 1 / (prior + 1e-30), 1e-9).mean(axis=1)
    totals = np.add.reduceat(evidence, terms.starts[:-1]) if len(sizes) else sizes
    return evidence / np.repeat(totals, sizes), (evidence <= 1)


def rows_as_hashed(values: Content, encoding: Encoding) -> Callable[[Any], np.ndarray]:
    """Return the map from scaled rows to those that a checkpoint with these values hashed."""
    if (fills := values.get("one-hot fills")) is None:
        return np.asarray
    centers = [share for feature in encoding.features for share in feature.shares or [0.0]]
    return partial(_one_hot, *encoding.one_hot_sources, fills, np.array(centers))


def _one_hot(
    sources: np.ndarray, codes: np.ndarray, fills: np.ndarray, centers: np.ndarray, X: Any
) -> np.ndarray:
    X = X[:, sources]
    indicators = np.where(X < 0, fills, np.equal(X, codes)) - centers
    return np.where(np.isnan(codes), X, indicators.astype(np.float32))


def labels_as_hashed(classes: np.ndarray, ids: tuple | None) -> list[tuple[Any, ...]]:
    """Return the labels and the ids; then, if they are booleans, the texts that format 1 hashed."""

    def forms(values: Any) -> list[Any]:
        cases = [str.title, str.lower, str.upper] * bool(values and isinstance(values[0], bool))
        return [values, *(type(values)(case(str(value)) for value in values) for case in cases)]

    return list(product(forms(classes.tolist()), forms(ids)))


# Step k takes a file's kind and its content in version k + 1, and returns the next version's.
# Records are still plain maps then, so a step may add, rename or convert their fields.
STEPS: tuple[Callable[[str, Content], Content], ...] = (_to_version_2, _to_version_3)
FORMAT_VERSION = len(STEPS) + 1


def migrated(kind: str, version: int, content: Content) -> Content:
    """Return the content as this release would have written it."""
    for step in STEPS[version - 1 :]:
        content = step(kind, content)
    return content

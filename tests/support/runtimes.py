"""Runs an exported model in its real runtime, as its documentation says to.

Each runner takes the file, a pandas frame and the rows' group ids (or None), and returns the
labels, as text, and the probabilities.
"""

import bisect
import ctypes
import json
import math
import os
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp, ndtr, softmax

from tests.support import postgresql

C_FLAGS = ["-pedantic", "-Wall", "-Wextra", "-Werror", "-O1"]
LANGUAGES = {"c": ["-std=c99"], "c++": ["-x", "c++", "-std=c++11"]}


def numbers_of(frame, names):
    matrix = np.empty((len(frame), len(names)))
    for place, name in enumerate(names):
        column = frame[name]
        if column.dtype.kind == "M":
            column = (pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(
                days=1
            )
        matrix[:, place] = column.to_numpy(float, na_value=np.nan)
    return matrix


def texts_of(frame, names, missing=None):
    rows = [[missing if pd.isna(cell) else str(cell) for cell in frame[name]] for name in names]
    return np.array(rows, object).reshape(len(names), len(frame)).T


def cells_of(scorer, frame):
    """The rows that a `dpplc.capi.Scorer` takes."""
    codes = {
        name: pd.Index(known).get_indexer(frame[name]) for name, known in scorer.levels.items()
    }
    coded = {name: np.where(frame[name].isna(), np.nan, found) for name, found in codes.items()}
    return numbers_of(frame.assign(**coded), scorer.columns)


def run_onnx(path, frame, groups):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    about = {k: json.loads(v) for k, v in session.get_modelmeta().custom_metadata_map.items()}
    feeds = {
        "X": numbers_of(frame, about["number_names"]),
        "texts": texts_of(frame, about["text_names"], about["missing_text"]),
        "group": np.array([str(group) for group in groups or ()], object),
    }
    wanted = {port.name: feeds[port.name] for port in session.get_inputs()}
    labels, probabilities = session.run(["label", "probabilities"], wanted)
    return [str(label) for label in labels], probabilities


def compile_c(output, *arguments, language="c"):
    compiler = shutil.which(os.environ.get("CC", "cc")) or pytest.skip("needs a C compiler")
    flags = [*LANGUAGES[language], *C_FLAGS]
    subprocess.run([compiler, *flags, *arguments, "-o", output, "-lm"], check=True)


def run_c(path, frame, groups):
    compile_c(path.with_suffix(".so"), "-O0", "-shared", "-fPIC", path)
    library = ctypes.CDLL(str(path.with_suffix(".so")))

    def strings(count, name):
        kind = ctypes.c_char_p * ctypes.c_int.in_dll(library, count).value
        return [text.decode() for text in kind.in_dll(library, name)]

    def encoded(cell):
        return None if cell is None else str(cell).encode()

    classes = strings("dpplc_n_classes", "dpplc_classes")
    numbers = numbers_of(frame, strings("dpplc_n_numbers", "dpplc_number_names"))
    texts = texts_of(frame, strings("dpplc_n_texts", "dpplc_text_names"))
    labels, probabilities = [], np.empty((len(frame), len(classes)))
    for i in range(len(frame)):
        cells = (ctypes.c_char_p * texts.shape[1])(*map(encoded, texts[i]))
        group = encoded(groups and groups[i])
        best = library.dpplc_predict(numbers[i].ctypes, cells, group, probabilities[i].ctypes)
        labels.append(classes[best])
    return labels, probabilities


def run_sqlite(path, frame, groups):
    table = _with_groups(frame, groups)
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("dpplc_input", database, index=False)
        return _results(database.execute(path.read_bytes().decode()).fetchall(), table)


def run_duckdb(path, frame, groups):
    duckdb = pytest.importorskip("duckdb")
    table = _with_groups(frame, groups)
    with duckdb.connect(config={"threads": 1}) as database:
        database.register("dpplc_input", table)
        query = path.read_bytes().decode()
        return _results(database.sql(query).df().to_numpy(object, na_value=None), table)


def run_postgresql(path, frame, groups):
    table = _with_groups(frame, groups)
    with postgresql.connect() as database:
        postgresql.load(database, "dpplc_input", table)
        return _results(database.run(path.read_bytes().decode()), table)


def _with_groups(frame, groups):
    return frame if groups is None else frame.assign(group_id=groups)


def _results(rows, table):
    assert [row[0] for row in rows] == list(range(1, len(table) + 1))
    added = [row[1 + table.shape[1] :] for row in rows]
    return [str(row[0]) for row in added], np.array([row[1:] for row in added], float)


def run_json(path, frame, groups):
    scorer = JsonScorer(json.loads(path.read_text()))
    numbers = numbers_of(frame, scorer.model["number_names"])
    texts = texts_of(frame, scorer.model["text_names"])
    probabilities = np.array(
        [scorer.predict(numbers[i], texts[i], groups and groups[i]) for i in range(len(frame))]
    )
    return [str(scorer.model["classes"][k]) for k in probabilities.argmax(axis=1)], probabilities


class JsonScorer:
    """Scores a row from the JSON export alone."""

    def __init__(self, model):
        assert model["version"] == 3
        self.model = model
        self.codes = [{text: k for k, text in enumerate(c)} for c in model["levels"]]
        functions = {
            "clip": np.clip,
            "floor": math.floor,
            "if_positive": lambda x, then, otherwise: then if x > 0 else otherwise,
            "float32": lambda x: np.float64(np.float32(x)),
            "normal_cdf": ndtr,
            "sqrt": np.sqrt,
            "exp": np.exp,
            "log": np.log,
        }
        for name, formula in model["formulas"].items():
            source = f"lambda {', '.join(formula['parameters'])}: {formula['value']}"
            setattr(self, name, np.errstate(all="ignore")(eval(source, functions)))

    def predict(self, numbers, texts, group):
        x = np.array([self._feature(f, numbers, texts) for f in self.model["features"]])
        sums, offsets = np.zeros(len(self.model["offsets"])), self.model["offsets"]
        if terms := self.model["terms"]:
            sums, exposed = self._terms(terms, x)
            x, offsets = (
                np.concatenate([x, sums, exposed]),
                offsets + self.weighted_sum(sums, terms["weight"]),
            )
        warped = [self._warp(warp, x) for warp in self.model["warps"]]
        averages = np.zeros(len(self.model["offsets"]))
        for voter in self.model["voters"]:
            columns = warped[voter["warp"]]
            row, added = np.append(columns, 1), voter["on_terms"] * sums[voter["score"]]
            for j, share in self._shares(voter["gate"], columns, group):
                variance = sum(np.dot(factor, row) ** 2 for factor in voter["factors"][j])
                vote = self.vote(np.dot(voter["means"][j], row) + added, variance)
                averages[voter["score"]] += voter["weight"] * share * vote
        scores = list(map(self.score, averages, offsets))
        if (k := self.model["anchor"]) is not None:
            scores[k] = self.own_odds(averages[k], offsets[k]) + logsumexp(np.delete(scores, k))
        return softmax([0, *scores] if len(scores) == 1 else scores)

    def _feature(self, feature, numbers, texts):
        place, kind = feature["place"], feature["kind"]
        if feature["reads_text"]:
            value = self._code(texts[place], place)
            is_missing = value == len(self.model["levels"][place])
        else:
            value = numbers[place]
            is_missing = math.isnan(value) or value in self.model["missing_numbers"]
        if feature["cycle"] and not is_missing:
            value = self.cycle_step(value, *feature["cycle"])
        value = is_missing if kind == "missing" else feature["fill"] if is_missing else value
        value = self.rounded(value) if feature["is_float32"] else value
        if kind == "rank":
            value = np.interp(value, feature["knots"], feature["heights"])
        return self.scaled(float(value), feature["center"], feature["scale"])

    def _code(self, text, place):
        codes, text = self.codes[place], self.model["spellings"][place].get(text, text)
        if text is None:
            return len(codes)
        return codes[text] if text in codes else self._code_of_key(text, self.model["keys"][place])

    def _code_of_key(self, text, keys):
        if keys["folds"]:
            text = re.sub("[ \t\r\n\u00a0]+", " ", text).strip(" ").encode().lower().decode()
        if keys["trims"] and re.fullmatch(r"[-0-9]*\.[0-9]*", text):
            text = text.rstrip("0").rstrip(".")
        elif keys["unpads"] and re.fullmatch("[0-9]+", text):
            text = str(int(text))
        return keys["codes"].get(text, -1)

    def _terms(self, terms, x):
        parts = [self._term(terms, t, x) for t in range(len(terms["sources"]))]
        sums = sum(parts, np.array(terms["intercepts"]))
        exposed = [parts[t][k] for t, k in terms["taps"]]
        return np.float32(sums).astype(float), np.float32(exposed).astype(float)

    def _term(self, terms, t, x):
        (first, second), (start, stop) = terms["sources"][t], terms["starts"][t : t + 2]
        key = x[first] if second < 0 else self.pair_key(x[first], x[second])
        keys, is_curve = terms["keys"], t < terms["n_curves"]
        i = bisect.bisect_right(keys, key, start + 1, stop - is_curve) - 1
        values = np.float32(terms["values"][i : i + 2]).astype(float)
        if is_curve:
            return self.interpolated(key, *keys[i : i + 2], *values)
        return values[0] * (keys[i] == key)

    def _warp(self, warp, x):
        sums = [
            offset + sum(self.ramp(x[source], *knots[i : i + 2], s) for i, s in enumerate(slopes))
            for source, offset, knots, slopes in zip(
                warp["sources"], warp["offsets"], warp["knots"], warp["slopes"], strict=True
            )
        ]
        return np.float32(sums).astype(float)

    def _shares(self, gate, x, group):
        if gate["kind"] == "tree":
            return self._descend(gate, 0 if gate["children"] else -1, 1.0, x)
        if gate["kind"] == "nearest":
            return [(gate["groups"][np.square(gate["points"] - x).sum(axis=1).argmin()], 1)]
        known = self.model["groups"]
        if str(group) in known:
            return [(known.index(str(group)), 1)]
        if (code := self._code_of_key(str(group), self.model["group_keys"])) >= 0:
            return [(code, 1)]
        return enumerate(gate["unseen"], start=len(known))

    def _descend(self, gate, node, share, x):
        if node < 0:
            yield -1 - node, share
        elif share > 0:
            past = np.dot(gate["directions"][node], x) - gate["thresholds"][node]
            right = self.right_share(past, gate["widths"][node])
            for child, part in zip(gate["children"][node], (1 - right, right), strict=True):
                yield from self._descend(gate, child, share * part, x)


# Each runtime's format and runner.
RUNTIMES = {
    "onnxruntime": ("onnx", run_onnx),
    "c": ("c", run_c),
    "sqlite": ("sql", run_sqlite),
    "duckdb": ("sql", run_duckdb),
    "postgresql": ("sql", run_postgresql),
    "json": ("json", run_json),
}

"""Scores one row, given as a dict, with no table in between.

It takes only cells whose meaning is plain. Any other is left to the readers, which may respell it,
warn of it or refuse it.
"""

from libc.math cimport NAN, isnan
from libc.stdint cimport int32_t

from dpplc._core.trees.scoring cimport EnsembleScorer
from dpplc.features.encoder cimport Encoder, Feature, scale_rows

import numpy as np

cdef frozenset WHOLE = frozenset([int, np.int64, np.int32, np.int16, np.int8, np.uint8])
cdef frozenset NUMBERS = WHOLE | {float, bool, np.float64, np.float32, np.bool_}
cdef object ABSENT = object(), empty = np.empty


cdef object plain_key(cell):
    """The text that a level or a group's id is looked up by, or None."""
    return cell if type(cell) is str else str(cell) if type(cell) in WHOLE else None


cdef class RowScorer:
    """Holds what a `Predictor` needs for that. Any number of threads may share it."""

    cdef EnsembleScorer scorer
    cdef Encoder encoder
    cdef object owned, group_column
    cdef tuple names, levels  # by cell; a number has no levels, and a cell that is never plain none
    cdef dict groups

    def __init__(self, predictor):
        encoding = predictor.encoding
        self.owned = encoding.feature_table(None, predictor.scaling)
        cdef const double[:, ::1] table = self.owned[0]
        cdef const double[::1] points = self.owned[1]
        self.encoder = Encoder(table.shape[0], <const Feature*>&table[0, 0], &points[0])
        self.scorer, self.names = predictor.scorer, tuple([source.name for source in encoding.used])
        self.levels = tuple([
            None if encoding.takes_numbers(source) else encoding.positions.get(source.name, {})
            for source in encoding.used
        ])
        if (ids := predictor.group_ids) is not None:
            self.group_column = encoding.group_column or ABSENT
            self.groups = {(type(own), own): code for code, own in enumerate(ids)}

    def score(self, dict row not None):
        """Return the probabilities, of shape (1, classes), or None unless every cell is plain."""
        cdef Py_ssize_t k, n_cells = len(self.names), n_features = self.encoder.n_features
        cdef Py_ssize_t n_words = self.scorer.scratch_size(1) // sizeof(double) + 1
        cdef double[::1] room = empty(n_words + n_cells + n_features)
        cdef double* cells = &room[n_words]
        cdef float* features = <float*>(cells + n_cells)
        cdef int32_t group = -1
        for cell in row.values() if len(row) > n_cells else ():
            if not (cell is None or type(cell) is str or type(cell) in NUMBERS):
                return None
        if self.groups is not None:
            cell = row.get(self.group_column)
            if plain_key(cell) is None or (group := self.groups.get((type(cell), cell), -1)) < 0:
                return None
        for k in range(n_cells):
            cell, levels = row.get(self.names[k], ABSENT), self.levels[k]
            if cell is None or (type(cell) is float and isnan(cell)):
                cells[k] = NAN
            elif levels is None and type(cell) in NUMBERS and -1e15 < float(cell) < 1e15:
                cells[k] = cell
            elif levels is not None and (code := (<dict>levels).get(plain_key(cell))) is not None:
                cells[k] = code
            else:
                return None
        cdef double[:, ::1] out = (probabilities := empty((1, self.scorer.n_classes)))
        with nogil:
            scale_rows(&self.encoder, cells, n_cells, 1, features)
            self.scorer.score(features, &group, 1, &room[0], &out[0, 0])
        return probabilities

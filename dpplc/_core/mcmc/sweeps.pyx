"""Runs a chain's moves, sweep after sweep, and copies out its draws."""

from libc.math cimport exp, sqrt
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from dpplc._core.mcmc.marginal cimport MarginalRows
from dpplc._core.mcmc.provider cimport OK, Status
from dpplc._core.mcmc.state cimport Move, State
from dpplc._core.kernels.workspace cimport Workspace


cdef class Sweeper(Workspace):
    """Each method returns a ``rows.Status`` first. After a failure the state is of no use."""

    cdef State state
    cdef tuple moves  # keeps alive what ``pointers`` points to
    cdef void** pointers
    cdef Py_ssize_t n_moves

    def __init__(self, State state not None, moves):
        self.state, self.moves, self.n_moves = state, tuple(moves), len(moves)
        self.pointers = <void**>self.longs(self.n_moves)
        for i in range(self.n_moves):
            self.pointers[i] = <void*><Move?>self.moves[i]

    def prepare(self):
        cdef Status status = OK
        cdef Py_ssize_t i
        with nogil:
            for i in range(self.n_moves):
                if status == OK:
                    status = (<Move>self.pointers[i]).prepare()
        return status

    cdef Status _sweep(self, Py_ssize_t n_sweeps) noexcept nogil:
        cdef Py_ssize_t _, i
        cdef Status status
        for _ in range(n_sweeps):
            for i in range(self.n_moves):
                status = (<Move>self.pointers[i]).step()
                if status != OK:
                    return status
        return OK

    def advance(self, Py_ssize_t n_sweeps, bint warming):
        """Sweep without keeping anything."""
        cdef Status status
        self.state.warming = warming
        with nogil:
            status = self._sweep(n_sweeps)
        return status

    def record(
        self,
        Py_ssize_t first,
        Py_ssize_t thin,
        float[:, ::1] weights,
        int32_t[:, ::1] assignments,
        double[::1] concentration,
        double[::1] log_likelihood,
        float[:, ::1] base_mean,
        float[:, ::1] base_scale,
        float[:, :, ::1] deviations=None,
        float[:, ::1] deviation_scale=None,
        float[:, ::1] crossed_effects=None,
        float[:, ::1] crossed_scale=None,
    ):
        """Keep a draw after ``first`` sweeps, then after every ``thin``.

        Stops when the arrays by draw are full, or ``weights`` might not hold another draw's
        pieces. Returns the status, and the numbers of draws and of pieces kept.
        """
        cdef State state = self.state
        cdef Py_ssize_t a, c, draw = 0, kept = 0, d = state.d
        cdef Status status = OK
        cdef MarginalRows marginal = None if deviations is None else state.rows
        state.warming = False
        with nogil:
            while draw < assignments.shape[0] and kept + state.n_groups <= weights.shape[0]:
                status = self._sweep(thin if draw else first)
                if status != OK:
                    break
                memcpy(&assignments[draw, 0], state.piece_of, state.n_groups * sizeof(int32_t))
                concentration[draw] = state.concentration[0]
                log_likelihood[draw] = state.log_likelihood
                for a in range(d):
                    base_mean[draw, a] = <float>state.base.mean[a]
                    base_scale[draw, a] = <float>(1 / sqrt(state.base.precision[a]))
                for c in range(state.n_pieces):
                    for a in range(d):
                        weights[kept + c, a] = <float>state.weights[c * d + a]
                if marginal is not None:
                    marginal.record(
                        state.weights, state.piece_of, &deviations[draw, 0, 0],
                        &deviation_scale[draw, 0],
                    )
                if crossed_effects is not None:
                    for a in range(crossed_effects.shape[1]):
                        crossed_effects[draw, a] = <float>state.crossed_effects[a]
                    for a in range(crossed_scale.shape[1]):
                        crossed_scale[draw, a] = <float>exp(state.crossed_log_scales[a])
                kept += state.n_pieces
                draw += 1
        return status, draw, kept

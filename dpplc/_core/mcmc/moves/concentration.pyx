"""Draws λ given K, under a Gamma prior, through Escobar and West's (1995) auxiliary variable."""

from libc.math cimport log

from dpplc._core.mcmc.provider cimport OK, Status
from dpplc._core.mcmc.state cimport Move, State
from dpplc._core.kernels.streams cimport gamma, uniform


cdef class Concentration(Move):
    cdef double shape, rate

    def __init__(self, State state, prior):
        super().__init__(state)
        self.shape = prior.concentration_shape
        self.rate = self.shape / prior.concentration

    cdef Status step(self) noexcept nogil:
        cdef double n_groups = self.state.n_groups
        cdef double part = gamma(self.state.stream, self.state.concentration[0] + 1)
        cdef double rate = self.rate - log(part / (part + gamma(self.state.stream, n_groups)))
        cdef double shape = self.shape + self.state.n_pieces - 1
        if uniform(self.state.stream) * (shape + n_groups * rate) < shape:
            shape += 1
        # A small shape can give a variate too small for a double.
        self.state.concentration[0] = max(gamma(self.state.stream, shape) / rate, 1e-300)
        return OK

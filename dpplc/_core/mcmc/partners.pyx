"""Picks the pair of groups for a split or a merge.

Few random pairs are worth merging, so half the picks are a group and one of its partners: the
groups whose lone fits are most like its own. Partners are chosen once, and so a pair's chance
does not depend on the chain's state, and cancels from the acceptance ratio.
"""

from libc.math cimport INFINITY

from dpplc._core.kernels.cholesky cimport dot
from dpplc._core.kernels.gamma_weights cimport expand_weights
from dpplc._core.kernels.streams cimport below, uniform

cdef enum:
    MOST_PARTNERS = 4
cdef Py_ssize_t MOST_COMPARISONS = 2**14  # past this, a group is compared with a sample


cdef class Partners(Workspace):
    def __init__(self, Sites sites not None):
        self.sites, self.n_groups = sites, sites.state.n_groups
        self.count = min(MOST_PARTNERS, self.n_groups - 1)
        self.gaps = self.ints(self.n_groups * self.count, "partners")
        self.own_fits = self.doubles(self.n_groups)

    cdef void pick(self, int32_t* pair) noexcept nogil:
        cdef Py_ssize_t gap, group = below(self.sites.state.stream, self.n_groups)
        if uniform(self.sites.state.stream) < 0.5:
            gap = self.gaps[group * self.count + below(self.sites.state.stream, self.count)]
        else:
            gap = below(self.sites.state.stream, self.n_groups - 1)
        pair[0], pair[1] = <int32_t>group, <int32_t>self._beyond(group, gap)

    cdef Py_ssize_t _beyond(self, Py_ssize_t group, size_t gap) noexcept nogil:
        """Another group, whatever the gap."""
        return (group + 1 + gap % (self.n_groups - 1)) % self.n_groups

    def choose(self):
        """Choose each group's partners, from the lone sites."""
        cdef Py_ssize_t j, d = self.sites.d
        if MOST_COMPARISONS // self.n_groups <= MOST_PARTNERS:  # a sample too small to choose from
            for j in range(self.n_groups * self.count):
                self.gaps[j] = <int32_t>below(self.sites.state.stream, self.n_groups - 1)
            return
        with nogil:
            for j in range(self.n_groups):
                self.sites.lone_evidence(j)
                expand_weights(self.sites.mean(), d, self.sites.by_piece + j * self.sites.width)
                self.own_fits[j] = self._fit(j, j)
            for j in range(self.n_groups):
                self._choose_for(j)

    cdef double _fit(self, Py_ssize_t group, Py_ssize_t other) noexcept nogil:
        """The log of a group's site, at another's mean."""
        cdef Py_ssize_t width = self.sites.width
        return dot(self.sites.lone(group), self.sites.by_piece + other * width, width)

    cdef void _choose_for(self, Py_ssize_t group) noexcept nogil:
        cdef double scores[MOST_PARTNERS]
        cdef double score
        cdef Py_ssize_t i, k, gap, other, worst, n_others = self.n_groups - 1
        cdef Py_ssize_t n_tried = min(n_others, MOST_COMPARISONS // self.n_groups)
        for k in range(self.count):
            scores[k] = -INFINITY
        for i in range(n_tried):
            gap = i if n_tried == n_others else below(self.sites.state.stream, n_others)
            other, worst = self._beyond(group, gap), 0
            score = self._fit(group, other) + self._fit(other, group) - self.own_fits[other]
            for k in range(1, self.count):
                if scores[k] < scores[worst]:
                    worst = k
            if score > scores[worst]:
                scores[worst], self.gaps[group * self.count + worst] = score, <int32_t>gap

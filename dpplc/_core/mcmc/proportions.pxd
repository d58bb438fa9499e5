from libc.stdint cimport int32_t

from dpplc._core.kernels.streams cimport Stream
from dpplc._core.kernels.workspace cimport Workspace


cdef extern from "proportions.h" nogil:
    ctypedef struct Table "dp_table":
        ptrdiff_t n_blocks, n_pieces
        float* chances
        float* inverses


cdef struct Hand:
    # Some slots, and the groups that choose among them.
    Py_ssize_t n_slots, n_groups
    const float* chances  # by group and slot
    int32_t* slots  # by group
    float* counts  # by slot, with the groups that never move


cdef class Proportions(Workspace):
    cdef Stream* stream
    cdef Table table
    # By group that is no anchor.
    cdef Py_ssize_t n_free
    cdef int32_t* free
    cdef float* lots
    # By slot.
    cdef int32_t* n_fixed
    cdef int32_t* is_listed
    # By piece, in the order of their anchors.
    cdef int32_t* slot_of
    cdef float* powers  # of γ, from the groups that never move
    cdef float* masses
    cdef float* first_masses
    cdef float* slopes
    cdef float* positions  # two each
    cdef float* momenta

    cdef void redraw(self, const Hand* hand, Stream* stream) noexcept nogil
    cdef void _tabulate(self, const Hand* hand) noexcept nogil
    cdef void _leap(self, const Hand* hand) noexcept nogil
    cdef void _kick(self, float step) noexcept nogil
    cdef double _energy(self) noexcept nogil

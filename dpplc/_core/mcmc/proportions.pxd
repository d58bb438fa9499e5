from libc.stdint cimport int32_t

from dpplc._core.kernels.streams cimport Stream
from dpplc._core.kernels.workspace cimport Workspace


cdef extern from "proportions.h" nogil:
    ctypedef struct ChanceTable "dp_table":
        ptrdiff_t n_blocks, n_pieces
        float* chances
        float* rests
        float* inverses


cdef struct Hand:
    # Some slots, and the groups that choose among them.
    Py_ssize_t n_slots, n_groups
    const float* chances  # by group and slot
    int32_t* slots  # by group
    float* counts  # by slot


cdef class Proportions(Workspace):
    cdef Stream* stream
    cdef ChanceTable table
    # By group that is no anchor.
    cdef Py_ssize_t n_free
    cdef int32_t* free
    cdef float* lots
    # By slot.
    cdef int32_t* place_of  # among the pieces, or −1 if it is empty
    cdef float* logs
    # By piece, in the order of their anchors.
    cdef int32_t* slot_of
    cdef int32_t* anchors
    cdef int32_t* first_free  # the first of those that come after its anchor
    cdef float* masses
    cdef float* first_masses
    cdef float* slopes
    cdef float* positions  # two each
    cdef float* momenta

    cdef void redraw(self, const Hand* hand, Stream* stream) noexcept nogil
    cdef void _tabulate(self, const Hand* hand) noexcept nogil
    cdef void _swap(self, const Hand* hand, Py_ssize_t piece) noexcept nogil
    cdef void _draw_groups(self, const Hand* hand) noexcept nogil
    cdef void _leap(self, const Hand* hand) noexcept nogil
    cdef void _kick(self, float step) noexcept nogil
    cdef double _energy(self) noexcept nogil

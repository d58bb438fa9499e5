"""A module that is compiled against the released capi.pxd and dpplc.h, which lie beside it."""

from dpplc cimport capi

capi.import_dpplc()


def first_normal(seed):
    cdef capi.dpplc_stream* stream = capi.dpplc_stream_new(seed, 0)
    cdef double draw = capi.dpplc_normal(stream)
    capi.dpplc_stream_free(stream)
    return draw

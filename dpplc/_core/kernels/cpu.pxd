# An index into the name_paths arrays of simd/paths.h.
cdef int active_path() noexcept nogil

from cpython.pythread cimport PyThread_type_lock

ctypedef void (*Job)(void* context, Py_ssize_t index, Py_ssize_t worker) noexcept nogil


cdef class WorkerPool:
    cdef readonly Py_ssize_t size
    cdef PyThread_type_lock _counter
    cdef PyThread_type_lock* _go
    cdef PyThread_type_lock* _done
    cdef Job _job
    cdef void* _context
    cdef Py_ssize_t _next, _count

    cdef void run(self, Job job, void* context, Py_ssize_t count) noexcept nogil
    cdef void _work(self, Py_ssize_t worker) noexcept nogil

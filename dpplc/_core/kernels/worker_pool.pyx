"""Lends a pool's threads to a kernel, so that it can share out jobs without the GIL.

Worker 0 is the thread that calls ``run``. Each other worker is a Python thread inside ``serve``.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.pythread cimport (
    NOWAIT_LOCK,
    WAIT_LOCK,
    PyThread_acquire_lock,
    PyThread_allocate_lock,
    PyThread_free_lock,
    PyThread_release_lock,
)

# Waking a thread costs tens of microseconds, so a waiter polls for about that long first.
cdef int POLLS = 20000


cdef void _wait(PyThread_type_lock lock) noexcept nogil:
    cdef int _
    for _ in range(POLLS):
        if PyThread_acquire_lock(lock, NOWAIT_LOCK):
            return
    PyThread_acquire_lock(lock, WAIT_LOCK)


cdef PyThread_type_lock _held_lock() except NULL:
    cdef PyThread_type_lock lock = PyThread_allocate_lock()
    if lock == NULL:
        raise MemoryError
    PyThread_acquire_lock(lock, WAIT_LOCK)
    return lock


cdef class WorkerPool:
    """``size`` workers, for one caller at a time. A worker that nobody serves is passed over."""

    def __init__(self, Py_ssize_t size):
        cdef Py_ssize_t worker
        self._counter = _held_lock()
        PyThread_release_lock(self._counter)
        self._go = <PyThread_type_lock*>PyMem_Malloc(2 * size * sizeof(PyThread_type_lock))
        if self._go == NULL:
            raise MemoryError
        self._done = self._go + size
        self.size = 1
        for worker in range(1, size):
            self._go[worker] = _held_lock()
            self._done[worker] = _held_lock()
            self.size += 1

    def __dealloc__(self):
        cdef Py_ssize_t worker
        if self._counter != NULL:
            PyThread_free_lock(self._counter)
        for worker in range(1, self.size):
            PyThread_free_lock(self._go[worker])
            PyThread_free_lock(self._done[worker])
        PyMem_Free(self._go)

    cdef void run(self, Job job, void* context, Py_ssize_t count) noexcept nogil:
        """Do jobs 0 to count − 1, in any order, and return when all are done."""
        cdef Py_ssize_t index, worker, workers = min(self.size, count // 2)
        if workers <= 1:
            for index in range(count):
                job(context, index, 0)
            return
        self._job, self._context, self._next, self._count = job, context, 0, count
        for worker in range(1, workers):
            PyThread_release_lock(self._go[worker])
        self._work(0)
        for worker in range(1, workers):
            # Taking back an unanswered call spares the wait for a thread that has no core.
            if not PyThread_acquire_lock(self._go[worker], NOWAIT_LOCK):
                _wait(self._done[worker])

    cdef void _work(self, Py_ssize_t worker) noexcept nogil:
        cdef Py_ssize_t index
        while True:
            _wait(self._counter)
            index = self._next
            self._next += 1
            PyThread_release_lock(self._counter)
            if index >= self._count:
                return
            self._job(self._context, index, worker)

    def serve(self, Py_ssize_t worker):
        """Be that worker until ``dismiss``."""
        with nogil:
            while True:
                _wait(self._go[worker])
                if self._job == NULL:
                    break
                self._work(worker)
                PyThread_release_lock(self._done[worker])

    def dismiss(self):
        """Let every worker return. Call it once, and not during a run."""
        cdef Py_ssize_t worker
        self._job = NULL
        for worker in range(1, self.size):
            PyThread_release_lock(self._go[worker])

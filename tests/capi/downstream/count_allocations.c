/* Preloaded over glibc, counts each thread's calls to the allocator. */
#include <stddef.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static __thread long count __attribute__((tls_model("initial-exec")));

long allocations(void) { return count; }

void *malloc(size_t size) { return count++, __libc_malloc(size); }
void *calloc(size_t n, size_t size) { return count++, __libc_calloc(n, size); }
void *realloc(void *old, size_t size) { return count++, __libc_realloc(old, size); }
void *aligned_alloc(size_t edge, size_t size) { return count++, __libc_memalign(edge, size); }
int posix_memalign(void **out, size_t edge, size_t size) {
    return (*out = aligned_alloc(edge, size)) == NULL;
}

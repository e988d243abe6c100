/* The library is named in each host's /etc/ld.so.preload, so setuid programs load it too. */
#undef _FORTIFY_SOURCE
#undef _FILE_OFFSET_BITS
#include "clock.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

_Static_assert(sizeof(long) == 8, "the clock needs a 64-bit system");

/* The C library's function of this name. */
#define REAL(f) ({ static __typeof__(&f) next; next ? next : (next = dlsym(RTLD_NEXT, #f)); })

#pragma GCC visibility push(hidden)
/* Never null: outside a cluster, nothing has been skipped. */
const struct page *page(void);
int64_t now(clockid_t id);
int64_t ahead(clockid_t id);
/* Opens a file without passing through this library. */
int open_plain(const char *path);
#pragma GCC visibility pop

static inline int64_t from_timeval(struct timeval t)
{
	return nanos((struct timespec){t.tv_sec, t.tv_usec * 1000});
}

static inline struct timeval to_timeval(int64_t n)
{
	return (struct timeval){spec(n).tv_sec, spec(n).tv_nsec / 1000};
}

/* Telling the time. */
#include "library.h"

#include <sys/mman.h>
#include <sys/times.h>

int open_plain(const char *path)
{
	return syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
}

const struct page *page(void)
{
	static const struct page none = {.born = NEVER}, *mapped;
	if (!mapped) {
		int saved = errno, fd = open_plain(FOLDER PAGE);
		void *shared = mmap(0, PAGE_SIZE, PROT_READ, MAP_SHARED, fd, 0);
		mapped = shared == MAP_FAILED ? &none : shared;
		close(fd);
		errno = saved;
	}
	return mapped;
}

/* At once, before the program can lose the right to open a file. */
__attribute__((constructor)) static void attach(void)
{
	page();
}

int64_t ahead(clockid_t id)
{
	if (id < 0 || id == CLOCK_PROCESS_CPUTIME_ID || id == CLOCK_THREAD_CPUTIME_ID)
		return 0;
	int date = id == CLOCK_REALTIME || id == CLOCK_REALTIME_COARSE || id == CLOCK_TAI;
	return page()->skipped + (date ? page()->shift : 0);
}

int clock_gettime(clockid_t id, struct timespec *t)
{
	int rc = REAL(clock_gettime)(id, t);
	if (!rc)
		*t = spec(nanos(*t) + ahead(id));
	return rc;
}

int64_t now(clockid_t id)
{
	struct timespec t = {0};
	clock_gettime(id, &t);
	return nanos(t);
}

time_t time(time_t *out)
{
	time_t t = (page()->pinned ?: now(CLOCK_REALTIME)) / NS;
	return out ? *out = t : t;
}

/* Under another name, as glibc's headers disagree on the type of the second argument. */
int time_of_day(struct timeval *t, struct timezone *zone) __asm__("gettimeofday");
int time_of_day(struct timeval *t, struct timezone *zone)
{
	if (t)
		*t = to_timeval(now(CLOCK_REALTIME));
	return zone ? syscall(SYS_gettimeofday, 0, zone) : 0;
}

clock_t times(struct tms *used)
{
	return REAL(times)(used) + page()->skipped / (NS / sysconf(_SC_CLK_TCK));
}

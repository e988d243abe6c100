/* The times of files and processes, which the kernel takes from the machine's clocks. */
#include "library.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <utime.h>

/* A date that a program gives a file is stored this much later, to tell it from the kernel's. */
#define GIVEN (100 * 365 * 86400LL)

#define PASSED(jump) ((jump).stamp <= stamp || (jump).uptime <= uptime)

/* The jumps on either side of a moment. Past the last, `next` is all zeros. */
struct between {
	struct jump last, next;
};

static struct between search(int64_t stamp, int64_t uptime)
{
	int saved = errno, fd = open_plain(FOLDER JUMPS);
	struct jump stretch[STRIDE + 1];
	int64_t low = 0, high = (page()->jumps + STRIDE - 1) / STRIDE, bytes = STRIDE * sizeof *stretch;
	while (high - low > 1) {
		int64_t middle = (low + high) / 2;
		if (middle < MARKS)
			*stretch = page()->marks[middle];
		else if (pread(fd, stretch, sizeof *stretch, middle * bytes) <= 0)
			break;
		*(PASSED(*stretch) ? &low : &high) = middle;
	}
	struct between found = {0};
	int count = pread(fd, stretch, sizeof stretch, low * bytes) / (int) sizeof *stretch;
	for (int i = 0; i < count && !found.next.stamp; i++)
		*(PASSED(stretch[i]) ? &found.last : &found.next) = stretch[i];
	close(fd);
	errno = saved;
	return found;
}

/* Returns what had been skipped at this file's stamp, or else this uptime. Files and processes
 * that are looked at together were mostly made together, so the last answer is kept. */
static int64_t skipped_at(int64_t stamp, int64_t uptime)
{
	static struct between kept;
	static _Atomic int in_use;
	int64_t skipped = page()->skipped;
	if (PASSED(page()->latest))
		return skipped;
	if (atomic_exchange(&in_use, 1))
		return search(stamp, uptime).last.skipped;
	if (!PASSED(kept.last) || PASSED(kept.next))
		kept = search(stamp, uptime);
	skipped = kept.last.skipped;
	in_use = 0;
	return skipped;
}

static struct timespec shown(struct timespec stamp)
{
	int64_t n = nanos(stamp);
	if (n < page()->born)
		return stamp;
	if (stamp.tv_sec - GIVEN >= page()->born / NS)
		return (struct timespec){stamp.tv_sec - GIVEN, stamp.tv_nsec};
	return spec(n + page()->shift + skipped_at(n, -1));
}

static int show(int failed, struct stat *s)
{
	if (!failed) {
		int64_t changed = nanos(s->st_ctim);
		s->st_ctim = shown(s->st_ctim);
		s->st_mtim = nanos(s->st_mtim) == changed ? s->st_ctim : shown(s->st_mtim);
		s->st_atim = nanos(s->st_atim) == changed ? s->st_ctim : shown(s->st_atim);
	}
	return failed;
}

/* The kernel is asked directly, since glibc before 2.33 has these functions under other names. */
#define STAT(name, parameters, arguments...) \
	int name##_ parameters __asm__(#name); \
	int name##_ parameters { return show(syscall(arguments), s); }
#define STATS(by_path, by_link, by_fd, by_folder, version...) \
	STAT(by_path, (version const char *path, struct stat *s), SYS_newfstatat, AT_FDCWD, path, s, 0) \
	STAT(by_link, (version const char *path, struct stat *s), SYS_newfstatat, AT_FDCWD, path, s, \
	     AT_SYMLINK_NOFOLLOW) \
	STAT(by_fd, (version int fd, struct stat *s), SYS_fstat, fd, s) \
	STAT(by_folder, (version int at, const char *path, struct stat *s, int flags), \
	     SYS_newfstatat, at, path, s, flags)
STATS(stat, lstat, fstat, fstatat)
STATS(stat64, lstat64, fstat64, fstatat64)
STATS(__xstat, __lxstat, __fxstat, __fxstatat, int version __attribute__((unused)), )
STATS(__xstat64, __lxstat64, __fxstat64, __fxstatat64, int version __attribute__((unused)), )

int statx(int at, const char *path, int flags, unsigned mask, struct statx *s)
{
	int failed = REAL(statx)(at, path, flags, mask, s);
	struct statx_timestamp *stamps[] = {&s->stx_atime, &s->stx_btime, &s->stx_ctime, &s->stx_mtime};
	for (int i = 0; i < 4 && !failed; i++) {
		struct timespec t = shown((struct timespec){stamps[i]->tv_sec, stamps[i]->tv_nsec});
		stamps[i]->tv_sec = t.tv_sec, stamps[i]->tv_nsec = t.tv_nsec;
	}
	return failed;
}

static int set_times(int at, const char *path, const struct timespec *given, int flags)
{
	struct timespec stored[2];
	for (int i = 0; i < 2 && given; i++) {
		stored[i] = given[i];
		if (given[i].tv_nsec < NS && given[i].tv_sec >= page()->born / NS)
			stored[i].tv_sec += GIVEN;
	}
	return syscall(SYS_utimensat, at, path, given ? stored : 0, flags);
}

int utimensat(int at, const char *path, const struct timespec given[2], int flags)
{
	return set_times(at, path, given, flags);
}

int futimens(int fd, const struct timespec given[2])
{
	return set_times(fd, 0, given, 0);
}

#define BOTH(t) ((t) ? (struct timespec[]){spec(from_timeval(t[0])), spec(from_timeval(t[1]))} : 0)

int utimes(const char *path, const struct timeval given[2])
{
	return set_times(AT_FDCWD, path, BOTH(given), 0);
}

int futimes(int fd, const struct timeval given[2])
{
	return set_times(fd, 0, BOTH(given), 0);
}

int utime(const char *path, const struct utimbuf *given)
{
	return utimes(path, given ? (struct timeval[]){{given->actime, 0}, {given->modtime, 0}} : 0);
}

/* If this file of /proc tells a time, replaces `fd` with a copy that tells the cluster's. */
static void retell(const char *path, int fd)
{
	if (fd < 0 || strncmp(path, "/proc/", 6) || !(page()->skipped || page()->shift))
		return;
	int uptime = !strcmp(path, "/proc/uptime"), boot = !strcmp(path, "/proc/stat");
	if (boot ? !page()->shift : !uptime && strcmp(strrchr(path, '/'), "/stat"))
		return;
	char text[boot ? 1 << 18 : 2048], *field = text, *rest;
	struct stat original;
	int saved = errno, size = pread(fd, text, sizeof text - 1, 0), copy;
	text[MAX(size, 0)] = 0;
	if (!uptime) /* a process's start is the twentieth field after its name */
		field = boot ? strstr(text, "\nbtime") : strrchr(text, ')');
	for (int blanks = uptime ? 0 : boot ? 1 : 20; field && blanks; blanks--)
		field = strchr(field, ' '), field += field != 0;
	if (size > 0 && field && !syscall(SYS_fstat, fd, &original) && (copy = memfd_create("proc", 0)) >= 0) {
		long long value = strtoll(field, &rest, 10), tick = NS / sysconf(_SC_CLK_TCK);
		if (uptime) {
			value = now(CLOCK_BOOTTIME) / (NS / 100);
			dprintf(copy, "%lld.%02lld%s", value / 100, value % 100, rest + strlen(".00"));
		} else {
			value += boot ? page()->shift / NS : skipped_at(-1, (value + 1) * tick - 1) / tick;
			dprintf(copy, "%.*s%lld%s", (int) (field - text), text, value, rest);
		}
		/* A MoM, which is root, learns a process's owner from this file's. */
		int refused __attribute__((unused)) = fchown(copy, original.st_uid, original.st_gid);
		lseek(copy, 0, SEEK_SET);
		dup3(copy, fd, fcntl(fd, F_GETFD) & FD_CLOEXEC ? O_CLOEXEC : 0);
		close(copy);
	}
	errno = saved;
}

int open(const char *path, int flags, ...)
{
	va_list more;
	va_start(more, flags);
	int fd = REAL(open)(path, flags, va_arg(more, int));
	va_end(more);
	retell(path, fd);
	return fd;
}

FILE *fopen(const char *path, const char *mode)
{
	FILE *file = REAL(fopen)(path, mode);
	retell(path, file ? fileno(file) : -1);
	return file;
}

int open64(const char *path, int flags, ...) __attribute__((alias("open")));
FILE *fopen64(const char *path, const char *mode) __attribute__((alias("fopen")));

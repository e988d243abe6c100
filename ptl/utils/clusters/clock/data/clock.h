/* What the keeper of a cluster's clock shares with the library in each of the cluster's processes. */
#define _GNU_SOURCE
#include <stdint.h>
#include <time.h>

#define NS 1000000000LL
#define NEVER INT64_MAX
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* The keeper's files. Each host sees its folder here. */
#define FOLDER "/run/ptl/"
#define PAGE "clock.page"
#define JUMPS "clock.jumps"
#define SOCKET "clock.socket"

/* The kernel dates files and processes by the machine's clocks. This tells what had been skipped. */
struct jump {
	int64_t stamp, uptime, skipped;
};

/* Times are in nanoseconds. Only the keeper writes. */
struct page {
	int64_t born;            /* the machine's date when the clock began */
	int64_t shift;           /* added to dates, to begin at a chosen one */
	_Atomic int64_t skipped; /* added to every clock; it only grows */
	_Atomic int64_t pinned;  /* the date that time() gives, unless this is 0 */
	_Atomic int64_t jumps;   /* the number of records in JUMPS */
	struct jump latest;      /* the last of them */
	struct jump marks[];     /* the first of each STRIDE. All of JUMPS would swell a job's vmem */
};
#define STRIDE 128
#define MARKS 1000
#define PAGE_SIZE (sizeof(struct page) + MARKS * sizeof(struct jump))

/* One request on a connection of its own. `when` and `until` are on the cluster's monotonic clock.
 * ptl/lib/cluster/clock.py makes the last three. */
enum kind {
	WAIT,  /* hang up at `when` */
	WATCH, /* don't pass `when` until the caller hangs up */
	ALARM, /* send SIGALRM at `when` and each `span` after; answer with the last such request */
	PEEK,  /* answer with that alone */
	HOLD,  /* don't jump before `when`, while the caller lives: it has a timer of the kernel's */
	RUN,   /* time is skipped only while such a connection is open */
	REST,  /* answer at the first rest from `when` on; hang up at `until`, or after a real `span` */
	LEAP,  /* at the next rest move the clock by `span`, past any deadline; pin the date `when`; answer */
};
struct request {
	int64_t kind, when, until, span;
};

/* Saturating, since "for ever" is often written as the largest time. */
static inline int64_t nanos(struct timespec t)
{
	return t.tv_sec > NEVER / NS - 1 ? NEVER - NS : t.tv_sec * NS + t.tv_nsec;
}

static inline struct timespec spec(int64_t n)
{
	return (struct timespec){n / NS - (n % NS < 0), (n % NS + NS) % NS};
}

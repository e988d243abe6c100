/* The keeper of a cluster's clock: it ends timed waits, and jumps to the next whenever all is at rest.
 *
 * It is the first process of a namespace that holds the cluster's hosts, and runs in the folder that
 * they share, with its own /proc mounted on ./proc. It prints its first argument when it is ready,
 * and ends with its input. A second argument is the date to begin at, in seconds since 1970.
 */
#include "keeper.h"

#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

/* While the cluster is busy, it is looked at this often, and after requests. The longer it has been
 * busy, and the more a look costs, the longer the next is put off. */
#define PUT_OFF 8
#define FIRST_PAUSE (NS / 5000)
#define LONGEST_PAUSE (NS / 250)
#define UNREAD -1

/* A request. An ALARM or a HOLD belongs to a process, and outlives its connection. */
static struct entry {
	struct request asked;
	int fd, pid;
	int64_t patience; /* when a REST, a LEAP or a late WATCH is given up, on the machine's clock */
} *entries;
static int count, history, watched;
static struct page *page;

int64_t machine(clockid_t id)
{
	struct timespec t;
	clock_gettime(id, &t);
	return nanos(t);
}

static int64_t now(void)
{
	return machine(CLOCK_MONOTONIC) + page->skipped;
}

void *grown(void *items, int used, size_t size)
{
	if (!(items = realloc(items, (used / 64 + 1) * 64 * size)))
		err(1, "realloc");
	return items;
}

/* Dates a file, and returns that date. Where the kernel can, it dates a file that has just been
 * looked at to the nanosecond, and no file earlier from then on. */
static int64_t stamp(void)
{
	struct stat status;
	futimens(history, 0);
	fstat(history, &status);
	return nanos(status.st_mtim);
}

/* Returns 0 if the date of files has yet to tick: those before and after a jump must differ. */
static int jump(int64_t span)
{
	static int64_t wanted; /* a date that is later than every file's */
	static int64_t since;
	if (!wanted || machine(CLOCK_MONOTONIC) - since > NS / 50)
		wanted = stamp() + 1, since = machine(CLOCK_MONOTONIC);
	struct jump record = {stamp(), machine(CLOCK_BOOTTIME), page->skipped + span};
	if (record.stamp < wanted)
		return 0;
	wanted = 0;
	if (write(history, &record, sizeof record) != sizeof record)
		err(1, JUMPS);
	if (page->jumps % STRIDE == 0 && page->jumps / STRIDE < MARKS)
		page->marks[page->jumps / STRIDE] = record;
	page->jumps++;
	page->latest = record;
	page->skipped = record.skipped;
	return 1;
}

/* Entries are walked from the last to the first, so that this is safe on the way. */
static void drop(struct entry *entry)
{
	close(entry->fd);
	*entry = entries[--count];
}
#define EACH(entry) for (struct entry *entry = entries + count; entry-- > entries;)

static void answer(struct entry *entry, struct request request)
{
	send(entry->fd, &request, sizeof request, MSG_NOSIGNAL);
}

static struct entry *alarm_of(int pid)
{
	EACH(entry)
		if (entry->fd < 0 && entry->pid == pid && entry->asked.kind == ALARM)
			return entry;
	return 0;
}

/* Takes in a connection's request, or notices that the caller has hung up. */
static void hear(struct entry *entry)
{
	struct ucred caller;
	if (entry->asked.kind != UNREAD || recv(entry->fd, &entry->asked, sizeof entry->asked, 0) <= 0)
		return drop(entry);
	int kind = entry->asked.kind;
	if (kind == WAIT || kind == WATCH)
		return;
	getsockopt(entry->fd, SOL_SOCKET, SO_PEERCRED, &caller, &(socklen_t){sizeof caller});
	entry->pid = caller.pid;
	entry->patience = machine(CLOCK_MONOTONIC) + (kind == REST ? entry->asked.span : NS);
	if (kind == ALARM || kind == PEEK) {
		struct entry *old = alarm_of(entry->pid);
		answer(entry, old ? old->asked : (struct request){.when = NEVER});
		if (old && kind == ALARM)
			old->asked = entry->asked;
		if (old || kind == PEEK)
			return drop(entry);
	}
	if (kind == ALARM || kind == HOLD)
		close(entry->fd), entry->fd = -1;
}

static void watch(int fd)
{
	epoll_ctl(watched, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.fd = fd}});
}

/* Waits for at most `pause`, and takes in what has come. Returns whether anything has. */
static int listen_for(int listener, int64_t pause)
{
	struct timespec longest = spec(pause);
	if (pause > 0 && ppoll(&(struct pollfd){watched, POLLIN, 0}, 1, &longest, 0) <= 0)
		return 0;
	struct epoll_event events[64];
	int ready = epoll_wait(watched, events, 64, 0), calling = 0, fd;
	for (int i = 0; i < ready; i++) {
		if (events[i].data.fd == STDIN_FILENO)
			exit(0);
		calling |= events[i].data.fd == listener;
		EACH(entry)
			if (entry->fd == events[i].data.fd)
				hear(entry);
	}
	if (calling && (fd = accept(listener, 0, 0)) >= 0) {
		watch(fd);
		entries = grown(entries, count, sizeof *entries);
		entries[count++] = (struct entry){{.kind = UNREAD}, .fd = fd};
	}
	return ready > 0;
}

/* What is to come. */
struct outlook {
	int64_t next;  /* the nearest deadline */
	int64_t pause; /* how long the keeper may sleep */
	int runs, held, asked;
};

/* Ends what is due. */
static struct outlook ring(void)
{
	struct outlook ahead = {.next = NEVER, .pause = 3600 * NS};
	int64_t at = now(), real = machine(CLOCK_MONOTONIC);
	EACH(entry) {
		struct request *asked = &entry->asked;
		int kind = asked->kind;
		int64_t due = kind == REST ? asked->until : kind == UNREAD || kind >= RUN ? NEVER : asked->when;
		int orphan = entry->fd < 0 && ((kind == ALARM && due == NEVER) || kill(entry->pid, 0));
		if (kind == ALARM && due <= at && !orphan) {
			kill(entry->pid, SIGALRM);
			due = asked->when = asked->span ? at + asked->span - (at - due) % asked->span : NEVER;
		}
		if (kind == WATCH && due <= at && !entry->patience)
			entry->patience = real + NS / 10;
		if (orphan || (due <= at && kind != WATCH) || (kind == REST && entry->patience <= real)) {
			drop(entry);
			continue;
		}
		if (kind == WATCH && due <= at && entry->patience <= real)
			continue; /* its slice is long over, so it is awake or has been stopped */
		ahead.next = MIN(ahead.next, due);
		ahead.pause = MIN(ahead.pause, due > at ? due - at : NEVER);
		ahead.runs |= kind == RUN;
		ahead.held |= kind == HOLD || due <= at;
		ahead.asked |= kind == REST || kind == LEAP;
	}
	return ahead;
}

/* Answers those who wait for a rest. Returns whether there were any. */
static int tell_rest(int rests)
{
	int before = count;
	EACH(entry) {
		struct request *asked = &entry->asked;
		int overdue = entry->patience <= machine(CLOCK_MONOTONIC);
		int leaps = asked->kind == LEAP && ((rests && births_dated()) || overdue) && jump(asked->span);
		if (leaps)
			page->pinned = asked->when;
		struct entry *limit = leaps ? alarm_of(entry->pid) : 0;
		if (limit && limit->asked.when != NEVER) /* a leap is not held against a test's limit */
			limit->asked.when += asked->span;
		if (leaps || (asked->kind == REST && rests && asked->when <= now()))
			answer(entry, *asked), drop(entry);
	}
	return count < before;
}

static int set_up(const char *start)
{
	struct rlimit files;
	getrlimit(RLIMIT_NOFILE, &files);
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
	/* Being woken by a request must not keep its sender from falling asleep. */
	sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
	signal(SIGCHLD, SIG_IGN);
	umask(0);
	int fd = open(PAGE, O_RDWR | O_CREAT, 0644), listener = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un address = {AF_UNIX, SOCKET};
	if ((history = open(JUMPS, O_WRONLY | O_CREAT, 0644)) < 0 || ftruncate(fd, PAGE_SIZE) ||
	    (page = mmap(0, PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0)) == MAP_FAILED ||
	    bind(listener, (void *) &address, sizeof address) || listen(listener, SOMAXCONN))
		err(1, "cannot make the clock's files");
	watched = epoll_create1(0);
	watch(STDIN_FILENO);
	watch(listener);
	page->born = stamp();
	page->shift = start ? atoll(start) * NS - page->born : 0;
	return listener;
}

int main(int argc, char **argv)
{
	int listener = set_up(argc > 2 ? argv[2] : 0);
	puts(argv[1]);
	fflush(stdout);
	for (int64_t pause = FIRST_PAUSE, sleep = 0, rested = 0, due = 0;;) {
		int heard = listen_for(listener, sleep);
		while (heard && listen_for(listener, 0))
			;
		struct outlook ahead = ring();
		sleep = ahead.pause;
		if (!ahead.runs && !ahead.asked)
			continue;
		int64_t real = machine(CLOCK_MONOTONIC);
		if (real < due) {
			sleep = MIN(sleep, due - real);
			continue;
		}
		int64_t used = machine(CLOCK_THREAD_CPUTIME_ID);
		int rests = at_rest();
		used = machine(CLOCK_THREAD_CPUTIME_ID) - used;
		rested = rests ? real : rested;
		due = real + MIN((real - rested) / PUT_OFF, MAX(LONGEST_PAUSE, used * PUT_OFF * PUT_OFF));
		/* A deadline may have been sent just before its sender fell asleep. */
		if (rests && listen_for(listener, 0)) {
			sleep = 0;
			continue;
		}
		int skips = rests && ahead.runs && !ahead.held && ahead.next != NEVER && deadlines_known();
		int64_t span = ahead.next - now();
		if (tell_rest(rests) || (skips && (span <= 0 || (births_dated() && jump(span)))))
			ahead = ring(), pause = FIRST_PAUSE;
		else if (!heard)
			pause = MIN(2 * pause, LONGEST_PAUSE);
		sleep = MIN(ahead.pause, pause);
	}
}

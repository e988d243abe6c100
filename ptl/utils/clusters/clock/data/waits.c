/* Timed waits and alarms: each tells the keeper its deadline, and the keeper ends it. */
#include "library.h"

#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/timerfd.h>
#include <sys/un.h>

/* A wait that no descriptor can end looks at the clock this often. */
#define SLICE (NS / 100)
#define MS(n) ((n) * 1000000LL)

/* sshd's sandbox kills a process that makes a socket. No request waits on a timer of sshd's. */
static int is_sshd;

__attribute__((constructor)) static void read_name(void)
{
	is_sshd = !strncmp(program_invocation_short_name, "sshd", 4);
}

static int takes_part(void)
{
	return page()->born != NEVER && !is_sshd;
}

static int64_t after(int64_t span)
{
	int64_t at = now(CLOCK_MONOTONIC);
	return at + MIN(span, NEVER - 1 - at);
}

static int64_t left(int64_t deadline)
{
	int64_t span = deadline - now(CLOCK_MONOTONIC);
	return MAX(span, 0);
}

static int64_t deadline_of(clockid_t id, const struct timespec *t)
{
	int64_t span = nanos(*t) - now(id);
	return after(MAX(span, 0));
}

static int valid(const struct timespec *t)
{
	return t && t->tv_sec >= 0 && t->tv_nsec >= 0 && t->tv_nsec < NS;
}

/* Returns the connection, or -1. */
static int tell(struct request request)
{
	static const struct sockaddr_un keeper = {AF_UNIX, FOLDER SOCKET};
	int saved = errno, fd = takes_part() ? socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0) : -1;
	if (fd >= 0 && (TEMP_FAILURE_RETRY(connect(fd, (void *) &keeper, sizeof keeper)) ||
			send(fd, &request, sizeof request, MSG_NOSIGNAL) < 0))
		close(fd), fd = -1;
	errno = saved;
	return fd;
}

static void hang_up(int *fd)
{
	int saved = errno;
	if (*fd >= 0) /* another thread may have forked, so closing is not enough */
		shutdown(*fd, SHUT_RDWR), close(*fd);
	errno = saved;
}
#define CONNECTION __attribute__((cleanup(hang_up))) int

/* One unbroken wait, with signals held back until it begins. A wait in slices would lose a
 * signal that came between two of them. */
static int block(struct pollfd *fds, nfds_t n, int64_t deadline, const sigset_t *mask)
{
	sigset_t all, usual;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &usual);
	mask = mask ? mask : &usual;
	int ready = REAL(ppoll)(fds, n, &(struct timespec){0}, mask);
	while (!ready && left(deadline)) {
		CONNECTION keeper = tell((struct request){WAIT, .when = deadline});
		struct pollfd with[n + 1];
		for (nfds_t i = 0; i <= n; i++)
			with[i] = i < n ? fds[i] : (struct pollfd){keeper, POLLIN, 0};
		struct timespec longest = spec(left(deadline));
		ready = REAL(ppoll)(with, n + 1, &longest, mask);
		ready -= ready > 0 && with[n].revents;
		for (nfds_t i = 0; i < n; i++)
			fds[i].revents = with[i].revents;
	}
	pthread_sigmask(SIG_SETMASK, &usual, 0);
	return ready;
}

int ppoll(struct pollfd *fds, nfds_t n, const struct timespec *t, const sigset_t *mask)
{
	if (!valid(t) || !nanos(*t) || !takes_part())
		return REAL(ppoll)(fds, n, t, mask);
	return block(fds, n, after(nanos(*t)), mask);
}

int poll(struct pollfd *fds, nfds_t n, int ms)
{
	return ms > 0 && takes_part() ? block(fds, n, after(MS(ms)), 0) : REAL(poll)(fds, n, ms);
}

/* What programs call that were built with _FORTIFY_SOURCE. */
int __poll_chk(struct pollfd *fds, nfds_t n, int ms) __attribute__((alias("poll")));
int __ppoll_chk(struct pollfd *fds, nfds_t n, const struct timespec *t, const sigset_t *mask)
	__attribute__((alias("ppoll")));

int epoll_pwait(int fd, struct epoll_event *events, int n, int ms, const sigset_t *mask)
{
	int64_t deadline = after(MS(ms));
	int ready = REAL(epoll_pwait)(fd, events, n, MIN(ms, 0), mask);
	while (!ready && (ready = block(&(struct pollfd){fd, POLLIN, 0}, 1, deadline, mask)) > 0)
		ready = REAL(epoll_pwait)(fd, events, n, 0, mask);
	return ready;
}

int epoll_wait(int fd, struct epoll_event *events, int n, int ms)
{
	return epoll_pwait(fd, events, n, ms, 0);
}

static int select_until(int n, fd_set *sets[3], int64_t deadline, const sigset_t *mask)
{
	static const short asked[] = {POLLIN, POLLOUT, POLLPRI};
	static const short heard[] = {POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI};
	struct pollfd fds[n + 1];
	int count = 0, ready = 0;
	for (int fd = 0; fd < n; fd++) {
		fds[count] = (struct pollfd){fd, 0, 0};
		for (int set = 0; set < 3; set++)
			fds[count].events |= sets[set] && FD_ISSET(fd, sets[set]) ? asked[set] : 0;
		count += fds[count].events != 0;
	}
#define READY(each, set) ((each).events & asked[set] && (each).revents & heard[set])
	do {
		if (block(fds, count, deadline, mask) < 0)
			return -1;
		for (int i = 0; i < count; i++) {
			if (fds[i].revents & POLLNVAL)
				return errno = EBADF, -1;
			ready += READY(fds[i], 0) + READY(fds[i], 1) + READY(fds[i], 2);
		}
	} while (!ready && left(deadline));
	for (int i = 0; i < count; i++)
		for (int set = 0; set < 3; set++)
			if (sets[set] && !READY(fds[i], set))
				FD_CLR(fds[i].fd, sets[set]);
	return ready;
}

/* The kernel reads no further in a set than the process has descriptors, and programs lean on it. */
static int within_table(int n)
{
	char text[4096] = "", *size;
	CONNECTION fd = n > FD_SETSIZE ? open_plain("/proc/self/status") : -1;
	if (fd < 0 || read(fd, text, sizeof text - 1) < 0 || !(size = strstr(text, "FDSize:")))
		return n;
	return MIN(n, atoi(size + strlen("FDSize:")));
}

int select(int n, fd_set *r, fd_set *w, fd_set *x, struct timeval *t)
{
	if (!t || n < 0 || from_timeval(*t) <= 0 || !takes_part())
		return REAL(select)(n, r, w, x, t);
	int64_t deadline = after(from_timeval(*t));
	int ready = select_until(within_table(n), (fd_set *[]){r, w, x}, deadline, 0);
	*t = to_timeval(left(deadline));
	return ready;
}

int pselect(int n, fd_set *r, fd_set *w, fd_set *x, const struct timespec *t, const sigset_t *mask)
{
	if (!valid(t) || n < 0 || !nanos(*t) || !takes_part())
		return REAL(pselect)(n, r, w, x, t, mask);
	return select_until(within_table(n), (fd_set *[]){r, w, x}, after(nanos(*t)), mask);
}

int clock_nanosleep(clockid_t id, int flags, const struct timespec *t, struct timespec *rest)
{
	if (!valid(t) || id < 0 || id == CLOCK_PROCESS_CPUTIME_ID || !takes_part())
		return REAL(clock_nanosleep)(id, flags, t, rest);
	int64_t deadline = flags & TIMER_ABSTIME ? deadline_of(id, t) : after(nanos(*t));
	int interrupted = block(0, 0, deadline, 0);
	if (interrupted && rest && !(flags & TIMER_ABSTIME))
		*rest = spec(left(deadline));
	return interrupted ? EINTR : 0;
}

int nanosleep(const struct timespec *t, struct timespec *rest)
{
	int error = clock_nanosleep(CLOCK_MONOTONIC, 0, t, rest);
	return error ? errno = error, -1 : 0;
}

unsigned sleep(unsigned seconds)
{
	struct timespec t = {seconds, 0};
	return nanosleep(&t, &t) ? t.tv_sec : 0;
}

int usleep(useconds_t micros)
{
	struct timespec t = spec(micros * 1000LL);
	return nanosleep(&t, 0);
}

/* When the next slice ends, on one of the machine's clocks. */
static struct timespec slice(clockid_t id, int64_t deadline)
{
	int64_t span = left(deadline);
	struct timespec t;
	REAL(clock_gettime)(id, &t);
	return spec(nanos(t) + MIN(span, SLICE));
}

int sem_clockwait(sem_t *semaphore, clockid_t id, const struct timespec *t)
{
	int64_t deadline = deadline_of(id, t);
	CONNECTION keeper = tell((struct request){WATCH, .when = deadline});
	for (;;) {
		struct timespec end = slice(CLOCK_REALTIME, deadline);
		int failed = REAL(sem_timedwait)(semaphore, &end);
		if (!failed || errno != ETIMEDOUT || !left(deadline))
			return failed;
	}
}

int sem_timedwait(sem_t *semaphore, const struct timespec *t)
{
	return sem_clockwait(semaphore, CLOCK_REALTIME, t);
}

int sigtimedwait(const sigset_t *signals, siginfo_t *info, const struct timespec *t)
{
	if (!valid(t) || !nanos(*t))
		return REAL(sigtimedwait)(signals, info, t);
	int64_t deadline = after(nanos(*t));
	CONNECTION keeper = tell((struct request){WATCH, .when = deadline});
	for (;;) {
		struct timespec span = spec(MIN(left(deadline), SLICE));
		int number = REAL(sigtimedwait)(signals, info, &span);
		if (number > 0 || errno != EAGAIN || !left(deadline))
			return number;
	}
}

/* The end of a slice passes for a spurious waking, after which callers look and wait again. */
#define CONDITION(id, call) ({ \
	int64_t deadline = deadline_of(id, t); \
	CONNECTION keeper = tell((struct request){WATCH, .when = deadline}); \
	struct timespec end = slice(id, deadline); \
	int error = call; \
	error == ETIMEDOUT && left(deadline) ? 0 : error; })

int pthread_cond_timedwait(pthread_cond_t *cond, pthread_mutex_t *mutex, const struct timespec *t)
{
	/* Where this function has two versions, dlsym may find the old one. */
	static __typeof__(&pthread_cond_timedwait) next;
	if (!next && !(next = dlvsym(RTLD_NEXT, "pthread_cond_timedwait", "GLIBC_2.3.2")))
		next = REAL(pthread_cond_timedwait);
	/* A condition doesn't tell its clock; but dates and uptimes are decades apart. */
	int date = nanos(*t) > now(CLOCK_REALTIME) / 2 + now(CLOCK_MONOTONIC) / 2;
	return CONDITION(date ? CLOCK_REALTIME : CLOCK_MONOTONIC, next(cond, mutex, &end));
}

int pthread_cond_clockwait(pthread_cond_t *cond, pthread_mutex_t *mutex, clockid_t id,
			   const struct timespec *t)
{
	return CONDITION(id, REAL(pthread_cond_clockwait)(cond, mutex, id, &end));
}

/* The keeper has the alarms, by process. So an alarm outlasts exec, and a child has none. */
static int ask_alarm(struct request request, struct itimerval *old)
{
	CONNECTION keeper = tell(request);
	if (keeper < 0 || TEMP_FAILURE_RETRY(recv(keeper, &request, sizeof request, 0)) <= 0)
		return 0;
	int64_t remains = request.when == NEVER ? 0 : MAX(left(request.when), 1000);
	if (old)
		*old = (struct itimerval){to_timeval(request.span), to_timeval(remains)};
	return 1;
}

int setitimer(__itimer_which_t which, const struct itimerval *timer, struct itimerval *old)
{
	if (which == ITIMER_REAL && timer) {
		int64_t first = from_timeval(timer->it_value), each = from_timeval(timer->it_interval);
		struct request request = {ALARM, first ? after(first) : NEVER, .span = first ? each : 0};
		if (first >= 0 && each >= 0 && ask_alarm(request, old))
			return 0;
	}
	return REAL(setitimer)(which, timer, old);
}

int getitimer(__itimer_which_t which, struct itimerval *timer)
{
	int answered = which == ITIMER_REAL && ask_alarm((struct request){.kind = PEEK}, timer);
	return answered ? 0 : REAL(getitimer)(which, timer);
}

unsigned alarm(unsigned seconds)
{
	struct itimerval old = {0};
	setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {seconds, 0}}, &old);
	int64_t remains = from_timeval(old.it_value);
	return remains ? MAX((remains + NS / 2) / NS, 1) : 0;
}

/* Other timers stay with the kernel, and time passes at its own pace while one may be running. */
static struct itimerspec hold(struct itimerspec timer, int absolute)
{
	if (nanos(timer.it_value)) {
		int date = nanos(timer.it_value) > now(CLOCK_REALTIME) / 2 + now(CLOCK_MONOTONIC) / 2;
		clockid_t id = date ? CLOCK_REALTIME : CLOCK_MONOTONIC;
		int64_t first = absolute ? deadline_of(id, &timer.it_value) : after(nanos(timer.it_value));
		CONNECTION keeper = tell((struct request){HOLD, .when = nanos(timer.it_interval) ? NEVER : first});
		if (absolute)
			timer.it_value = spec(MAX(nanos(timer.it_value) - ahead(id), 1));
	}
	return timer;
}

/* The timer starts later than the first hold, which would therefore end too soon. */
#define SET(call, absolute) ({ \
	struct itimerspec asked = *timer, real = hold(asked, absolute); \
	int failed = call; \
	hold(asked, absolute); \
	failed; })

int timer_settime(timer_t id, int flags, const struct itimerspec *timer, struct itimerspec *old)
{
	return SET(REAL(timer_settime)(id, flags, &real, old), flags & TIMER_ABSTIME);
}

int timerfd_settime(int fd, int flags, const struct itimerspec *timer, struct itimerspec *old)
{
	return SET(REAL(timerfd_settime)(fd, flags, &real, old), flags & TFD_TIMER_ABSTIME);
}

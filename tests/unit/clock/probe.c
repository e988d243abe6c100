/* Waits for an hour in one of the C library's ways, and prints how the wait ended, and after how long.
 *
 * Usage: probe WAY [signal]. With the second argument, a child sends a signal after a minute.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <time.h>
#include <unistd.h>

#define HOUR 3600

static double now(void)
{
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

static struct timespec *in_an_hour(clockid_t id)
{
	static struct timespec t;
	clock_gettime(id, &t);
	t.tv_sec += HOUR;
	return &t;
}

static int condition(clockid_t id, int own)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	pthread_condattr_t attributes;
	pthread_cond_t cond;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, own ? id : CLOCK_REALTIME);
	pthread_cond_init(&cond, &attributes);
	pthread_mutex_lock(&mutex);
	struct timespec *end = in_an_hour(id);
	int error = 0;
	while (!error)
		error = own ? pthread_cond_timedwait(&cond, &mutex, end)
			    : pthread_cond_clockwait(&cond, &mutex, id, end);
	return error;
}

/* Returns the wait's error, or 0. */
static int wait_by(const char *way)
{
	struct timespec hour = {HOUR, 0};
	struct epoll_event event;
	sigset_t all, none, other;
	sem_t semaphore;
	sigfillset(&all), sigemptyset(&none), sigemptyset(&other), sigaddset(&other, SIGUSR2);
	sem_init(&semaphore, 0, 0);
	/* As in a MoM, a wait that takes a mask is the only place where a signal is let in. */
#define MASKED(call) (sigprocmask(SIG_BLOCK, &all, 0), call)
#define GIVES(name, call) if (!strcmp(way, name)) return call
#define SETS(name, call) GIVES(name, (call) ? errno : 0)
	SETS("sleep", sleep(HOUR));
	SETS("usleep", usleep(HOUR * 1000000U));
	SETS("nanosleep", nanosleep(&hour, 0));
	GIVES("clock_nanosleep", clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, in_an_hour(CLOCK_REALTIME), 0));
	SETS("select", select(0, 0, 0, 0, &(struct timeval){HOUR, 0}));
	SETS("pselect", MASKED(pselect(0, 0, 0, 0, &hour, &none)));
	SETS("poll", poll(0, 0, HOUR * 1000));
	SETS("ppoll", MASKED(ppoll(0, 0, &hour, &none)));
	SETS("epoll_wait", epoll_wait(epoll_create1(0), &event, 1, HOUR * 1000));
	SETS("epoll_pwait", MASKED(epoll_pwait(epoll_create1(0), &event, 1, HOUR * 1000, &none)));
	SETS("sem_timedwait", sem_timedwait(&semaphore, in_an_hour(CLOCK_REALTIME)));
	SETS("sem_clockwait", sem_clockwait(&semaphore, CLOCK_MONOTONIC, in_an_hour(CLOCK_MONOTONIC)));
	SETS("sigtimedwait", sigtimedwait(&other, 0, &hour));
	GIVES("cond_by_date", condition(CLOCK_REALTIME, 1));
	GIVES("cond_by_uptime", condition(CLOCK_MONOTONIC, 1));
	GIVES("cond_clockwait", condition(CLOCK_MONOTONIC, 0));
	return EINVAL;
}

/* Signals at the worst moment: should the parent wake to look at the clock, just then. */
static void signal_parent(void)
{
	char text[512];
	int parent = getppid();
	sprintf(text, "/proc/%d/status", parent);
	int status = open(text, O_RDONLY);
	sleep(60);
	memset(text, 0, sizeof text);
	for (double end = now() + 0.03; now() < end && !strstr(text, "State:\tR");)
		if (pread(status, text, sizeof text - 1, 0) < 0)
			break;
	kill(parent, SIGUSR1);
	_exit(0);
}

static void notice(int number)
{
}

int main(int argc, char **argv)
{
	double start = now();
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = notice}, 0);
	if (argc > 2 && !fork())
		signal_parent();
	int error = wait_by(argv[1]);
	printf("[%d, %.9f, %d]\n", error, now() - start, geteuid());
	return 0;
}

/* Whether the cluster is at rest: no thread runs or wants to, and no packet is on its way. */
#include "keeper.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SUSPECTS 4

/* Every thread in the keeper's namespace, which holds those of all the hosts. */
static struct thread {
	int id, stat, terminal;
	int follower; /* whether it is not the first of its process, whose time includes its own */
	long image;  /* changes when it runs another program */
	int foreign; /* whether that is linked statically, so that its timers are unknown */
} *threads;
static int count;
/* Each thread with an id up to this one is in `threads`. */
static int known = 1;
static int64_t last_birth;

/* Reads a file of /proc afresh. */
static char *text_of(int fd)
{
	static char text[1 << 16];
	int size = pread(fd, text, sizeof text - 1, 0);
	text[MAX(size, 0)] = 0;
	return text;
}
#define READ(path) ({ static int fd; text_of(fd ? fd : (fd = open(path, O_RDONLY))); })

static int last_id(void)
{
	return atoi(strrchr(READ("proc/loadavg"), ' '));
}

static int is_static(int id)
{
	char path[64];
	Elf64_auxv_t facts[64];
	sprintf(path, "proc/%d/auxv", id);
	int fd = open(path, O_RDONLY), size = read(fd, facts, sizeof facts), found = 0;
	for (int i = 0; i < size / (int) sizeof *facts; i++)
		found |= facts[i].a_type == AT_BASE && !facts[i].a_un.a_val;
	close(fd);
	return found;
}

/* Returns whether a thread is running, ready to run or waiting for a disk. Forgets one that is gone. */
static int busy(int index)
{
	struct thread *thread = &threads[index];
	char *field = strrchr(text_of(thread->stat), ')');
	if (!field) {
		close(thread->stat);
		*thread = threads[--count];
		return 0;
	}
	if (field[2] == 'R' || field[2] == 'D')
		return 1;
	for (int number = 3; number <= 28; number++) { /* as in proc(5) */
		field = strchr(field, ' ') + 1;
		thread->terminal = number == 7 ? *field != '0' : thread->terminal;
	}
	if (thread->image != atol(field))
		thread->image = atol(field), thread->foreign = is_static(thread->id);
	return 0;
}

/* Adds the threads made since the last rest, the newest first, and stops at one that is busy. An id
 * is given out before its thread shows, so ids are tried until a rest proves that none is to come. */
static int newcomer_busy(int last)
{
	for (int id = last; id != known && (id > 1 || known > last); id--) {
		if (id <= 1 && (id = atoi(READ("proc/sys/kernel/pid_max"))) == known)
			break;
		int index = 0, fd;
		while (index < count && threads[index].id != id)
			index++;
		char path[64];
		sprintf(path, "proc/%d/task/%d/stat", id, id);
		if (index < count || (fd = open(path, O_RDONLY)) < 0)
			continue;
		threads = grown(threads, count, sizeof *threads);
		threads[count++] = (struct thread){.id = id, .stat = fd};
		if (busy(count - 1))
			return 1;
	}
	return 0;
}

/* The processor time of all processes. It changes whenever a thread has run. */
static int64_t work(void)
{
	int64_t sum = 0;
	struct timespec used;
	for (struct thread *thread = threads; thread < threads + count; thread++)
		if (!thread->follower) /* clock_getcpuclockid, without its system call */
			if (!(thread->follower = clock_gettime(~(unsigned) thread->id << 3 | 2, &used)))
				sum += nanos(used);
	return sum;
}

/* The hosts acknowledge at once, so TCP holds nothing back. What is left is the kernel's backlog. */
static int packets_queued(void)
{
	unsigned queued = 0;
	for (char *line = strtok(READ("proc/net/softnet_stat"), "\n"); line && !queued; line = strtok(0, "\n"))
		sscanf(line, "%*x %*x %*x %*x %*x %*x %*x %*x %*x %*x %*x %x", &queued);
	return queued;
}

/* Moves a busy thread to the end, and returns 0. */
static int suspect(int index)
{
	struct thread found = threads[index];
	memmove(threads + index, threads + index + 1, (count - 1 - index) * sizeof found);
	threads[count - 1] = found;
	return 0;
}

int at_rest(void)
{
	/* The threads that were last found busy are kept at the end, and one usually still is. */
	for (int i = count - 1, end = MAX(count - SUSPECTS, 0); i >= end; i--)
		if (busy(i))
			return suspect(i);
	int last = last_id();
	if (newcomer_busy(last))
		return 0;
	int64_t before = work(), at = machine(CLOCK_BOOTTIME), terminal = 0;
	if (packets_queued())
		return 0;
	for (int i = count - 1; i >= 0; i--) {
		if (busy(i))
			return suspect(i);
		terminal |= i < count && threads[i].terminal;
	}
	/* Each was asleep when it was looked at, and none has run: so all were asleep at once. */
	if (work() != before || last_id() != last)
		return 0;
	for (int i = 0; i < count && last != known; i++)
		if (threads[i].id > known || last < known)
			last_birth = at;
	known = last;
	/* A terminal's data is carried by a thread of the kernel's, which can't be seen: give it time. */
	static int64_t last_work, quiet_from;
	if (before != last_work)
		last_work = before, quiet_from = at;
	return !terminal || at - quiet_from > NS / 500;
}

int deadlines_known(void)
{
	for (int i = 0; i < count; i++)
		if (threads[i].foreign)
			return 0;
	return 1;
}

int births_dated(void)
{
	int64_t tick = NS / sysconf(_SC_CLK_TCK);
	return machine(CLOCK_BOOTTIME) / tick > last_birth / tick;
}

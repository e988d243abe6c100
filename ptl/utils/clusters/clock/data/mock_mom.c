/* Loaded into a replay's mock MoM, and into nothing else, ahead of the clock's library. */
#include "library.h"

#include <stdio.h>
#include <stdlib.h>

/* Its time counts one second in PTL_SLOWER, so that its own timer doesn't end a job at the walltime.
 * It moves two at a time. The MoM then always finds that a poll of two seconds is due, though each
 * job's start puts that off, and that its last report has been held for long enough. */
static time_t slower = 1, begun;

__attribute__((constructor)) static void read_pace(void)
{
	time_t at = time(0);
	slower = MAX(atoi(getenv("PTL_SLOWER") ?: ""), 1);
	begun = at - at % (2 * slower); /* so that it ticks at the same dates in every replay */
}

time_t time(time_t *out)
{
	time_t t = begun + (REAL(time)(0) - begun) / (2 * slower) * 2;
	return out ? *out = t : t;
}

/* OpenPBS's mock frees a job but leaves it in its index, and so crashes if the job is requeued and
 * comes back. Here the job leaves each index of plain names when its file is removed. */
void *pbs_idx_create(int flags, int key_size);
void pbs_idx_destroy(void *index);
int pbs_idx_delete(void *index, void *key) __attribute__((weak));
static void *indexes[8];
static unsigned count;

void *pbs_idx_create(int flags, int key_size)
{
	void *index = REAL(pbs_idx_create)(flags, key_size);
	if (!flags && !key_size && count < sizeof indexes / sizeof *indexes)
		indexes[count++] = index;
	return index;
}

void pbs_idx_destroy(void *index)
{
	for (unsigned i = 0; i < count; i++)
		if (indexes[i] == index)
			indexes[i] = indexes[--count];
	REAL(pbs_idx_destroy)(index);
}

int unlink(const char *path)
{
	char id[512];
	const char *name = strrchr(path, '/'), *suffix = strrchr(path, '.');
	if (name && suffix > name && !strcmp(suffix, ".JB")) {
		snprintf(id, sizeof id, "%.*s", (int) (suffix - name - 1), name + 1);
		for (unsigned i = 0; i < count; i++)
			pbs_idx_delete(indexes[i], id);
	}
	return REAL(unlink)(path);
}

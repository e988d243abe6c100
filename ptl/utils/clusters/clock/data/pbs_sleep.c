/* Stands in for PBS's pbs_sleep, which is linked statically and so can't load the clock's library.
 *
 * It sleeps a second at a time, so that a suspension doesn't count; for ever if given -1. All copies
 * wake on the whole second, which makes one jump do for any number of jobs.
 */
#include "clock.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int main(int argc, char **argv)
{
	if (argc != 2)
		return fprintf(stderr, "%s secs\n", argv[0]), 1;
	struct timespec t;
	for (int64_t left = strcmp(argv[1], "-1") ? atoi(argv[1]) * NS : NEVER; left > 0; left -= nanos(t)) {
		clock_gettime(CLOCK_MONOTONIC, &t);
		t = spec(MIN(left, NS - t.tv_nsec));
		nanosleep(&t, 0);
	}
	return 0;
}

#include "clock.h"

/* The time on one of the machine's clocks. */
int64_t machine(clockid_t id);
/* Returns the array, with room for one more than its `count` items. */
void *grown(void *items, int count, size_t size);
int at_rest(void);
/* Whether every process has the library, as of the last rest. */
int deadlines_known(void);
/* Whether a tick has begun since the last process did. Its start is dated in ticks, so a jump in the
 * same one would leave it unknown which came first. */
int births_dated(void);

/* Named in each host's /etc/ld.so.preload, this gives the sanitizers their default options. The
 * environment can't: PBS, sudo and sshd all replace it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A command that leaked would fail, and with it whatever ran the command. */
#define COMMON "detect_leaks=0:print_summary=1"
#define LOG REPORTS "/sanitizer"

/* Until a host has the folder, reports go to standard error. No sanitizer watches this call. */
static int collected(void)
{
	return !syscall(SYS_faccessat, AT_FDCWD, REPORTS, F_OK);
}

#define OPTIONS(tool, own) \
	const char *__##tool##_default_options(void) \
	{ \
		return collected() ? COMMON own ":log_path=" LOG : COMMON own; \
	}

/* This library and the clock's are loaded before ASan's. ASan turns core files off. */
OPTIONS(asan, ":verify_asan_link_order=0:handle_abort=1")
OPTIONS(lsan, "")
OPTIONS(tsan, "")
OPTIONS(ubsan, ":print_stacktrace=1")

/* Beside another of GCC's sanitizers, UBSan gives its log_path to the other, and keeps none. */
__attribute__((constructor)) static void direct_ubsan(void)
{
	extern void __ubsan_handle_add_overflow(void) __attribute__((weak));
	Dl_info where;
	if (!__ubsan_handle_add_overflow || !dladdr(__ubsan_handle_add_overflow, &where) || !collected())
		return;
	void *library = dlopen(where.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
	void (*direct)(const char *) = library ? dlsym(library, "__sanitizer_set_report_path") : 0;
	if (direct)
		direct(REPORTS "/undefined");
}

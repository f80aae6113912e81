/* Preloaded into a recorder, this counts every change that it makes to the disk, and spoils one.
 *
 * FAULT_UNDER   only paths that begin with this count
 * FAULT_COUNT   a file that gets a line for each change, so that all processes share one count
 * FAULT_AT      the number of the change to spoil; each write is two, its start and its middle.
 *               Or the name of a call, such as rename, to spoil the first one
 * FAULT         kill: the process group is killed    crash: only the process that writes
 *               full: ENOSPC from then on            blip: ENOSPC just once
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))
#define LINE 128

static int counts(const char *path) {
    const char *under = getenv("FAULT_UNDER");
    return under && !strncmp(path, under, strlen(under));
}

static int fails(const char *call, const char *path, int needs_room) {
    if (!counts(path)) return 0;
    const char *fault = getenv("FAULT");

    char line[LINE + 1];
    snprintf(line, sizeof line, "%-10.10s %-116.116s\n", call, path + strlen(getenv("FAULT_UNDER")));
    int count = REAL(open64)(getenv("FAULT_COUNT"), O_WRONLY | O_APPEND);
    if (REAL(write)(count, line, LINE) != LINE) abort();
    long number = lseek(count, 0, SEEK_CUR) / LINE, at = atol(getenv("FAULT_AT"));
    close(count);
    static long first_named;
    if (!first_named && !strcmp(call, getenv("FAULT_AT"))) first_named = number;
    if (!at && !(at = first_named)) return 0;

    if (number == at && !strcmp(fault, "kill")) kill(0, SIGKILL);
    if (number == at && !strcmp(fault, "crash")) kill(getpid(), SIGKILL);
    int is_full = needs_room && (number == at || (number > at && !strcmp(fault, "full")));
    if (is_full) errno = ENOSPC;
    return is_full;
}

static const char *path_of(int descriptor) {
    static __thread char path[4096];
    char link[40];
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    ssize_t size = readlink(link, path, sizeof path - 1);
    path[size < 0 ? 0 : size] = 0;
    return path;
}

ssize_t write(int descriptor, const void *data, size_t size) {
    static __thread int refuses_the_rest = -1; /* a short write is followed by its error */
    if (refuses_the_rest == descriptor) return refuses_the_rest = -1, errno = ENOSPC, -1;
    const char *path = path_of(descriptor);
    if (size < 2 || !counts(path)) return REAL(write)(descriptor, data, size);

    if (fails("write", path, 1)) return -1;
    ssize_t half = REAL(write)(descriptor, data, size / 2);
    if (fails("mid-write", path, 1)) return refuses_the_rest = descriptor, half;
    return half + REAL(write)(descriptor, (const char *)data + half, size - half);
}

int open64(const char *path, int flags, ...) {
    va_list more;
    va_start(more, flags);
    int mode = va_arg(more, int);
    va_end(more);
    return flags & O_CREAT && access(path, F_OK) && fails("create", path, 1) ? -1 : REAL(open64)(path, flags, mode);
}

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) && fails("mkdir", path, 1) ? -1 : REAL(mkdir)(path, mode);
}

int rename(const char *from, const char *to) { return fails("rename", to, 1) ? -1 : REAL(rename)(from, to); }

int link(const char *from, const char *to) { return fails("link", to, 1) ? -1 : REAL(link)(from, to); }

int fsync(int descriptor) { return fails("fsync", path_of(descriptor), 1) ? -1 : REAL(fsync)(descriptor); }

int ftruncate64(int descriptor, off64_t size) {
    return fails("truncate", path_of(descriptor), 0) ? -1 : REAL(ftruncate64)(descriptor, size);
}

// A job that reads files in a chosen way, for tests and benchmarks. It prints its operations per second.
//
//   reader [NAME=VALUE...] PHASE:SECONDS... -- FILE [SCANNED]
//
// Phases: random, scan and reverse go through a mapping of FILE; pread and read use those calls. mixed-read
// and mixed-map scan 256 KiB of SCANNED for each random access of FILE.
#define _GNU_SOURCE
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { PAGE = 4096, STRETCH = 256 << 10, MOST_THREADS = 64 };

struct file {
    int fd;
    size_t size;
    const volatile char *map;
};

static struct file first, second;
static int argument_count;
static char **arguments;
static _Atomic uint64_t operations, *counter;
static volatile sig_atomic_t skipped, advice_due;

static _Noreturn void fail(const char *what) {
    perror(what);
    exit(1);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static long option(const char *name, long otherwise) {
    size_t length = strlen(name);
    for (int i = 1; i < argument_count; i++)
        if (!strncmp(arguments[i], name, length) && arguments[i][length] == '=')
            return strtol(arguments[i] + length + 1, NULL, 10);
    return otherwise;
}

static struct file open_file(const char *path) {
    struct stat status;
    int fd = strcmp(path, "-") ? open(path, O_RDONLY | (option("direct", 0) ? O_DIRECT : 0)) : 0;
    if (fd < 0 || fstat(fd, &status))
        fail(path);
    struct file file = {fd, status.st_size, mmap(NULL, status.st_size, PROT_READ, MAP_SHARED, fd, 0)};
    if (file.map == MAP_FAILED)
        fail("mmap");
    if (option("advice", 0))
        posix_fadvise(fd, 0, 0, (int)option("advice", 0));
    if (option("lock", 0))
        flock(fd, LOCK_SH);
    if (option("close", 0))
        close(fd);
    return file;
}

static size_t random_page(uint64_t *seed) {
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return (*seed >> 33) % (first.size / PAGE) * PAGE;
}

static void scan(struct file *file, size_t *at, size_t bytes, char *buffer, size_t request) {
    size_t step = buffer ? request : PAGE;
    for (size_t done = 0; done < bytes; done += step, *at += step) {
        if (*at + step > file->size) {
            *at = 0;
            lseek(file->fd, 0, SEEK_SET);
        }
        if (!buffer)
            (void)file->map[*at];
        else if (read(file->fd, buffer, step) < 0)
            fail("read");
    }
}

static void *work(void *index) {
    uint64_t seed = (uintptr_t)index + 1 + (uint64_t)option("seed", 0) * MOST_THREADS;
    size_t at = first.size / PAGE / option("threads", 1) * (uintptr_t)index * PAGE, scanned = 0;
    size_t request = option("request", 64) << 10;
    long weight = option("count", 0), rate = option("rate", 0), limit = option("operations", -1);
    char *buffer = aligned_alloc(PAGE, STRETCH);
    for (int i = 1; i < argument_count && strcmp(arguments[i], "--") != 0; i++) {
        const char *phase = arguments[i], *colon = strchr(phase, ':');
        double start = now(), due = start, end = colon ? start + strtod(colon + 1, NULL) : 0;
        int skips = skipped;
        for (long done = 0; now() < end && skips == skipped && done != limit; done++) {
            if (!strncmp(phase, "random", 6) || !strncmp(phase, "mixed", 5))
                (void)first.map[random_page(&seed)];
            if (!strncmp(phase, "mixed", 5))
                scan(&second, &scanned, STRETCH, strncmp(phase, "mixed-read", 10) ? NULL : buffer, request);
            else if (!strncmp(phase, "scan", 4) || !strncmp(phase, "read", 4))
                scan(&first, &at, request, *phase == 'r' ? buffer : NULL, request);
            else if (!strncmp(phase, "reverse", 7))
                (void)first.map[at = (at ? at : first.size) - PAGE];
            else if (!strncmp(phase, "pread", 5) &&
                     pread(first.fd, buffer, PAGE, (off_t)random_page(&seed)) < 0)
                fail("pread");
            operations++;
            if (counter)
                *counter += weight;
            if (advice_due)
                advice_due = posix_fadvise(first.fd, 0, 0, POSIX_FADV_RANDOM);
            // Clients that come faster and slower, in turns of a second and a half.
            if (rate) {
                due += (double)(1 + (long)((due - start) / 1.5) % 2) / (double)rate;
                double early = due - now();
                usleep(early > 0 ? (useconds_t)(early * 1e6) : 0);
            }
        }
    }
    free(buffer);
    return NULL;
}

static void on_signal(int signal) {
    if (signal == SIGUSR1)
        skipped++;
    else
        advice_due = 1;
}

int main(int count, char **words) {
    argument_count = count;
    arguments = words;
    // SIGUSR1 ends the phase, and SIGUSR2 advises RANDOM.
    signal(SIGUSR1, on_signal);
    signal(SIGUSR2, on_signal);
    int files = 1;
    while (files < count && strcmp(words[files++], "--") != 0)
        ;
    if (files == count)
        fail("no file");
    first = open_file(words[files]);
    if (files + 1 < count)
        second = open_file(words[files + 1]);
    for (long i = option("idle-files", 0); i > 0; i--)
        if (open(words[files], O_RDONLY) < 0)
            fail("open");
    const char *progress = getenv("TRIMTAB_PROGRESS");
    if (progress && option("count", 0))
        counter = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED, open(progress, O_RDWR), 0);
    if (counter == MAP_FAILED)
        fail("TRIMTAB_PROGRESS");

    pthread_t threads[MOST_THREADS];
    uintptr_t started = 0;
    double start = now();
    for (; started < MOST_THREADS && (long)started < option("threads", 1); started++)
        pthread_create(&threads[started], NULL, work, (void *)started);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    printf("%.1f ops/sec\n", (double)operations / (now() - start));
    return 0;
}

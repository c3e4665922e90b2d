/* Preloaded into one rank, this shifts its monotonic clock and makes it drift, by known amounts. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <time.h>

#ifndef SHIFT_NS
#define SHIFT_NS 0
#endif
#ifndef DRIFT_PPM
#define DRIFT_PPM 0
#endif

static const int64_t BILLION = 1000000000;
static const int64_t MILLION = 1000000;

int clock_gettime(clockid_t clock, struct timespec *now) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) {
        real = (int (*)(clockid_t, struct timespec *))dlsym(RTLD_NEXT, "clock_gettime");
    }
    int result = real(clock, now);
    if (result == 0 && clock == CLOCK_MONOTONIC) {
        int64_t ns = now->tv_sec * BILLION + now->tv_nsec;
        ns += ns / MILLION * DRIFT_PPM + ns % MILLION * DRIFT_PPM / MILLION + SHIFT_NS;
        now->tv_sec = ns / BILLION;
        now->tv_nsec = ns % BILLION;
    }
    return result;
}

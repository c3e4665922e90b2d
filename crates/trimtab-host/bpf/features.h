// SPDX-License-Identifier: MIT OR Apache-2.0
// The features of trimtab-runtime's live/readahead/features.rs, in Q16.16.
#pragma once

#include "files.h"
#include "model.h"

// The sum of some files' counters over a tick. Mirrored in storage/sentry.rs.
struct interval {
    struct counters counters;
    __u64 covered;
    __u64 backward;
    __u64 micros;
};

// The kernel does not see these two, so they keep the values that user space last gave.
enum { READAHEAD_FEATURE = 4, LATENCY_FEATURE = 10 };

// Of at least 1.
__noinline __s64 logarithm(__u64 value) {
    __u64 whole = 0;
    for (int bits = 32; bits; bits /= 2) {
        __u64 high = value >> whole >> bits;
        // Opaque, or the verifier would follow all 64 outcomes.
        __u64 is_set = high | -high;
        OPAQUE(is_set);
        whole += (is_set >> 63) * bits;
    }
    // Each squaring of the mantissa yields one more bit.
    __u64 mantissa = value << (63 - whole) >> 33, result = whole;
    for (int bit = 0; bit < 16; bit++) {
        mantissa = mantissa * mantissa >> 30;
        result = result * 2 + (mantissa >> 31);
        mantissa >>= mantissa >> 31 & 1;
    }
    return (__s64)result;
}

__noinline __u64 square_root(__u64 value) {
    __u64 root = 2ULL << (logarithm(value | 1) >> 17 & 31);
    for (int step = 0; step < 5 && root; step++)
        root = (root + value / root) / 2;
    return root;
}

__noinline __u64 at_least_one(__u64 value) { return value ? value : 1; }

__noinline int find_features(struct interval *interval, struct signals *features) {
    if (!interval || !features)
        return 0;
    struct counters *sums = &interval->counters;
    __u64 events = at_least_one(sums->faults + sums->reads), micros = at_least_one(interval->micros);
    __u64 demanded = at_least_one(interval->covered + sums->jumps);
    __u64 mean = (sums->offset_sum << 16) / events;
    __u64 square = (sums->offset_squares / events << 32) + (sums->offset_squares % events << 32) / events;
    __s64 run = logarithm(demanded) - logarithm(at_least_one(sums->jumps));
    features->at[0] = logarithm(micros + events * 1000000) - logarithm(micros);
    features->at[1] = (__s64)(mean >> 10);
    features->at[2] = square > mean * mean ? (__s64)(square_root(square - mean * mean) >> 10) : 0;
    features->at[3] = logarithm(events + sums->distance_sum) - logarithm(events);
    features->at[5] = (__s64)((sums->jumps << 16) / events);
    features->at[6] = run < 10 * ONE ? run : 10 * ONE;
    features->at[7] = (__s64)((interval->backward << 16) / demanded);
    features->at[8] = (__s64)((sums->faults << 16) / events);
    features->at[9] = logarithm(1 + sums->fetched) - logarithm(demanded);
    return 0;
}

// A feature as the model's input: divided by 2 to the power of `exponent`.
__noinline int encode(__s64 feature, __s64 exponent) {
    feature = clamp(feature, -MAX_WORD, MAX_WORD);
    __s64 scaled =
        exponent < 0 ? feature * (1LL << clamp(-exponent, 0, 31)) : feature >> clamp(exponent, 0, 31);
    return (int)clamp(scaled, -MAX_WORD - 1, MAX_WORD);
}

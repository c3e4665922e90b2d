// SPDX-License-Identifier: MIT OR Apache-2.0
// What the sensor knows of each file.
#pragma once

#include "kernel.h"

#define SETS 8
#define WAYS 4

// Cumulative. Mirrored in storage/files.rs.
struct counters {
    __u64 faults;
    __u64 reads;
    __u64 jumps;
    __u64 forward;
    __u64 backward;
    __u64 returned;
    __u64 fetched;
    __u64 folios;
    __u64 offset_sum;
    __u64 offset_squares;
    __u64 distance_sum;
};

// Where one scan stands, and whether the step that led there was short enough for a scan.
struct cursor {
    __u32 at;
    __u32 running;
};

struct file_state {
    struct counters counters;
    // The latest position of any thread, for scans that a pool of threads shares.
    __u32 latest;
    // The size of the folios that it has lately been read into.
    __u32 folio_pages;
    // Each thread has a set of cursors, the most recent first, so that interleaved scans stay scans.
    struct cursor cursors[SETS][WAYS];
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 2048);
    __type(key, struct file_id);
    __type(value, struct file_state);
} files SEC(".maps");

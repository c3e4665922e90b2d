// SPDX-License-Identifier: MIT OR Apache-2.0
// What the sensor knows of each file.
#pragma once

#include "kernel.h"

#define SETS 8
#define WAYS 4
// Mirrored in storage/kernel.rs.
#define MOST_FILES 2048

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

// What the threads that share a set have been doing.
struct set {
    // The last thread that was found to be a member at a demand, and at a miss. See thread_token().
    __u64 demander, fetcher;
    // The most recent first, so that interleaved scans stay scans.
    struct cursor cursors[WAYS];
};

struct file_state {
    // Zero while the slot is free.
    struct file_id id;
    struct counters counters;
    // The latest position of any thread, for scans that a pool of threads shares.
    __u32 latest;
    // The size of the folios that it has lately been read into.
    __u32 folio_pages;
    struct set sets[SETS];
};

// An array, since a slot that is known is reached without hashing.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, MOST_FILES);
    __type(key, __u32);
    __type(value, struct file_state);
} states SEC(".maps");

// Each file's slot among the states.
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MOST_FILES);
    __type(key, struct file_id);
    __type(value, __u32);
} files SEC(".maps");

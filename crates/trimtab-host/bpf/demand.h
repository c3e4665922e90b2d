// SPDX-License-Identifier: MIT OR Apache-2.0
// Counts, per file, what the job asked for, in units that do not depend on readahead.
// storage/cursor.rs does the like for sampled faults.
#pragma once

#include "members.h"

// Readahead hardly matters below this size.
#define SMALL_BYTES (512 << 10)
// A step of up to this many pages continues a run. Fault-around hides steps of 16.
#define NEAR 24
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

static const struct file_state untouched;

static __always_inline struct file_state *state_of(struct file_id *id, int create) {
    struct file_state *state = bpf_map_lookup_elem(&files, id);
    if (state || !create)
        return state;
    bpf_map_update_elem(&files, id, &untouched, BPF_NOEXIST);
    return bpf_map_lookup_elem(&files, id);
}

static __always_inline __u32 distance(__u32 a, __u32 b) { return (__s32)(a - b) < 0 ? b - a : a - b; }

static __always_inline int continues(struct cursor cursor, __u32 page, __u32 longest) {
    __u32 step = distance(page, cursor.at);
    return step <= NEAR || (step <= longest && cursor.running);
}

// Notes a demand for pages first to last. A fault has one page. Global, so that the verifier checks it once.
__noinline int note_demand(struct file_state *state, __u32 first, __u32 last, __u64 file_pages, int is_read) {
    if (!state)
        return 0;
    struct counters *counters = &state->counters;
    struct cursor *set = state->cursors[bpf_get_current_pid_tgid() % SETS];
    // read() reports each batch of one call again, with the same end.
    if (is_read && last == set[0].at && first <= last)
        return 0;

    // Large folios are mapped whole, so a run over them takes long steps.
    __u32 longest = is_read ? 0 : 2 * (state->folio_pages + NEAR);
    struct cursor from = set[0];
    int found = continues(from, first, longest);
    __u32 moved = distance(first, from.at);
#pragma unroll
    for (int way = 1; way < WAYS; way++) {
        if (found)
            break;
        struct cursor next = set[way];
        set[way] = from;
        from = next;
        found = continues(from, first, longest);
    }
    if (!found && distance(first, state->latest) <= NEAR) {
        from = (struct cursor){.at = state->latest};
        found = 1;
    }

    __u32 pages = last - first + 1;
    // A modest jump may be the first step of a scan over large folios.
    struct cursor to = {.at = last, .running = found || moved <= longest};
    if (found) {
        __u32 step = distance(last, from.at);
        __sync_fetch_and_add((__s32)(last - from.at) < 0 ? &counters->backward : &counters->forward, step);
        pages -= first == from.at;
    } else {
        __sync_fetch_and_add(&counters->jumps, 1);
        counters->forward += last - first;
    }
    set[0] = to;
    state->latest = last;

    // These only describe the pattern, so a lost update does no harm.
    __u64 place = ((__u64)first << 10) / (file_pages + 1);
    counters->offset_sum += place;
    counters->offset_squares += place * place;
    counters->distance_sum += moved;
    if (is_read) {
        counters->reads++;
        __sync_fetch_and_add(&counters->returned, pages);
    } else {
        counters->faults++;
    }
    return 0;
}

enum demand { MAPPED, FAULTED, READ };

static __always_inline int demand(struct file_id id, __u64 bytes, __u64 first, __u64 last, enum demand kind) {
    if (bytes < SMALL_BYTES)
        return 0;
    // Files join at their first miss, so the look-up alone dismisses most events.
    struct file_state *state = kind == FAULTED ? 0 : state_of(&id, 0);
    if ((!state && kind != FAULTED) || !current_member(bpf_get_current_task_btf()))
        return 0;
    __u64 end = (bytes - 1) >> page_shift;
    if (first > end)
        return 0;
    return note_demand(state ? state : state_of(&id, 1), first, last < end ? last : end, end + 1,
                       kind == READ);
}

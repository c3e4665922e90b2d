// SPDX-License-Identifier: MIT OR Apache-2.0
// Counts, per file, what the job asked for, in units that do not depend on readahead.
// storage/replay.rs does the same for recorded events, and storage/cursor.rs the like for sampled faults.
#pragma once

#include "members.h"
#include "slots.h"

// A step of up to this many pages continues a run. Fault-around hides steps of 16.
#define NEAR 24

static __always_inline __u32 distance(__u32 a, __u32 b) { return (__s32)(a - b) < 0 ? b - a : a - b; }

static __always_inline int continues(struct cursor cursor, __u32 page, __u32 longest) {
    __u32 step = distance(page, cursor.at);
    return step <= NEAR || (step <= longest && cursor.running);
}

// Notes a demand for pages first to last. A fault has one page.
static __always_inline int note_demand(struct file_state *state, struct cursor *set, __u32 first, __u32 last,
                                       __u64 file_pages, int is_read) {
    struct counters *counters = &state->counters;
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

static __always_inline int demand(struct file_id id, __u64 bytes, __u64 first, __u64 last, enum demand kind) {
    if (bytes < SMALL_BYTES)
        return 0;
    __u64 end = (bytes - 1) >> page_shift;
    if (first > end)
        return 0;
    // Files join at their first miss, so the look-up alone dismisses most events of other programs.
    struct file_state *state = hinted_state(id);
    if (!state && kind != FAULTED) {
        state = known_state(id);
        if (!state)
            return 0;
    }
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 thread = task->pid;
    __u64 token = thread_token(task);
    if (!state || set_of(state, thread)->demander != token) {
        if (!current_member(task))
            return 0;
        state = state ? state : joined_state(id);
        if (!state)
            return 0;
        set_of(state, thread)->demander = token;
    }
    return note_demand(state, set_of(state, thread)->cursors, first, last < end ? last : end, end + 1,
                       kind == READ);
}

// SPDX-License-Identifier: MIT OR Apache-2.0
// Finds a file's state. A thread's second event on a file takes no hash look-up.
#pragma once

#include "files.h"

#define HINTS 1024

// User space fills it, and zeroes a slot before giving it back.
struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, MOST_FILES);
    __type(value, __u32);
} free_slots SEC(".maps");

// By inode number, the slot that was last found. The state's own id confirms it, so races do no harm.
__u16 hints[HINTS];

static __always_inline struct file_state *hinted_state(struct file_id id) {
    __u32 slot = hints[id.inode % HINTS];
    struct file_state *state = bpf_map_lookup_elem(&states, &slot);
    return state && state->id.inode == id.inode && state->id.device == id.device ? state : 0;
}

static __always_inline struct file_state *known_state(struct file_id id) {
    __u32 *slot = bpf_map_lookup_elem(&files, &id);
    if (!slot)
        return 0;
    hints[id.inode % HINTS] = *slot;
    return bpf_map_lookup_elem(&states, slot);
}

// Global, so that the verifier checks it once.
__noinline int take_slot(__u64 device, __u64 inode) {
    struct file_id id = {.device = device, .inode = inode};
    __u32 slot = 0;
    if (bpf_map_pop_elem(&free_slots, &slot))
        return 0;
    struct file_state *state = bpf_map_lookup_elem(&states, &slot);
    if (state && !bpf_map_update_elem(&files, &id, &slot, BPF_NOEXIST))
        state->id = id;
    else
        bpf_map_push_elem(&free_slots, &slot, 0);
    return 0;
}

static __always_inline struct file_state *joined_state(struct file_id id) {
    struct file_state *state = known_state(id);
    if (state)
        return state;
    take_slot(id.device, id.inode);
    return known_state(id);
}

// Tells a thread from any other, even one that had its id. A member stays one, so the verdict can be kept.
static __always_inline __u64 thread_token(struct task_struct *task) {
    return task->start_boottime + ((__u64)task->pid << 40);
}

static __always_inline struct set *set_of(struct file_state *state, __u32 thread) {
    return &state->sets[thread % SETS];
}

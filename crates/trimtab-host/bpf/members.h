// SPDX-License-Identifier: MIT OR Apache-2.0
// Decides whether the running task belongs to the job: it does if it descends from one of the roots.
#pragma once

#include "kernel.h"

#define DEEPEST_TREE 64

// Mirrored in storage/kernel.rs.
struct member {
    __u64 start_time;
    __u32 generation;
    // 0 for a process outside the job.
    __u32 pid;
    // Set at a cache miss, so that user space looks at the descriptors of few processes.
    __u64 missed;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 8192);
    __type(key, __u32);
    __type(value, __u32);
} roots SEC(".maps");

// Raised when the roots change, which outdates every "outside" verdict.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, __u32);
} generation SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, struct member);
} members SEC(".maps");

// Global, so that the verifier checks the loop once.
__noinline int job_pid(void) {
    struct task_struct *current = (struct task_struct *)bpf_get_current_task();
    struct task_struct *task = current;
    for (int depth = 0; depth < DEEPEST_TREE; depth++) {
        __u32 pid = visible_pid(task);
        if (!pid)
            break;
        if (bpf_map_lookup_elem(&roots, &pid))
            return (int)visible_pid(current);
        task = BPF_CORE_READ(task, real_parent);
    }
    return 0;
}

static __always_inline struct member *current_member(struct task_struct *task) {
    __u32 tgid = task->tgid, zero = 0;
    __u64 start_time = task->group_leader->start_boottime;
    struct member *known = bpf_map_lookup_elem(&members, &tgid);
    if (known && known->start_time == start_time && known->pid)
        return known;
    __u32 *now = bpf_map_lookup_elem(&generation, &zero);
    if (!now || (known && known->start_time == start_time && known->generation == *now))
        return 0;
    struct member fresh = {.start_time = start_time, .generation = *now, .pid = job_pid()};
    bpf_map_update_elem(&members, &tgid, &fresh, BPF_ANY);
    return fresh.pid ? bpf_map_lookup_elem(&members, &tgid) : 0;
}

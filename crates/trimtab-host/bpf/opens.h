// SPDX-License-Identifier: MIT OR Apache-2.0
// Reads an open file's readahead state, which no system call shows.
#pragma once

#include "kernel.h"

// Mirrored in storage/kernel.rs.
struct open_state {
    struct file_id id;
    // Tells apart two opens of one file.
    __u64 address;
    // The page after the current readahead window.
    __u64 window_end;
    __u32 window_pages;
    __u32 readahead_pages;
    __u32 random;
    __u32 pid;
    __u32 fd;
    char disk[28];
};

// The answer of `inspect`, and in `readahead_pages` the filter of `list_opens`.
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct open_state);
} inspected SEC(".maps");

static __always_inline void describe(struct file *file, struct open_state *state) {
    struct inode *inode = BPF_CORE_READ(file, f_mapping, host);
    struct backing_dev_info *bdi = BPF_CORE_READ(inode, i_sb, s_bdi);
    state->id.device = BPF_CORE_READ(inode, i_sb, s_dev);
    state->id.inode = BPF_CORE_READ(inode, i_ino);
    state->address = (__u64)file;
    state->window_pages = BPF_CORE_READ(file, f_ra.size);
    state->window_end = BPF_CORE_READ(file, f_ra.start) + state->window_pages;
    state->readahead_pages = BPF_CORE_READ(file, f_ra.ra_pages);
    state->random = BPF_CORE_READ(file, f_mode) & FMODE_RANDOM;
    bpf_probe_read_kernel_str(state->disk, sizeof(state->disk), &bdi->dev_name[0]);
}

// Never attached: trimtab runs it with one of its own descriptors as the argument.
SEC("raw_tp")
int inspect(struct bpf_raw_tracepoint_args *context) {
    __u32 zero = 0;
    struct open_state *state = bpf_map_lookup_elem(&inspected, &zero);
    if (state)
        describe(real_file(own_file(context->args[0])), state);
    return 0;
}

// Every open regular file on the machine whose readahead is the filter's or twice that; all for a filter of
// 0.
SEC("iter/task_file")
int list_opens(struct bpf_iter__task_file *context) {
    __u32 zero = 0;
    struct open_state *filter = bpf_map_lookup_elem(&inspected, &zero);
    struct task_struct *task = context->task;
    struct file *outer = context->file;
    if (!filter || !task || !outer || !IS_REGULAR(outer->f_inode->i_mode))
        return 0;
    struct file *file = real_file(outer);
    __u32 pages = BPF_CORE_READ(file, f_ra.ra_pages), wanted = filter->readahead_pages;
    if (wanted && pages != wanted && pages != 2 * wanted)
        return 0;
    struct open_state state = {.pid = visible_pid(task), .fd = context->fd};
    describe(file, &state);
    bpf_seq_write(context->meta->seq, &state, sizeof(state));
    return 0;
}

// SPDX-License-Identifier: MIT OR Apache-2.0
// Streams the job's events one by one. A full ring drops the event and counts it, so the job never waits.
#include "events.h"
#include "object.h"

enum { FETCHED = READ + 1, DIRTIED };

// Mirrored in storage/raw.rs.
struct event {
    __u64 time_ns;
    __u64 inode;
    __u32 device;
    __u32 thread;
    __u32 first;
    __u32 pages;
    __u32 file_pages;
    __u32 kind;
};

// The loader sets its size.
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 16);
} events SEC(".maps");

SINGLE(dropped, __u64)

// The tuner and the process that writes the file, whose own writing is no part of the job.
const volatile __u32 tuner_pid = 0;
SINGLE(writer_pid, __u32)

static __always_inline int emit(struct file_id id, __u64 bytes, __u64 first, __u64 pages, __u32 kind) {
    struct event *event = bpf_ringbuf_reserve(&events, sizeof(*event), 0);
    if (!event) {
        __u64 *count = the_dropped();
        if (count)
            __sync_fetch_and_add(count, 1);
        return 0;
    }
    event->time_ns = bpf_ktime_get_ns();
    event->inode = id.inode;
    event->device = id.device;
    event->thread = bpf_get_current_pid_tgid();
    event->first = first;
    event->pages = pages;
    event->file_pages = (bytes + (1ULL << page_shift) - 1) >> page_shift;
    event->kind = kind;
    // The collector comes by on a timer, which spares the job the cost of waking it.
    bpf_ringbuf_submit(event, BPF_RB_NO_WAKEUP);
    return 0;
}

static __always_inline int is_job(void) {
    struct member *member = current_member(bpf_get_current_task_btf());
    __u32 *writer = the_writer_pid();
    return member && writer && member->pid != tuner_pid && member->pid != *writer;
}

static __always_inline int demand(struct file_id id, __u64 bytes, __u64 first, __u64 last, enum demand kind) {
    if (bytes < SMALL_BYTES || !is_job())
        return 0;
    __u64 end = (bytes - 1) >> page_shift;
    return first > end ? 0 : emit(id, bytes, first, (last < end ? last : end) - first + 1, kind);
}

static __always_inline void note_fetch(struct inode *inode, struct folio *folio) {
    if (is_job())
        emit(id_of(inode), inode->i_size, folio->index, pages_in(folio), FETCHED);
}

// Files of any size count here, since a log starts empty.
SEC("tp_btf/writeback_dirty_folio")
int dirtied(__u64 *arguments) {
    struct folio *folio = (struct folio *)arguments[0];
    struct address_space *mapping = (struct address_space *)arguments[1];
    if (!mapping)
        return 0;
    struct inode *inode = mapping->host;
    if (!IS_REGULAR(inode->i_mode) || !is_job())
        return 0;
    return emit(id_of(inode), inode->i_size, folio->index, pages_in(folio), DIRTIED);
}

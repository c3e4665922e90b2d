// SPDX-License-Identifier: MIT OR Apache-2.0
// The sensor: it sums the job's events per file. Rebuild the objects with `./dev bpf`.
#include "demand.h"
#include "events.h"
#include "object.h"
#include "opens.h"

// A known fetcher is looked up again this often, or the map of members would evict it as unused.
#define FOLIOS_PER_LOOK_UP 64

static __always_inline void note_fetch(struct inode *inode, struct folio *folio) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct file_id id = id_of(inode);
    struct file_state *state = hinted_state(id);
    __u32 thread = task->pid;
    __u64 token = thread_token(task);
    if (!state || set_of(state, thread)->fetcher != token ||
        state->counters.folios % FOLIOS_PER_LOOK_UP == 0) {
        struct member *member = current_member(task);
        if (!member)
            return;
        member->missed = 1;
        state = state ? state : joined_state(id);
        if (!state)
            return;
        set_of(state, thread)->fetcher = token;
    }
    __u32 pages = pages_in(folio), faded = state->folio_pages - (state->folio_pages + 63) / 64;
    state->folio_pages = pages > faded ? pages : faded;
    state->counters.fetched += pages;
    state->counters.folios++;
}

// SPDX-License-Identifier: MIT OR Apache-2.0
// The sensor: it sums the job's events per file. Rebuild the objects with `./dev bpf`.
#include "demand.h"
#include "events.h"
#include "object.h"
#include "opens.h"

static __always_inline void note_fetch(struct member *member, struct inode *inode, struct folio *folio) {
    member->missed = 1;
    struct file_id id = id_of(inode);
    struct file_state *state = state_of(&id, 1);
    if (state) {
        __u32 pages = pages_in(folio), faded = state->folio_pages - (state->folio_pages + 63) / 64;
        state->folio_pages = pages > faded ? pages : faded;
        state->counters.fetched += pages;
        state->counters.folios++;
    }
}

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
        state->counters.fetched += pages_in(folio);
        state->counters.folios++;
    }
}

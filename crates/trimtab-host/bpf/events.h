// SPDX-License-Identifier: MIT OR Apache-2.0
// The programs on the page cache's tracepoints. The including file says what becomes of their events.
#pragma once

#include "members.h"

static __always_inline int demand(struct file_id id, __u64 bytes, __u64 first, __u64 last, enum demand kind);
static __always_inline void note_fetch(struct inode *inode, struct folio *folio);

static __always_inline struct file_id id_of(struct inode *inode) {
    return (struct file_id){.device = inode->i_sb->s_dev, .inode = inode->i_ino};
}

static __always_inline __u64 pages_in(struct folio *folio) {
    // The flags come first, under a type that differs between kernels.
    unsigned long flags = *(unsigned long *)folio;
    if (!(flags >> bpf_core_enum_value(enum pageflags, PG_head) & 1))
        return 1;
    struct folio___order_byte *old = (void *)folio;
    struct folio___order_in_flags *new = (void *)folio;
    if (bpf_core_field_exists(old->_folio_order))
        return 1ULL << (old->_folio_order & 31);
    if (bpf_core_field_exists(new->_flags_1))
        return 1ULL << (new->_flags_1 & 31);
    return 1;
}

// This counts readahead's own pages too. It shows which files miss, and is no measure of work.
SEC("tp_btf/mm_filemap_add_to_page_cache")
int fetched(__u64 *arguments) {
    struct folio *folio = (struct folio *)arguments[0];
    struct inode *inode = folio->mapping->host;
    __u64 bytes = inode->i_size;
    // A page past the end is being written, not read.
    if (bytes < SMALL_BYTES || folio->index << page_shift >= bytes || !IS_REGULAR(inode->i_mode))
        return 0;
    note_fetch(inode, folio);
    return 0;
}

SEC("tp_btf/mm_filemap_fault")
int faulted(__u64 *arguments) {
    struct inode *inode = ((struct address_space *)arguments[0])->host;
    return demand(id_of(inode), inode->i_size, arguments[1], arguments[1], FAULTED);
}

SEC("tp_btf/mm_filemap_map_pages")
int mapped(__u64 *arguments) {
    struct inode *inode = ((struct address_space *)arguments[0])->host;
    __u64 middle = (arguments[1] + arguments[2]) / 2;
    return demand(id_of(inode), inode->i_size, middle, middle, MAPPED);
}

SEC("tp_btf/mm_filemap_get_pages")
int got_pages(__u64 *arguments) {
    struct inode *inode = ((struct address_space *)arguments[0])->host;
    return demand(id_of(inode), inode->i_size, arguments[1], arguments[2], READ);
}

// Before Linux 6.12 the three events above are missing, and these two x86-64 events stand in.

static __always_inline int demand_of(struct file *file, __u64 first, __u64 last, enum demand kind) {
    struct inode *inode = BPF_CORE_READ(file, f_mapping, host);
    struct file_id id = {.device = BPF_CORE_READ(inode, i_sb, s_dev), .inode = BPF_CORE_READ(inode, i_ino)};
    return demand(id, BPF_CORE_READ(inode, i_size), first, last, kind);
}

struct fault {
    __u64 address;
    __u64 page;
    struct file *file;
};

static long locate(struct task_struct *task, struct vm_area_struct *area, struct fault *fault) {
    fault->file = BPF_CORE_READ(area, vm_file);
    fault->page = area->vm_pgoff + ((fault->address - area->vm_start) >> page_shift);
    return 0;
}

SEC("tp_btf/page_fault_user")
int old_faulted(__u64 *arguments) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct fault fault = {.address = arguments[0]};
    if (!current_member(task) || bpf_find_vma(task, fault.address, locate, &fault, 0) || !fault.file)
        return 0;
    return demand_of(fault.file, fault.page, fault.page, FAULTED);
}

#define X86_READ 0
#define X86_PREAD 17

SEC("tp_btf/sys_enter")
int old_read(__u64 *arguments) {
    struct pt_regs___x86 *registers = (void *)arguments[0];
    __u64 call = arguments[1];
    if ((call != X86_READ && call != X86_PREAD) || !bpf_core_field_exists(registers->r10))
        return 0;
    if (!current_member(bpf_get_current_task_btf()))
        return 0;
    struct file *file = own_file(BPF_CORE_READ(registers, di));
    __u64 count = BPF_CORE_READ(registers, dx);
    __u64 offset = call == X86_PREAD ? BPF_CORE_READ(registers, r10) : BPF_CORE_READ(file, f_pos);
    if (!file || !count)
        return 0;
    return demand_of(real_file(file), offset >> page_shift, (offset + count - 1) >> page_shift, READ);
}

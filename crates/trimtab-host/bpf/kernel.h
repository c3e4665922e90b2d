// SPDX-License-Identifier: MIT OR Apache-2.0
// The few kernel fields that the programs read. The loader finds their real offsets (CO-RE).
#pragma once

#include <linux/types.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct backing_dev_info {
    char dev_name[64];
};

struct super_block {
    __u32 s_dev;
    unsigned long s_magic;
    struct backing_dev_info *s_bdi;
};

struct address_space {
    struct inode *host;
};

struct inode {
    unsigned short i_mode;
    struct super_block *i_sb;
    struct address_space *i_mapping;
    unsigned long i_ino;
    long long i_size;
};

struct file_ra_state {
    unsigned long start;
    unsigned int size;
    unsigned int ra_pages;
};

struct file {
    unsigned int f_mode;
    struct inode *f_inode;
    struct address_space *f_mapping;
    void *private_data;
    long long f_pos;
    struct file_ra_state f_ra;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
};

struct files_struct {
    struct fdtable *fdt;
};

struct ns_common {
    unsigned int inum;
};

struct pid_namespace {
    struct ns_common ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

struct task_struct {
    int tgid;
    int pid;
    __u64 start_boottime;
    struct task_struct *real_parent;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct files_struct *files;
};

struct vm_area_struct {
    unsigned long vm_start;
    unsigned long vm_pgoff;
    struct file *vm_file;
};

struct folio {
    struct address_space *mapping;
    unsigned long index;
};

struct folio___order_byte {
    unsigned char _folio_order;
};

struct folio___order_in_flags {
    unsigned long _flags_1;
};

struct pt_regs___x86 {
    unsigned long di, dx, r10;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task_file {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
    __u32 fd;
    struct file *file;
};

#pragma clang attribute pop

enum pageflags { PG_head };

#define FMODE_RANDOM (1 << 12)
#define OVERLAYFS_SUPER_MAGIC 0x794c7630
#define IS_REGULAR(mode) (((mode)&0170000) == 0100000)

// Readahead hardly matters below this size.
#define SMALL_BYTES (512 << 10)

enum demand { MAPPED, FAULTED, READ };

// Set by the loader.
const volatile __u32 pid_namespace = 0;
const volatile __u32 page_shift = 12;

// A file, as the page cache knows it. Mirrored in storage/files.rs.
struct file_id {
    __u64 device;
    __u64 inode;
};

// A process's id as trimtab sees it, or 0 if it is outside trimtab's pid namespace.
static __always_inline __u32 visible_pid(struct task_struct *task) {
    struct pid *pid = BPF_CORE_READ(task, group_leader, thread_pid);
    __u32 deepest = BPF_CORE_READ(pid, level);
    char *numbers = (char *)&pid->numbers[0];
    for (__u64 level = 0; level < 4 && level <= deepest; level++) {
        struct upid *upid = (struct upid *)(numbers + level * bpf_core_type_size(struct upid));
        if (BPF_CORE_READ(upid, ns, ns.inum) == pid_namespace)
            return BPF_CORE_READ(upid, nr);
    }
    return 0;
}

// The file behind one of the calling process's descriptors. Under overlayfs it is not yet the one that reads.
static __always_inline struct file *own_file(__u32 fd) {
    struct task_struct *task = bpf_get_current_task_btf();
    struct fdtable *table = BPF_CORE_READ(task, files, fdt);
    struct file *file = 0;
    if (fd < BPF_CORE_READ(table, max_fds))
        bpf_probe_read_kernel(&file, sizeof(void *), BPF_CORE_READ(table, fd) + fd);
    return file;
}

// Overlayfs keeps the real file in private_data: directly before Linux 6.13, and behind one pointer since.
static __always_inline struct file *real_file(struct file *file) {
    if (BPF_CORE_READ(file, f_inode, i_sb, s_magic) != OVERLAYFS_SUPER_MAGIC)
        return file;
    struct file *inner = BPF_CORE_READ(file, private_data);
    struct address_space *mapping = BPF_CORE_READ(inner, f_mapping);
    if (!mapping || BPF_CORE_READ(inner, f_inode, i_mapping) != mapping)
        bpf_probe_read_kernel(&inner, sizeof(void *), inner);
    return inner;
}

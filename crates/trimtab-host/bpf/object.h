// SPDX-License-Identifier: MIT OR Apache-2.0
// What every object carries.
#pragma once

#include "kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
// Lets `./dev lint` tell that the committed object is stale, whatever compiler built it.
const volatile char source_digest[] = SOURCE_DIGEST;

// Declares a map of one preallocated value, and `the_NAME()` to reach it.
#define SINGLE(name, value_type)                                                                             \
    struct {                                                                                                 \
        __uint(type, BPF_MAP_TYPE_ARRAY);                                                                    \
        __uint(max_entries, 1);                                                                              \
        __type(key, __u32);                                                                                  \
        __type(value, value_type);                                                                           \
    } name SEC(".maps");                                                                                     \
    static __always_inline value_type *the_##name(void) {                                                    \
        __u32 zero = 0;                                                                                      \
        return bpf_map_lookup_elem(&name, &zero);                                                            \
    }

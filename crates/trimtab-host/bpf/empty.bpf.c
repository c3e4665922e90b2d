// SPDX-License-Identifier: MIT OR Apache-2.0
// Does nothing, on whichever tracepoint it is loaded for. Its time is the floor under any program's.
#include "object.h"

SEC("tp_btf/sys_enter")
int empty(__u64 *arguments) { return 0; }

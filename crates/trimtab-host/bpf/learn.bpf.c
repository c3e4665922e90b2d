// SPDX-License-Identifier: MIT OR Apache-2.0
// The model in the kernel. Nothing here is attached to anything: trimtab runs each program by a system call,
// and the sentry then runs on its timer. They are typed as classifiers since tracing programs get no timers.
#include "features.h"
#include "object.h"

#define POSTS 8
#define IGNORED 255
#define MONOTONIC 1
// Ticks in a row, so that one odd tick wakes nobody.
#define CLASS_STRIKES 2
#define RATE_STRIKES 3
// Pages that files at no post may fetch in a tick.
#define STRAY_PAGES 8

// The structs and enums are mirrored in storage/engine.rs and storage/sentry.rs.
struct request {
    struct pass pass;
    __u32 label;
    __s32 rate;
};

enum work { RETURNED, JUMPS, COVERED };
enum alarm { NONE, CLASS, RATE, FILES };

// One stream, and what it was doing when the tuner fell asleep.
struct post {
    struct interval interval;
    struct signals features;
    __u64 least_per_s, most_per_s;
    __u32 work, expected_class, class_strikes, rate_strikes;
};

struct sentry {
    struct post posts[POSTS];
    // Where each of the model's inputs stands among the features.
    __u8 columns[WIDTH];
    __u64 post_count, tick_ns, last_ns, stray_pages, ticks, busy_ns;
};

struct watched_file {
    struct counters last;
    __u64 post;
};

struct clock {
    struct bpf_timer timer;
};

SINGLE(weights, struct model)
SINGLE(request, struct request)
SINGLE(sentry, struct sentry)
SINGLE(sentry_pass, struct pass)
SINGLE(clock, struct clock)

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, MOST_FILES);
    __type(key, struct file_id);
    __type(value, struct watched_file);
} watched SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 4096);
} alarms SEC(".maps");

SEC("classifier")
int predict(void *context) {
    struct request *asked = the_request();
    return asked ? (int)infer(the_weights(), &asked->pass) : 0;
}

SEC("classifier")
int teach(void *context) {
    struct request *asked = the_request();
    return asked ? (int)learn(the_weights(), &asked->pass, asked->label, clamp(asked->rate, 0, ONE)) : 0;
}

__noinline __u32 classify(struct sentry *state, struct post *post) {
    struct model *model = the_weights();
    struct pass *pass = the_sentry_pass();
    if (!state || !post || !model || !pass)
        return 0;
    find_features(&post->interval, &post->features);
    for (int i = 0; i < WIDTH; i++)
        pass->inputs[i] = encode(post->features.at[state->columns[i] & (WIDTH - 1)], model->exponents[i]);
    return infer(model, pass);
}

// What a tick would make of the first post's interval.
SEC("classifier")
int rehearse(void *context) {
    struct sentry *state = the_sentry();
    return state ? (int)classify(state, &state->posts[0]) : 0;
}

// Adds what a file's counters have gained to its post.
__noinline int absorb(struct sentry *state, struct counters *now, struct watched_file *file) {
    if (!state || !now)
        return 0;
    if (!file) {
        state->stray_pages += now->faults + now->reads ? now->fetched : 0;
        return 0;
    }
    struct counters fresh;
    __u64 *gained = (__u64 *)&fresh, *total = (__u64 *)now, *last = (__u64 *)&file->last;
    for (unsigned i = 0; i < sizeof(fresh) / 8; i++) {
        __u64 value = total[i];
        // Counters are updated without a lock, and may step back.
        __u64 step = value - last[i], is_back = (__u64)((__s64)step >> 63);
        OPAQUE(is_back);
        gained[i] = step & ~is_back;
        last[i] = value;
    }
    __u64 number = file->post;
    if (number >= POSTS) {
        state->stray_pages += number != IGNORED && fresh.faults + fresh.reads ? fresh.fetched : 0;
        return 0;
    }
    OPAQUE(number);
    struct interval *interval = &state->posts[number & (POSTS - 1)].interval;
    for (unsigned i = 0; i < sizeof(fresh) / 8; i++)
        ((__u64 *)&interval->counters)[i] += gained[i];
    __u64 back = fresh.backward > fresh.forward ? fresh.backward - fresh.forward : 0;
    interval->backward += back;
    interval->covered += back ? back : fresh.forward - fresh.backward;
    return 0;
}

static long visit(void *map, struct file_id *id, __u32 *slot, void *context) {
    struct file_id key = *id;
    __u32 number = *slot;
    struct file_state *file = bpf_map_lookup_elem(&states, &number);
    if (file)
        absorb(the_sentry(), &file->counters, bpf_map_lookup_elem(&watched, &key));
    return 0;
}

__noinline int judge(struct sentry *state, struct post *post, __u64 micros) {
    if (!state || !post)
        return NONE;
    struct interval *interval = &post->interval;
    interval->micros = micros;
    __u64 work = post->work == RETURNED ? interval->counters.returned
                 : post->work == JUMPS  ? interval->counters.jumps
                                        : interval->covered;
    __u64 per_s = work * 1000000 / (micros | 1);
    post->rate_strikes = per_s < post->least_per_s || per_s > post->most_per_s ? post->rate_strikes + 1 : 0;
    // An idle stream has no class.
    if (interval->counters.faults + interval->counters.reads)
        post->class_strikes = classify(state, post) != post->expected_class ? post->class_strikes + 1 : 0;
    return post->class_strikes >= CLASS_STRIKES ? CLASS : post->rate_strikes >= RATE_STRIKES ? RATE : NONE;
}

__noinline int begin_interval(struct sentry *state, __u64 now) {
    if (!state)
        return 0;
    for (int i = 0; i < POSTS; i++)
        state->posts[i].interval = (struct interval){};
    state->stray_pages = 0;
    state->last_ns = now;
    return 0;
}

__noinline int find_alarm(struct sentry *state, __u64 now) {
    if (!state)
        return NONE;
    for (unsigned i = 0; i < POSTS && i < state->post_count; i++) {
        int alarm = judge(state, &state->posts[i], (now - state->last_ns) / 1000);
        if (alarm)
            return alarm;
    }
    return state->stray_pages > STRAY_PAGES ? FILES : NONE;
}

static int tick(void *map, __u32 *key, struct clock *own) {
    struct sentry *state = the_sentry();
    if (!state)
        return 0;
    __u64 now = bpf_ktime_get_ns();
    bpf_for_each_map_elem(&files, visit, 0, 0);
    __u32 alarm = find_alarm(state, now);
    begin_interval(state, now);
    if (alarm)
        bpf_ringbuf_output(&alarms, &alarm, sizeof(alarm), BPF_RB_FORCE_WAKEUP);
    else
        bpf_timer_start(&own->timer, state->tick_ns, 0);
    state->ticks++;
    state->busy_ns += bpf_ktime_get_ns() - now;
    return 0;
}

SEC("classifier")
int start(void *context) {
    struct sentry *state = the_sentry();
    struct clock *own = the_clock();
    if (!state || !own)
        return 1;
    // This notes where the counters stand.
    bpf_for_each_map_elem(&files, visit, 0, 0);
    begin_interval(state, bpf_ktime_get_ns());
    // It fails harmlessly from the second time on.
    bpf_timer_init(&own->timer, &clock, MONOTONIC);
    return bpf_timer_set_callback(&own->timer, tick) || bpf_timer_start(&own->timer, state->tick_ns, 0);
}

// Waits for a tick that is under way.
SEC("classifier")
int stop(void *context) {
    struct clock *own = the_clock();
    if (own)
        bpf_timer_cancel(&own->timer);
    return 0;
}

// SPDX-License-Identifier: MIT OR Apache-2.0
// Inference and learning in integers. It matches trimtab-learn's fixed/integer.rs bit for bit, and the bounds
// that rule out overflow are argued there. Functions are global so that the verifier checks each once; in
// return it wants their pointers tested.
#pragma once

#include "kernel.h"

#define WIDTH 16
#define MAX_CLASSES 8
#define MAX_SPLITS 476
#define MAX_DEPTH 32
#define KIND_NETWORK 2
#define ONE 65536LL
#define WEIGHT_BITS 24
#define LINK_MASK 0x7ff
#define GAIN_MASK ((1 << 30) - 1)
#define MAX_SIGNAL (1LL << 26)
#define MAX_SLOPE (1LL << 20)
#define MAX_GRADIENT (4ULL << 16)
#define DECAY_BITS 12
#define MAX_WORD 0x7fffffffLL

// Keeps the compiler from moving a bound away from the index that it guards.
#define OPAQUE(value) asm volatile("" : "+r"(value))

struct unit {
    __s32 weights[WIDTH];
    __s32 bias;
};

struct split {
    __s32 threshold;
    __u32 packed;
};

// The words of fixed/layout.rs.
struct model {
    __s32 format, kind, features, classes, split_count, root, unused[2];
    __s32 exponents[WIDTH], means[WIDTH], gains[WIDTH], gain_shifts[WIDTH];
    union {
        struct unit units[2 * WIDTH + MAX_CLASSES];
        struct split splits[MAX_SPLITS];
    };
};
_Static_assert(sizeof(struct model) == 4096, "the layout has 1024 words");

// Wider than their values, which saves extending the sign at every use.
struct signals {
    __s64 at[WIDTH];
};

// Working memory. Mirrored in storage/engine.rs.
struct pass {
    __s32 inputs[WIDTH];
    struct signals scaled, first, second, logits;
    // At the units of each layer, the last layer first.
    struct signals slopes[3];
};

static __always_inline __s64 clamp(__s64 value, __s64 low, __s64 high) {
    return value < low ? low : value > high ? high : value;
}

static __always_inline __s64 rounded(__s64 value, int bits) { return (value + (1LL << (bits - 1))) >> bits; }

__noinline __s64 z_score(__s64 centred, __s64 gain, __u64 shift) {
    return clamp(centred * (gain & GAIN_MASK) >> (shift & 63), -MAX_SIGNAL, MAX_SIGNAL);
}

__noinline __s64 activate(struct unit *unit, struct signals *input, __s64 floor) {
    if (!unit || !input)
        return 0;
    __s64 sum = unit->bias * ONE;
#pragma unroll
    for (int i = 0; i < WIDTH; i++) {
        sum += unit->weights[i] * input->at[i];
        OPAQUE(sum);
    }
    return clamp(sum >> WEIGHT_BITS, floor, MAX_SIGNAL);
}

__noinline int forward(struct model *model, struct pass *pass) {
    if (!model || !pass)
        return 0;
    for (int i = 0; i < WIDTH; i++)
        pass->scaled.at[i] =
            z_score((__s64)pass->inputs[i] - model->means[i], model->gains[i], model->gain_shifts[i]);
    // A floor of zero is the ReLU.
    for (int i = 0; i < WIDTH; i++)
        pass->first.at[i] = activate(&model->units[i], &pass->scaled, 0);
    for (int i = 0; i < WIDTH; i++)
        pass->second.at[i] = activate(&model->units[WIDTH + i], &pass->first, 0);
    for (int i = 0; i < MAX_CLASSES; i++)
        pass->logits.at[i] = activate(&model->units[2 * WIDTH + i], &pass->second, -MAX_SIGNAL);
    return 0;
}

__noinline __u32 best_class(struct signals *logits, int classes) {
    if (!logits)
        return 0;
    __u32 best = 0;
    __s64 greatest = logits->at[0];
    for (int next = 1; next < MAX_CLASSES && next < classes; next++) {
        if (logits->at[next] > greatest) {
            best = next;
            greatest = logits->at[next];
        }
    }
    return best;
}

__noinline __u64 follow(struct model *model, struct pass *pass, __u64 link) {
    if (!model || !pass || link >= MAX_SPLITS)
        return link;
    struct split split = model->splits[link];
    return split.packed >> (pass->inputs[split.packed & (WIDTH - 1)] > split.threshold ? 20 : 8) & LINK_MASK;
}

// The class of pass->inputs.
__noinline __u32 infer(struct model *model, struct pass *pass) {
    if (!model || !pass)
        return 0;
    if (model->kind == KIND_NETWORK) {
        forward(model, pass);
        return best_class(&pass->logits, model->classes);
    }
    __u64 link = model->root & LINK_MASK;
    for (int depth = 0; depth < MAX_DEPTH && link < MAX_SPLITS; depth++)
        link = follow(model, pass, link);
    return link & (MAX_CLASSES - 1);
}

// e^-x, by a cubic for 2^-x on [0, 1).
__noinline __s64 exp_of_negative(__s64 x) {
    __s64 halvings = x * 94548 >> 16;
    __s64 whole = halvings >> 16, fraction = halvings & 0xffff;
    if (whole > 16)
        return 0;
    __s64 inner = 15139 - (2595 * fraction >> 16);
    __s64 outer = 45312 - (inner * fraction >> 16);
    return (ONE - (outer * fraction >> 16)) >> whole;
}

// Puts the chances into pass->slopes[0].
__noinline int softmax(struct pass *pass, int classes, __s64 greatest) {
    if (!pass)
        return 0;
    __u64 sum = 0;
    for (int i = 0; i < MAX_CLASSES; i++) {
        pass->slopes[0].at[i] = i < classes ? exp_of_negative(greatest - pass->logits.at[i]) : 0;
        sum += pass->slopes[0].at[i];
    }
    for (int i = 0; sum && i < MAX_CLASSES; i++)
        pass->slopes[0].at[i] = (__s64)(((__u64)pass->slopes[0].at[i] << 16) / sum);
    return 0;
}

// Adds to `sums` what a unit passes back.
__noinline int pass_back(struct unit *unit, struct signals *sums, __s64 slope) {
    if (!unit || !sums)
        return 0;
    for (int i = 0; i < WIDTH; i++)
        sums->at[i] += unit->weights[i] * slope;
    return 0;
}

__noinline __s64 slope_before(__s64 input, __s64 sum) {
    return input > 0 ? clamp(rounded(sum, WEIGHT_BITS), -MAX_SLOPE, MAX_SLOPE) : 0;
}

// From the slopes at a layer's units, those before the ReLU that fed it.
static __always_inline void backward(struct unit *units, int count, struct signals *input,
                                     struct signals *slopes, struct signals *before) {
    *before = (struct signals){};
    for (int i = 0; i < count; i++)
        pass_back(&units[i], before, slopes->at[i]);
    for (int i = 0; i < WIDTH; i++)
        before->at[i] = slope_before(input->at[i], before->at[i]);
}

__noinline __s64 larger_size(__s64 size, __s64 value) {
    value = value < 0 ? -value : value;
    return value > size ? value : size;
}

__noinline __s64 largest_gradient(struct signals *slopes, struct signals *input) {
    if (!slopes || !input)
        return 0;
    __s64 slope = 0, signal = ONE;
    for (int i = 0; i < WIDTH; i++) {
        slope = larger_size(slope, slopes->at[i]);
        signal = larger_size(signal, input->at[i]);
    }
    return slope * signal >> 16;
}

__noinline int moved(__s64 weight, __s64 push, __s64 input, __s64 rate) {
    __s64 step = rounded(push * input, 16) + rounded(weight * rate, 16 + DECAY_BITS);
    return (int)clamp(weight - step, -MAX_WORD - 1, MAX_WORD);
}

__noinline int descend_unit(struct unit *unit, struct signals *input, __s64 push, __s64 rate) {
    if (!unit || !input)
        return 0;
    for (int i = 0; i < WIDTH; i++)
        unit->weights[i] = moved(unit->weights[i], push, input->at[i], rate);
    unit->bias = moved(unit->bias, push, ONE, rate);
    return 0;
}

static __always_inline void descend(struct unit *units, int count, struct signals *input,
                                    struct signals *slopes, __s64 stride, __s64 rate) {
    for (int i = 0; i < count; i++)
        descend_unit(&units[i], input, rounded(slopes->at[i] * stride, 16), rate);
}

// One step of SGD on softmax cross-entropy. Gives the class predicted before the step.
__noinline __u32 learn(struct model *model, struct pass *pass, __u64 label, __s64 rate) {
    if (!model || !pass)
        return 0;
    __u64 best = infer(model, pass);
    if (model->kind != KIND_NETWORK || label >= MAX_CLASSES || (__s64)label >= model->classes)
        return best;
    struct signals *third = &pass->slopes[0], *second = &pass->slopes[1], *first = &pass->slopes[2];
    *third = (struct signals){};
    softmax(pass, model->classes, pass->logits.at[best & (MAX_CLASSES - 1)]);
    OPAQUE(label);
    third->at[label & (MAX_CLASSES - 1)] -= ONE;
    backward(&model->units[2 * WIDTH], MAX_CLASSES, &pass->second, third, second);
    backward(&model->units[WIDTH], WIDTH, &pass->first, second, first);
    __s64 steepest = larger_size(MAX_GRADIENT, largest_gradient(third, &pass->second));
    steepest = larger_size(steepest, largest_gradient(second, &pass->first));
    steepest = larger_size(steepest, largest_gradient(first, &pass->scaled));
    __s64 stride = (__s64)(((__u64)rate << 8) * MAX_GRADIENT / (__u64)steepest);
    descend(&model->units[2 * WIDTH], MAX_CLASSES, &pass->second, third, stride, rate);
    descend(&model->units[WIDTH], WIDTH, &pass->first, second, stride, rate);
    descend(&model->units[0], WIDTH, &pass->scaled, first, stride, rate);
    return best;
}

/* The form of an instruction: all that follows from its bytes before any displacement or immediate. The runtime
 * has no decoder. It asks for each form once, and forms.py, which has these structures too, answers. */
#pragma once
#include "machine.h"

/* The flags of arithmetic, as the decoder numbers them. */
enum { CARRY_FLAG = 0x10, ALL_FLAGS = 0x3f };
/* Conditions go by their number in the encoding. `loop` and `jrcxz` have none. */
enum { IF_BELOW = 2, IF_EQUAL = 4, IF_NOT_EQUAL = 5, IF_SIGN = 8, IF_COUNTED = 16, ALWAYS = 17 };
enum { MASK_NONE, MASK_OPMASK, MASK_SIGNS_8, MASK_SIGNS_32, MASK_SIGNS_64 };

struct mask {
    u8 source, number, register_bytes, lanes;
};

enum { READS = 1, WRITES = 2, STREAMS = 4, THREAD_LOCAL = 8, TRUNCATED = 16, RELATIVE = 32, CONTIGUOUS = 64 };

struct access {
    int32_t constant; /* Its displacement is this, plus `factor` times the instruction's operand. */
    u16 size;         /* Under a mask, of one element. */
    u8 traits, factor;
    int8_t base, index;
    u8 scale;
    u8 elements; /* Under a mask, how many are in memory. Lane i uses element i modulo this. */
    struct mask mask;
    struct {
        u8 number, register_bytes, element_bytes, scale;
    } vector_index;
};

struct form {
    u32 next;
    u16 worth, lane_worth; /* Numbers that only profroof knows the meaning of. */
    u8 key_length, key[LONGEST_INSTRUCTION];
    u8 length, flow, condition, is_direct;
    u8 operand_at, operand_size; /* Its displacement, how far it branches, or what a return pops. */
    u8 flags_read, flags_written;
    u16 registers, changed, overwritten; /* A bit for each that it uses, may change, and sets unread. */
    int8_t target;                       /* The register of an indirect jump or call. */
    int8_t far_base;                     /* If its operand is relative: a register that could be its base. */
    /* It adds `sign` times a constant to a register: the one at `at`, or 1. */
    struct {
        int8_t number, sign;
        u8 is_wide, at, size;
    } step;
    u8 string_bytes, string_loads, string_stores; /* Of each element of a `rep` string, and how often. */
    struct mask lanes;                            /* Of masked arithmetic. */
    u16 computes, access_count;
    struct access accesses[2];
};
_Static_assert(sizeof(struct form) == SIZE_OF_FORM, "forms.py");

static inline int is_fixed(const struct access *access) {
    return (access->base == NO_REGISTER || access->base == RSP) && access->index == NO_REGISTER &&
           !access->vector_index.scale;
}

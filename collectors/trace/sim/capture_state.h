/* What capture.c and the probes keep in the shared file. captures.py reads the part that all threads share. */
#pragma once
#include "../runtime/linux.h"

/* A block's start, or one access of the block before it. */
struct event {
    u64 address;
    u32 number; /* A block's account, or an access's bytes. */
    u16 flags;
    u16 age; /* Of a miss in L1: the misses since its line last came in, or the largest number. */
};

struct captured {
    u32 events; /* 0 until it is whole. */
    u32 is_taken, thread, process;
    u64 switches;   /* Of the schedule, so far. */
    u64 executions; /* Of `account` by this thread, so far. */
    u64 account, spare;
    struct event list[MAX_EVENTS];
};

struct captures {
    u32 begun, speeds_used, operands_used, registers_used;
    u64 first_ns, first_cycles, last_ns, last_cycles; /* They give the rate of read_cycles(). */
    struct speed {
        u32 chain_cycles, issue_cycles;
    } speeds[MAX_PROBES];
    /* A bit for each vector register that held a subnormal number of that size. */
    struct operands {
        u32 account;
        u16 singles, doubles;
    } operands[MAX_PROBES];
    /* The general ones, at full speed. */
    _Alignas(CAPTURES_REGISTERS) struct at_tick {
        u64 account, registers[REGISTER_COUNT];
    } registers[MAX_PROBES];
    _Alignas(CAPTURES_WINDOWS) struct captured windows[MAX_WINDOWS];
};

enum { TAGGED_TABLES = 4, TAGGED_ENTRIES = 1 << 13, BASE_ENTRIES = 1 << 13, TARGET_ENTRIES = 1 << 12 };

struct predictor {
    u64 history[2], path;
    int8_t base[BASE_ENTRIES];
    struct guess {
        u16 tag;
        int8_t counter;
        u8 is_useful;
    } tagged[TAGGED_TABLES][TAGGED_ENTRIES];
    struct target {
        u32 tag, address;
    } targets[3][TARGET_ENTRIES];
};

enum { FIRST_TLB_WAYS = 8, SECOND_TLB_WAYS = 8, MOST_TLB_ENTRIES = 8192, AGED_LINES = 1 << 16 };

/* One thread's. Its predictor and its TLB stay warm from one window to the next. */
struct capture {
    enum { NOT_CAPTURING, LEADING_IN, WAITING, KEEPING } stage;
    u32 slot, account, length, block_bytes, block_flow, has_met;
    u32 instructions, recent_instructions, recent_wrong, recent_walks, walks, misses;
    u32 is_first_use, new_pages; /* Of its slot, whose pages then fault; and those since the last sample. */
    u64 block_pc, page, executions;
    u64 lines[L1_SETS * L1_WAYS], first_tlb[MOST_TLB_ENTRIES], second_tlb[MOST_TLB_ENTRIES];
    struct arrival {
        u32 tag, misses;
    } arrivals[AGED_LINES];
    struct predictor predictor;
    u32 due[MAX_ACCOUNTS]; /* A block asks for a window once it has run so many times 1,024 instructions. */
};

/* What tells whose data an access met, and which line of Python led to the code. origins.py has the other side. */
#pragma once
#include "shared.h"

/* profroof fills this in for each file with code, before it answers for the file's first mapping. Places are relative
 * to the address that the file's offset 0 would have, if all of it were mapped as its code is. */
struct file_facts {
    int64_t index_at, frames_start, frames_end; /* Of .eh_frame_hdr, and of the segment that has it. */
    int64_t eval_start, eval_end, code_type;    /* Of an interpreter's loop, and of its PyCode_Type. */
    struct python_offsets {
        u16 thread_cframe, thread_frame, frame_previous, frame_code, frame_instruction, code_instructions;
        u16 code_name, code_file, code_lines, code_first_line, ascii_text, other_text;
    } python;
    u32 role, hook_count;
    struct {
        u32 offset, kind;
    } hooks[MAX_HOOKS];
};

/* Where memory is allocated. A frame is the number of a file, above the offset of a return address. */
struct site {
    u64 hash, python_place;
    u16 depth, is_mapping;
    u32 outlived; /* How many of its frames reach to the function that also freed a block; 0 if none has been. */
    u64 frames[MAX_SITE_FRAMES];
};
enum { FRAME_FILE_SHIFT = 40 };

/* A copy of what tells a code object's lines. Its texts and its table follow. */
struct python_code {
    u32 bytes, first_line, file_bytes, name_bytes, table_bytes;
    u8 file_width, name_width;
    u16 has_columns;
};

struct origins {
    u32 code_bytes;
    _Alignas(ORIGINS_FILES) struct file_facts files[MAX_FILES];
    struct site sites[MAX_SITES];
    u8 codes[MAX_CODE_BYTES];
};
AGREES(origins, sites, ORIGINS_SITES);
AGREES(origins, codes, ORIGINS_CODES);
_Static_assert(HEADER_FORMS + sizeof(struct form) * MAX_FORMS <= HEADER_ORIGINS, "forms");
_Static_assert(HEADER_ORIGINS + sizeof(struct origins) <= HEADER_BLOCKS, "origins");

/* What one account did with one owner's memory. */
struct data_use {
    u32 account, owner;
    u64 bytes[1 + MAX_LEVELS]; /* Samples, from L1 to DRAM. Only their shares of the account's mean anything. */
    u32 stride, stride_lead, stride_votes, stride_samples, access_bytes, padding;
    u64 first_line, last_line; /* Of those in its footprint. */
    u8 footprint[MAX_USE_REGISTERS];
};

struct line_counts {
    u64 executions, late_bytes, work, quiet_work, traffic[MAX_LEVELS];
};

/* What one account did for one instruction of Python. */
struct line_use {
    u64 key, work_ticks, wait_ticks, call_ticks;
    u64 paused_ns; /* What sampling took of its ticks at work. */
    u64 variance;  /* Of its executions, some of which may be those of other places. */
    struct line_counts counts;
};

enum { PYTHON_SPARE_STEPS = 200000, PYTHON_EXACT_STEPS = 4000 };
enum { KNOWN_RANGES = 8, KNOWN_PAGES = 64, KNOWN_CODES = 1024, RECENT_ACCESSES = 64 };

/* It follows a thread's context, and passes on with it. */
struct attribution {
    u32 data_uses_used, line_uses_used;
    struct known_range {
        u64 start, size;
        u32 owner;
    } ranges[KNOWN_RANGES];
    u64 ranges_version, pages[KNOWN_PAGES];
    struct recent_access {
        u64 address;
        u32 account;
        u16 size, times; /* An update counts twice. */
    } recent[RECENT_ACCESSES];
    u64 random;
    u32 accesses, next_sample, next_range;
    struct known_code {
        u64 address, check;
        u32 at, is_library;
    } codes[KNOWN_CODES];
    u64 ran_accounts[MAX_ACCOUNTS / ACCOUNTS_PER_FLAG / sizeof(u64)], ran_units[MAX_UNITS / sizeof(u64)];
    u16 unit_bars[MAX_UNITS]; /* A unit waits until its counters come to this; not at all once they are folded. */
    u16 data_index[2 * MAX_DATA_USES];
    u32 line_index[2 * MAX_LINE_USES];
    _Alignas(ATTRIBUTION_DATA_USES) struct data_use data_uses[MAX_DATA_USES];
    struct line_use line_uses[MAX_LINE_USES];
    struct line_counts settled[MAX_ACCOUNTS];
};
AGREES(attribution, data_uses, ATTRIBUTION_DATA_USES);
AGREES(attribution, line_uses, ATTRIBUTION_LINE_USES);
_Static_assert(sizeof(struct context) <= CONTEXT_ATTRIBUTION, "context");
_Static_assert(CONTEXT_ATTRIBUTION + sizeof(struct attribution) <= CONTEXT_SIZE, "attribution");

static inline struct origins *origins(void) { return (void *)((u8 *)header + HEADER_ORIGINS); }
static inline struct attribution *attribution_of(const struct context *context) {
    return (void *)((u8 *)context + CONTEXT_ATTRIBUTION);
}
static inline const struct file_facts *facts_of(u32 file) {
    return &origins()->files[file < MAX_FILES ? file : MAX_FILES - 1];
}

static inline u64 hashed(u64 number) {
    number *= 0x9e3779b97f4a7c15;
    number = (number ^ number >> 32) * 0xd6e8feb86659fd93;
    return number ^ number >> 32;
}

/* peeking.c. A pointer of the program's may be stale, and reading it must never fault. */
int can_peek(struct context *context, u64 address, u64 size);
u64 peek(struct context *context, u64 address); /* 0 if it cannot. */
void forget_pages(void);                        /* Before and after any memory goes. */

/* unwinding.c, under the lock on the code. It starts from a return address, and returns the number of frames. */
u32 find_callers(struct context *context, u64 pc, u64 stack_pointer, u64 *frames);

/* owners.c. The last two are under the lock on the code. An owner is a site's number, or one of profroof's. */
enum { NO_OWNER = -1 };
u32 owner_of(struct context *context, u64 address);
void set_owner(u64 start, u64 end, int owner);
int take_block(u64 start); /* Returns its owner, and makes it the heap's; or NO_OWNER. */

/* allocations.c */
extern u16 live_blocks[1 << 16]; /* How many that are followed begin at each address, by these of its bits: */
enum { LIVE_SHIFT = 4, LIVE_WORTH_SHIFT = 30 };
u8 hook_at(const struct mapping *mapping, u64 pc);
void start_hooks(struct context *context);
void begin_allocation(struct context *context);
void follow_allocation(struct context *context); /* At each way out of translated code, until it has returned. */
void allow_hooks(struct context *context);       /* At each tick. */
void note_memory_call(struct context *context, u64 number, u64 result);

/* python.c */
extern int has_python;
void meet_interpreter(const struct mapping *mapping);
u64 python_place(struct context *context); /* 0 if there is none. */
void end_python_step(struct context *context);
void settle_lines(struct context *context); /* To the place that the thread owes its counts to. */
void note_python_ticks(struct context *context, u32 account, u64 ticks);

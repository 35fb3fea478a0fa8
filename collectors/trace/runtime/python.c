/* Charges what native code does to the instruction of Python that called it.
 *
 * In a process with an interpreter, all other code notes that it ran. Once an extension's has, the interpreter's loop
 * leaves for the runtime, which ends the step: the counts since the last one go to the innermost frame of the user's
 * own. Threads that run no Python are told where theirs go, and settle before they next do anything.
 *
 * Most of the blocks of a step run once or twice, to check its arguments, and settling them all would take longer than
 * they do. So after the first steps a block waits until it has run up to a thousand times, and all of those go to the
 * place that then runs it. Each place gets its due on average. Arithmetic never waits, and so stays exact.
 *
 * A place is where a code object's copy stands, above the number of an instruction.
 */
#include "../../samples/ring.h"
#include "../sim/records.h"
#include "code.h"
#include "counts.h"
#include "origins.h"

/* A step takes several microseconds. Without allowance for more, the counts go to no place for a while. */
enum { STEPS_PER_TICK = 40, RESUMING_STEPS = 500 };
enum { MEAN_BAR = 1024, BAR_PARTS = 16 };
enum { DEEPEST_FRAME = 256, LONGEST_TEXT = 1024, POINTER_TAGS = 7, BYTES_PER_WORK = 16 };
/* The same in each version. */
enum { OBJECT_TYPE = 8, OBJECT_LENGTH = 16, TEXT_STATE = 32, BYTES_CONTENT = 32, INSTRUCTION_BYTES = 2 };
enum { TEXT_WIDTH_SHIFT = 2, TEXT_IS_COMPACT = 1 << 5, TEXT_IS_ASCII = 1 << 6 };

int has_python;
static struct python_offsets at;
static u64 code_type;

/* What has been translated so far does not note that it runs. */
void meet_interpreter(const struct mapping *mapping) {
    const struct file_facts *facts = facts_of(mapping->file);
    if (facts->role != ROLE_INTERPRETER || has_python || header->mode == MODE_NONE) return;
    at = facts->python;
    code_type = mapping->start - mapping->offset + facts->code_type;
    has_python = 1;
    retire_code(0, ~0ul);
}

struct text {
    const u8 *bytes;
    u32 size, width;
};

static struct text text_of(struct context *context, u64 object) {
    u32 state = peek(context, object + TEXT_STATE), width = state >> TEXT_WIDTH_SHIFT & 7;
    u64 start = object + (state & TEXT_IS_ASCII ? at.ascii_text : at.other_text);
    u64 size = least(peek(context, object + OBJECT_LENGTH), LONGEST_TEXT) * width;
    int is_whole = state & TEXT_IS_COMPACT && size && can_peek(context, start, size);
    return is_whole ? (struct text){(const u8 *)start, size, width} : (struct text){NULL, 0, 1};
}

static int has_at(struct text text, u32 index, const char *part) {
    for (index *= text.width; *part && index < text.size && text.bytes[index] == *part; index += text.width) part++;
    return !*part;
}

/* What is installed, or built into the interpreter. */
static int is_library(struct text file) {
    if (has_at(file, 0, "<"))
        return !has_at(file, 1, "string>") && !has_at(file, 1, "stdin") && !has_at(file, 1, "python-input") &&
               !has_at(file, 1, "ipython-input");
    for (u32 i = 0; i * file.width < file.size; i++)
        if (has_at(file, i, "-packages/") || has_at(file, i, "/lib/python3") || has_at(file, i, "/lib64/python3"))
            return 1;
    return !file.size;
}

static u32 word_at(struct context *context, u64 address) { return peek(context, address & -8ul) >> address % 8 * 8; }

/* The object may be gone before the run ends. Returns where the copy stands in units of 8 bytes, plus 1; or 0. */
static u32 copy_code(struct context *context, u64 code) {
    struct text file = text_of(context, peek(context, code + at.code_file));
    struct text name = text_of(context, peek(context, code + at.code_name));
    u64 table = peek(context, code + at.code_lines), size = peek(context, table + OBJECT_LENGTH);
    u64 bytes = round_up(sizeof(struct python_code) + file.size + name.size + size, sizeof(u64));
    if (size > MAX_CODE_BYTES || origins()->code_bytes + bytes > MAX_CODE_BYTES) return 0;
    if (!can_peek(context, table + BYTES_CONTENT, size)) return 0;
    u64 start = ADD(&origins()->code_bytes, bytes);
    if (start + bytes > MAX_CODE_BYTES) return 0;
    struct python_code *copy = (void *)(origins()->codes + start);
    *copy = (struct python_code){bytes,      word_at(context, code + at.code_first_line),
                                 file.size,  name.size,
                                 size,       file.width,
                                 name.width, at.code_instructions != 0};
    u8 *to = memcpy(copy + 1, file.bytes, file.size);
    memcpy(to + file.size, name.bytes, name.size);
    memcpy(to + file.size + name.size, (const void *)(table + BYTES_CONTENT), size);
    return start / sizeof(u64) + 1;
}

static struct known_code *known_code(struct context *context, u64 code) {
    struct known_code *known = &attribution_of(context)->codes[hashed(code) % KNOWN_CODES];
    u64 file = peek(context, code + at.code_file), table = peek(context, code + at.code_lines);
    u64 check = hashed(hashed(file + address_space) + table) + word_at(context, code + at.code_first_line) +
                hashed(peek(context, table + BYTES_CONTENT) + peek(context, table + OBJECT_LENGTH));
    if (known->address != code || known->check != check)
        *known = (struct known_code){code, check, 0, is_library(text_of(context, file))};
    return known;
}

static u64 code_of(struct context *context, u64 frame) {
    u64 code = peek(context, frame + at.frame_code) & ~(u64)POINTER_TAGS;
    return peek(context, code + OBJECT_TYPE) == code_type ? code : 0;
}

/* A program that is installed has no frame of its own, and goes by the innermost. */
u64 python_place(struct context *context) {
    u64 frame = has_python ? context->python.thread : 0, chosen = 0;
    if (frame && at.thread_cframe) frame = peek(context, frame + at.thread_cframe);
    frame = frame ? peek(context, frame + at.thread_frame) : 0;
    for (int depth = 0; frame && depth < DEEPEST_FRAME; frame = peek(context, frame + at.frame_previous), depth++) {
        u64 code = code_of(context, frame);
        int is_own = code && !known_code(context, code)->is_library;
        if (is_own || (code && !chosen)) chosen = frame;
        if (is_own) break;
    }
    u64 code = chosen ? code_of(context, chosen) : 0;
    struct known_code *known = code ? known_code(context, code) : NULL;
    if (!known || (!known->at && !(known->at = copy_code(context, code)))) return 0;
    int64_t number =
        at.code_instructions
            ? (int64_t)(peek(context, chosen + at.frame_instruction) - code - at.code_instructions) / INSTRUCTION_BYTES
            : (int32_t)word_at(context, chosen + at.frame_instruction);
    return number >> PLACE_INSTRUCTION_BITS > 0 ? 0
                                                : (u64)known->at << PLACE_INSTRUCTION_BITS | (number < 0 ? 0 : number);
}

/* NULL for no place, or if there is no room. */
static struct line_use *line_use(struct context *context, u64 place, u32 account) {
    struct attribution *own = attribution_of(context);
    u64 key = place * MAX_ACCOUNTS + account;
    for (u64 slot = hashed(key); place; slot++) {
        u32 *number = &own->line_index[slot % COUNT_OF(own->line_index)];
        if (!*number && own->line_uses_used == MAX_LINE_USES) break;
        if (!*number) own->line_uses[(*number = ++own->line_uses_used) - 1].key = key;
        if (own->line_uses[*number - 1].key == key) return &own->line_uses[*number - 1];
    }
    return NULL;
}

static struct line_counts counts_of(const struct context *context, u32 account) {
    const struct source *source = &header->sources[account];
    u64 quiet = context->quiet[account].executions, traced = context->traced[account], quiet_late = 0;
    struct line_counts counts = {quiet + traced};
    if (source->traits & TRAIT_LATE)
        quiet_late = context->quiet_late[account].loaded_bytes + context->quiet_late[account].stored_bytes;
    counts.late_bytes = quiet_late;
    if (traced && !(source->traits & TRAIT_LANES)) {
        const struct observed *seen = &context->accounts[account].observed;
        counts.late_bytes += seen->late.loaded_bytes + seen->late.stored_bytes;
        counts.traffic[0] = seen->sampled_fills + seen->sampled_write_backs;
        for (int i = 1; i < CACHE_LEVELS; i++)
            counts.traffic[i] = seen->traffic.fills[i] + seen->traffic.write_backs[i];
        counts.traffic[CACHE_LEVELS - 1] += seen->traffic.streamed_bytes / LINE_BYTES;
    }
    u64 each = source->traits & TRAIT_LANES ? 0 : source->instructions;
    counts.work = counts.executions * each + counts.late_bytes / BYTES_PER_WORK;
    counts.quiet_work = quiet * each + quiet_late / BYTES_PER_WORK;
    return counts;
}

/* Uneven, so that it cannot keep step with the script. Code that has hardly run does not wait. */
static u64 bar_after(const struct context *context, u64 executions, u32 account) {
    if (context->python.exact_steps) return 0;
    return least(executions / BAR_PARTS, MEAN_BAR) * (128 + hashed(executions * MAX_ACCOUNTS + account) % 256) / 256;
}

static void settle_account(struct context *context, u32 account) {
    struct line_counts *settled = &attribution_of(context)->settled[account];
    const struct source *source = &header->sources[account];
    u64 executions = context->quiet[account].executions + context->traced[account];
    if (!(source->traits & TRAIT_LATE) && (!executions || executions == settled->executions)) return;
    u64 news = distance(executions, settled->executions);
    u64 bar = source->traits & (TRAIT_COMPUTES | TRAIT_LANES) ? 0 : bar_after(context, settled->executions, account);
    if (!(source->traits & TRAIT_LATE) && news < bar) return;
    if (!context->is_measuring || facts_of(source->file)->role == ROLE_INTERPRETER) return;
    const struct line_counts now = counts_of(context, account);
    if (news + distance(now.late_bytes, settled->late_bytes) / LINE_BYTES < most(bar, 1)) return;
    struct line_use *use = line_use(context, context->python.place, account);
    for (u32 i = 0; use && i < sizeof now / sizeof(u64); i++)
        ((u64 *)&use->counts)[i] += ((const u64 *)&now)[i] - ((u64 *)settled)[i];
    if (use) use->variance += least(news, bar) * least(news, bar);
    *settled = now;
}

static void settle_unit(struct context *context, u32 number) {
    const struct unit *unit = &header->units[number];
    u16 *bar = &attribution_of(context)->unit_bars[number];
    u64 counted = 0;
    for (const int64_t *slot = context->slots + unit->first_slot, *end = slot + unit->slot_count; slot < end; slot++)
        counted = most(counted, *slot < 0 ? -*slot : *slot);
    if (counted < *bar) return;
    fold_unit(context, number, OUTSIDE);
    for (const struct arc *arc = arcs_of(number); arc < arcs_of(number) + unit->arc_count; arc++) {
        for (u32 i = 0; arc->account && i < header->sources[arc->account].accounts; i++)
            settle_account(context, arc->account + i);
        if (arc->overlapped) settle_account(context, arc->overlapped);
    }
    *bar = unit->traits & (TRAIT_COMPUTES | TRAIT_LATE) ? 0 : bar_after(context, read_cycles(), number) / 4;
}

void settle_lines(struct context *context) {
    struct attribution *own = attribution_of(context);
    const u32 units = LOAD(&header->units_used), accounts = LOAD(&header->accounts_used);
    u64 *flags = own->ran_units;
    for (u32 first = 0; first <= units; first += sizeof *flags, flags++)
        for (; *flags; *flags &= *flags - 1) settle_unit(context, first + __builtin_ctzl(*flags) / 8);
    flags = own->ran_accounts;
    for (u32 first = 0; first < accounts; first += sizeof *flags * ACCOUNTS_PER_FLAG, flags++)
        for (; *flags; *flags &= *flags - 1) {
            u32 start = first + __builtin_ctzl(*flags) / 8 * ACCOUNTS_PER_FLAG;
            for (u32 account = start; account < least(start + ACCOUNTS_PER_FLAG, accounts); account++)
                settle_account(context, account);
        }
    context->python.exact_steps -= context->python.exact_steps && header->mode == MODE_BURSTS;
    context->python.place = 0;
    STORE(&context->python.owes, 0);
}

void end_python_step(struct context *context) {
    struct python *python = &context->python;
    drain_records(context);
    if (python->owes) return settle_lines(context);
    u64 place = python->has_paused ? 0 : python_place(context);
    for (u32 index = 0; index < LOAD(&header->contexts_used); index++) {
        struct context *other = context_at(index);
        if (!other || other->pid != context->pid || other->python.thread || !other->python.has_run ||
            LOAD(&other->python.owes))
            continue;
        other->python.has_run = 0;
        other->python.place = place;
        STORE(&other->python.owes, 1);
    }
    python->place = place;
    settle_lines(context);
    python->has_run = 0;
    python->is_paused = python->has_paused = header->mode == MODE_BURSTS && --python->allowance <= 0;
}

void note_python_ticks(struct context *context, u32 account, u64 ticks) {
    struct python *python = &context->python;
    if (python->allowance < PYTHON_SPARE_STEPS) python->allowance += STEPS_PER_TICK * ticks;
    if (python->allowance >= RESUMING_STEPS) python->is_paused = 0;
    u64 call = context->registers[CALL_NUMBER];
    int is_in_call = context->state == STATE_IN_CALL,
        waits = is_in_call && (call == SYS_futex || call == SYS_sched_yield);
    if (!python->thread || !context->is_measuring || (context->is_tracing && (waits || !is_in_call))) return;
    struct line_use *use = line_use(context, python_place(context), account);
    if (use) *(waits ? &use->wait_ticks : is_in_call ? &use->call_ticks : &use->work_ticks) += ticks;
    if (use && !is_in_call) use->paused_ns += least(context->ticker.pause_ns, RING_TICK_NS / 2);
}

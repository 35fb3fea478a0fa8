/* Keeps windows of the trace for the time model: each block that ran, and each access.
 *
 * A block asks for a window whenever its work has grown by some factor, so hot code gets several, spread over the run.
 * The thread then runs the capturing code. A lead-in warms up a branch predictor, a TLB and an L1 of the window's own,
 * which then mark its events. The simulator reads the same records, and is none the wiser.
 */
#include "../runtime/code.h"
#include "predictor.h"
#include "sets.h"

enum { WINDOW_INSTRUCTIONS = 12 << 10, LEAST_LEAD_IN = 32 << 10, MOST_LEAD_IN = 768 << 10, LEAD_IN_STEP = 16 << 10 };
/* The lead-in goes on while the predictor or the TLB misses once in so many instructions, and may still be learning. */
enum { NOTABLE_INSTRUCTIONS = 256, LONG_LEAD_INS = 64 };
/* Then it goes on for at most so long, until the block that asked runs again. */
enum { LONGEST_WAIT = 256 << 10 };
/* In units of 1,024 instructions. The more windows there are, the more work it takes to get another. */
enum { LEAST_WORK = 96, EARLY_WORK = 16 << 10, WINDOWS_PER_STEP = 16 };
enum { HUGE_RANGES = 64, OLDEST = 0xffff };

/* Threads race for these, which can misjudge a page's size and no more. */
static struct range {
    u64 start, end;
} huge_ranges[HUGE_RANGES];
static u32 huge_ranges_used;

void note_huge_pages(u64 start, u64 size) {
    for (u32 i = 0; i < least(huge_ranges_used, HUGE_RANGES); i++)
        if (huge_ranges[i].start <= start && start + size <= huge_ranges[i].end) return;
    huge_ranges[ADD(&huge_ranges_used, 1) % HUGE_RANGES] = (struct range){start, start + size};
}

static int is_in_huge_page(u64 address) {
    for (u32 i = 0; i < least(huge_ranges_used, HUGE_RANGES); i++)
        if (huge_ranges[i].start <= address && address < huge_ranges[i].end) return 1;
    return HUGE_PAGES;
}

/* A real TLB is fully associative, or nearly so. The pages' higher bits keep a stride from filling one set. */
static int misses(u64 *tlb, u32 entries, u32 ways, u64 page) {
    u32 sets = least(most(entries, ways), MOST_TLB_ENTRIES) / ways;
    return !use_line(tlb + share_of(page * 0x9e3779b9, sets) * ways, ways, (page + 1) << 2, 0);
}

static u16 translate_address(struct capture *capture, u64 address) {
    u64 page = address / PAGE;
    if (page == capture->page) return 0;
    capture->page = page;
    if (!misses(capture->first_tlb, header->first_tlb_entries, FIRST_TLB_WAYS, page)) return 0;
    /* The latencies that the machine gives were measured in huge pages, and so hold what those cost. */
    if (is_in_huge_page(address)) return 0;
    if (!misses(capture->second_tlb, header->second_tlb_entries, SECOND_TLB_WAYS, page)) return EVENT_FAR_PAGE;
    capture->recent_walks++;
    return EVENT_WALK;
}

static void keep(struct capture *capture, struct event event) {
    if (capture->stage != KEEPING || capture->length >= MAX_EVENTS) return;
    struct event *place = &header->captures.windows[capture->slot].list[capture->length++];
    *place = event;
    capture->new_pages += capture->is_first_use && (u64)place % PAGE == 0;
}

static void see_access(struct capture *capture, u64 address, u32 bytes, u16 flags) {
    struct event event = {address, bytes, flags | translate_address(capture, address)};
    for (u64 line = address / LINE_BYTES; line <= (address + bytes - 1) / LINE_BYTES; line++) {
        if (flags & EVENT_STREAMS || use_line(capture->lines + line % L1_SETS * L1_WAYS, L1_WAYS, (line + 1) << 2, 0))
            continue;
        struct arrival *arrival = &capture->arrivals[mixed(line) % AGED_LINES];
        event.flags |= EVENT_MISSES;
        event.age = arrival->tag == (u32)line ? least(capture->misses - arrival->misses, OLDEST) : OLDEST;
        *arrival = (struct arrival){line, capture->misses++};
    }
    keep(capture, event);
}

/* Only now is it known where the block before went. Returns are taken to be foreseen. */
static void see_block(struct capture *capture, const struct record *record) {
    u64 pc = record->address, end = capture->block_pc + capture->block_bytes;
    int is_wrong = capture->block_flow == ENDS_IN_BRANCH     ? learn_branch(&capture->predictor, end, pc != end)
                   : capture->block_flow == ENDS_IN_INDIRECT ? learn_target(&capture->predictor, end, pc)
                                                             : 0;
    u32 account = record->tag >> 12, instructions = header->sources[account].instructions;
    capture->recent_wrong += is_wrong;
    capture->has_met |= account == capture->account;
    capture->recent_instructions += instructions;
    capture->block_pc = pc;
    capture->block_bytes = record->access | record->lanes << 8;
    capture->block_flow = record->spacing;
    keep(capture,
         (struct event){pc, account, EVENT_BLOCK | is_wrong * EVENT_MISPREDICTED | (pc != end) * EVENT_JUMPED});
}

static void see_lanes(struct capture *capture, const struct record *record) {
    u16 flags = 0;
    for (u32 lane = 0; lane < record->lanes; lane++) {
        if (!(record->mask >> lane & 1)) continue;
        int64_t index = record->variant == 8 ? record->indices.wide[lane] : record->indices.narrow[lane];
        see_access(capture, record->address + (u64)index * record->spacing, record->tag & 0x7f, flags);
        flags = EVENT_FURTHER_LANE;
    }
    if (!flags) keep(capture, (struct event){0});
}

static u32 work_of(const struct context *context, u32 account) {
    u64 executions = context->traced[account] + context->quiet[account].executions;
    return least(executions * header->sources[account].instructions >> 10, 1u << 31);
}

static int is_due(const struct context *context, u32 account) {
    u32 work = work_of(context, account);
    return work > context->capture.due[account] && work >= LEAST_WORK * (1 + header->captures.begun / WINDOWS_PER_STEP);
}

static void put_off(struct context *context, u32 account) {
    u64 work = work_of(context, account), begun = header->captures.begun;
    u64 halves = begun > MAX_WINDOWS ? 12 : work < EARLY_WORK ? 6 : begun > MAX_WINDOWS / 4 ? 5 : 3;
    context->capture.due[account] = least(work * halves / 2, ~0u);
}

/* Once all slots are used, a window takes the place of any. */
static void begin_keeping(struct context *context) {
    struct capture *capture = &context->capture;
    u32 number = ADD(&header->captures.begun, 1), no = 0;
    capture->slot = number < MAX_WINDOWS ? number : mixed(number) % MAX_WINDOWS;
    capture->is_first_use = number < MAX_WINDOWS;
    capture->length = capture->recent_instructions = 0;
    struct captured *window = &header->captures.windows[capture->slot];
    capture->stage = SWAP(&window->is_taken, &no, 1) ? KEEPING : NOT_CAPTURING;
    if (capture->stage == KEEPING) window->events = 0;
}

static void end_capture(struct context *context) {
    struct capture *capture = &context->capture;
    struct captured *window = &header->captures.windows[capture->slot];
    int was_keeping = capture->stage == KEEPING;
    capture->stage = NOT_CAPTURING;
    if (!was_keeping) return;
    put_off(context, capture->account);
    for (const struct event *event = window->list; event < window->list + capture->length; event++)
        if (event->flags & EVENT_BLOCK) put_off(context, event->number % MAX_ACCOUNTS);
    window->thread = context->tid;
    window->process = context->pid;
    window->switches = header->switch_count;
    window->account = capture->account;
    window->executions = capture->executions;
    STORE(&window->events, capture->length);
    STORE(&window->is_taken, 0);
}

static void follow_lead_in(struct context *context) {
    struct capture *capture = &context->capture;
    u32 notable = capture->recent_instructions / NOTABLE_INSTRUCTIONS;
    capture->instructions += capture->recent_instructions;
    capture->walks += capture->recent_walks;
    int learns_branches = capture->recent_wrong > notable && header->captures.begun < LONG_LEAD_INS;
    int learns_pages = capture->recent_walks > notable && capture->walks < 2 * header->second_tlb_entries;
    capture->recent_instructions = capture->recent_wrong = capture->recent_walks = 0;
    if (capture->instructions >= (learns_branches || learns_pages ? MOST_LEAD_IN : LEAST_LEAD_IN))
        capture->stage = WAITING;
}

u64 capture_records(struct context *context, const u8 *next, const u8 *end) {
    struct capture *capture = &context->capture;
    u64 blocks = 0;
    capture->has_met = 0;
    while (next < end) {
        const struct record *record = (const struct record *)next;
        u32 kind = record->tag >> 8 & 0x7, size = record->tag & 0x7f;
        next += kind == RECORD_MASKED    ? SIZE_OF_MASKED
                : kind == RECORD_INDEXED ? SIZE_OF_INDEXED
                : kind == RECORD_STRING  ? SIZE_OF_STRING
                                         : SIZE_OF_PLAIN;
        if (kind <= RECORD_STREAM)
            see_access(capture, record->address, size,
                       (kind == RECORD_STREAM) * EVENT_STREAMS | (kind != RECORD_LOAD) * EVENT_STORES);
        else if (kind == RECORD_LANES && !size)
            see_block(capture, record), blocks++;
        else if (kind == RECORD_MASKED)
            see_access(capture, record->address, most(least(size * record->spacing, LINE_BYTES), 1), 0);
        else if (kind == RECORD_INDEXED)
            see_lanes(capture, record);
        else if (kind == RECORD_STRING)
            keep(capture, (struct event){0});
    }
    if (capture->stage == LEADING_IN && capture->recent_instructions >= LEAD_IN_STEP) follow_lead_in(context);
    if (capture->stage == WAITING && (capture->has_met || capture->recent_instructions >= LONGEST_WAIT))
        begin_keeping(context);
    if (capture->stage == KEEPING &&
        (capture->recent_instructions >= WINDOW_INSTRUCTIONS || capture->length == MAX_EVENTS))
        end_capture(context);
    return blocks;
}

int captures(struct context *context) {
    struct capture *capture = &context->capture;
    if (!context->is_tracing) return end_capture(context), 0;
    if (capture->stage) return capture->stage;
    for (enum variant variant = 0; variant < VARIANTS; variant++) {
        const struct entry *entry = find_entry(context->pc, variant);
        if (!entry) continue;
        if (!is_due(context, entry->account)) return 0;
        drain_records(context);
        capture->account = entry->account;
        capture->executions = context->traced[entry->account] + context->quiet[entry->account].executions;
        capture->instructions = capture->recent_instructions = capture->walks = capture->block_flow = 0;
        capture->misses += OLDEST; /* Nothing is known of the time between two windows. */
        return capture->stage = LEADING_IN;
    }
    return 0;
}

/* A loop with no accesses logs nothing, and so never leaves its code. */
void call_out_if_due(struct context *context, u32 account) {
    if (header->mode == MODE_BURSTS && context->is_tracing && !context->capture.stage && is_due(context, account))
        call_out(context);
}

/* Reads the program's code in blocks, and gives each its account. All but rest_of() runs under the lock on the code. */
#include "code.h"
#include "origins.h"

/* So far ahead it looks for the flags that are live. */
enum { LOOKAHEAD_INSTRUCTIONS = 16 };

u64 read_low, read_high;
int follows_markers;

void begin_reading(u64 pc) { read_low = read_high = pc; }

static u32 mix(u32 hash, u32 value) { return (hash ^ value) * 16777619; }

/* No form's key is the start of another's, so the first that matches is the one. */
static const struct form *known_form(const u8 *bytes, u32 available) {
    u32 hash = 0;
    for (u32 length = 1; length <= available; length++) {
        hash = mix(hash + 1, bytes[length - 1]);
        for (u32 at = LOAD(&header->form_buckets[hash % MAX_FORM_BUCKETS]); at; at = header->forms[at].next) {
            const struct form *form = &header->forms[at];
            u32 same = 0;
            while (form->key_length == length && same < length && form->key[same] == bytes[same]) same++;
            if (same == length) return form->length <= available ? form : NULL;
        }
    }
    return NULL;
}

static u32 put_in_mailbox(struct context *context, u64 pc, u64 end) {
    u32 length = context->mailbox.length = least(end - pc, LONGEST_INSTRUCTION);
    for (u32 i = 0; i < length; i++) context->mailbox.data[i] = ((const u8 *)pc)[i];
    return length;
}

/* The bytes are read once, as another thread may be rewriting them. */
static int decode(struct context *context, u64 pc, u64 end, struct instruction *to) {
    u32 available = least(end - pc, LONGEST_INSTRUCTION);
    for (u32 i = 0; i < available; i++) to->bytes[i] = ((const volatile u8 *)pc)[i];
    to->pc = pc;
    if (!(to->form = known_form(to->bytes, available))) {
        if (!put_in_mailbox(context, (u64)to->bytes, (u64)to->bytes + available)) return 0;
        if (ask_server(context, REQUEST_FORM) != ANSWER_DONE) return 0;
        if (!(to->form = known_form(to->bytes, available))) return 0;
    }
    read_low = least(read_low, pc);
    read_high = most(read_high, pc + to->form->length);
    return 1;
}

u8 live_flags_at(struct context *context, u64 pc) {
    struct mapping mapping;
    struct instruction each;
    if (find_mapping(context, read_low, &mapping) != ANSWER_DONE || mapping.can_change) return ALL_FLAGS;
    u8 live = 0, undecided = ALL_FLAGS;
    for (int i = 0; i < LOOKAHEAD_INSTRUCTIONS && undecided; i++) {
        if (pc < mapping.start || pc >= mapping.end || !decode(context, pc, mapping.end, &each)) break;
        live |= each.form->flags_read & undecided;
        undecided &= ~each.form->flags_written;
        if (each.form->flow != FLOW_NEXT && (!each.form->is_direct || each.form->flow == FLOW_BRANCH)) break;
        pc = each.form->is_direct ? target_of(&each) : pc + each.form->length;
    }
    return live | undecided;
}

static int same_source(const struct source *known, const struct source *wanted, const u32 *forms) {
    if (known->offset != wanted->offset || known->file != wanted->file || known->hash != wanted->hash) return 0;
    if (known->instructions != wanted->instructions || known->traits != wanted->traits) return 0;
    for (u32 i = 0; i < wanted->instructions; i++)
        if (header->instructions[known->first + i] != forms[i]) return 0;
    return 1;
}

/* Returns 0 if there is no room. Two processes may each open one for the same code, and their counts add up. */
static u32 account_for(struct source source, const u32 *forms) {
    source.hash = mix(mix(source.offset, source.offset >> 32), source.file);
    source.accounts = 1;
    source.accesses = 0;
    source.traits &= TRAIT_MARKED;
    for (u32 i = 0; i < source.instructions; i++) {
        const struct form *form = &header->forms[forms[i]];
        source.hash = mix(source.hash, forms[i]);
        source.accounts += form->lanes.source != MASK_NONE;
        source.traits |= (form->string_bytes ? TRAIT_LATE : 0) | (form->computes ? TRAIT_COMPUTES : 0);
        for (const struct access *each = form->accesses; each < form->accesses + form->access_count; each++) {
            source.accesses += !each->mask.source;
            source.traits |= (each->mask.source ? TRAIT_LATE : 0) | (is_fixed(each) ? 0 : TRAIT_MOVES);
        }
    }
    u32 *bucket = &header->block_buckets[(source.hash ^ source.hash >> 18) % BLOCK_BUCKETS];
    for (u32 known = source.next = LOAD(bucket); known; known = header->sources[known].next)
        if (same_source(&header->sources[known], &source, forms)) return known;

    u32 account = LOAD(&header->accounts_used);
    do {
        if (account + source.accounts > MAX_ACCOUNTS) return 0;
    } while (!SWAP(&header->accounts_used, &account, account + source.accounts));
    source.first = ADD(&header->instructions_used, source.instructions);
    if (source.first + source.instructions > MAX_INSTRUCTIONS) return 0;
    u64 offset = source.offset;
    for (u32 i = 0, lanes = account; i < source.instructions; offset += header->forms[forms[i++]].length) {
        header->instructions[source.first + i] = forms[i];
        if (header->forms[forms[i]].lanes.source)
            header->sources[++lanes] = (struct source){
                offset, 0, source.file, 0, source.first + i, 1, 1, 0, TRAIT_LANES | (source.traits & TRAIT_MARKED)};
    }
    do header->sources[account] = source;
    while (!SWAP(bucket, &source.next, account));
    return account;
}

u32 rest_of(u32 account, u32 index) {
    if (!index) return account;
    struct source source = header->sources[account];
    const u32 *forms = &header->instructions[source.first];
    for (u32 i = 0; i < index; i++) source.offset += header->forms[forms[i]].length;
    source.instructions -= index;
    return account_for(source, forms + index);
}

/* An instruction may reach into the next mapping. */
static int decode_first(struct context *context, u64 pc, struct mapping *mapping, struct instruction *to) {
    struct mapping next;
    if (decode(context, pc, mapping->end, to)) return 1;
    if (mapping->end - pc >= LONGEST_INSTRUCTION || find_mapping(context, mapping->end, &next) != ANSWER_DONE) return 0;
    mapping->can_change |= next.can_change;
    mapping->end = next.end;
    return decode(context, pc, mapping->end, to);
}

static void find_live_flags(struct context *context, struct block *block) {
    const struct instruction *last = last_of(block);
    u8 flow = last->form->flow, live = ALL_FLAGS;
    if (!block->can_change && (flow == FLOW_NEXT || last->form->is_direct)) {
        live = last->form->is_direct ? live_flags_at(context, target_of(last)) : 0;
        if (flow == FLOW_NEXT || flow == FLOW_BRANCH) live |= live_flags_at(context, block->end);
    }
    block->live_flags_after = live;
    for (struct instruction *each = block->instructions + block->count; each-- > block->instructions;)
        each->live_flags = live = (live & ~each->form->flags_written) | each->form->flags_read;
}

int decode_block(struct context *context, u64 pc, struct instruction *room, struct block *block) {
    struct mapping mapping;
    u32 answer = find_mapping(context, pc, &mapping), forms[BLOCK_INSTRUCTIONS];
    if (answer == ANSWER_NOTHING) return NOT_EXECUTABLE;
    if (answer != ANSWER_DONE || !decode_first(context, pc, &mapping, room)) return OBSTACLE;
    *block = (struct block){.instructions = room, .pc = pc, .can_change = mapping.can_change};
    block->hook = hook_at(&mapping, pc);
    block->role = facts_of(mapping.file)->role;
    for (struct instruction *each = room;; each++) {
        forms[block->count++] = each->form - header->forms;
        block->end = each->pc + each->form->length;
        if (each->form->flow != FLOW_NEXT || block->count == BLOCK_INSTRUCTIONS) break;
        if (block->can_change && stores_near(each, pc)) break;
        if (!decode(context, block->end, mapping.end, each + 1)) break;
    }
    struct source source = {.offset = pc - mapping.start + mapping.offset,
                            .file = mapping.file,
                            .instructions = block->count,
                            .traits = follows_markers ? TRAIT_MARKED : 0};
    if (!(block->account = account_for(source, forms))) return NO_ROOM;
    find_live_flags(context, block);
    return DECODED;
}

void tell_of_obstacle(struct context *context, u64 pc) {
    struct mapping mapping;
    if (find_mapping(context, pc, &mapping) != ANSWER_DONE) return;
    put_in_mailbox(context, pc, mapping.end);
    context->mailbox.number = mapping.file;
    context->mailbox.pc = pc - mapping.start + mapping.offset;
    ask_server(context, REQUEST_OBSTACLE);
}

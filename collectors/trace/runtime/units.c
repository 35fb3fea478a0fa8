/* Joins a hot block and those that it leads to into a unit, which has as few counters as will tell all their counts.
 *
 * What flows into a place in the code flows out again. So take the places between blocks as the vertices of a graph,
 * with all that is outside the unit as one more, and the blocks as its arcs. The flows of a spanning tree follow
 * from those of the other arcs, and only these need counters (Knuth and Stevenson, 1973). The tree takes the busiest
 * arcs. Calls and returns lead outside, so that no flow is ever left in a unit by a thread that is not in it.
 */
#include "code.h"
#include "counts.h"

enum { MAX_UNIT_ARCS = 4 * UNIT_NODES, NEAR_BYTES = 32 << 10 };
/* A block may be in several units. These keep it from being in many, and such units from being large. */
enum { MAX_REBUILDS = 6, REBUILT_NODES = 48 };
/* By all entries of a unit together. */
enum { GUARDED_INSTRUCTIONS = 4096 };

static struct instruction instructions[UNIT_INSTRUCTIONS];
static struct node nodes[UNIT_NODES];
static int node_count;
static struct candidate {
    struct arc arc;
    u64 weight;
    int *slot;
    struct node *node;
    int is_in_tree;
} candidates[MAX_UNIT_ARCS];
static int candidate_count;
/* Each node has a place before it and one after. */
static u16 parents[1 + 2 * UNIT_NODES];

static int before(int node) { return 1 + 2 * node; }
static int after(int node) { return 2 + 2 * node; }

static int root_of(int place) {
    while (parents[place] != place) place = parents[place] = parents[parents[place]];
    return place;
}

/* Returns whether they were apart. The lower number stays the root, so OUTSIDE does. */
static int join(int a, int b) {
    a = root_of(a), b = root_of(b);
    parents[most(a, b)] = least(a, b);
    return a != b;
}

static int node_at(u64 pc) {
    for (int i = 0; i < node_count; i++)
        if (nodes[i].block.pc == pc) return i;
    return NO_NODE;
}

/* By this thread, in any variant. */
static u64 executions_at(struct context *context, u64 pc) {
    for (int variant = QUIET; variant >= 0; variant--) {
        const struct entry *entry = find_entry(pc, variant);
        if (!entry) continue;
        if (entry->translation->unit) fold_unit(context, entry->translation->unit, OUTSIDE);
        int64_t executions = context->quiet[entry->account].executions + context->traced[entry->account];
        return executions > 0 ? executions : 0;
    }
    return 0;
}

static void set_ways(struct node *node) {
    const struct instruction *last = last_of(&node->block);
    u8 flow = last->form->flow;
    if (flow == FLOW_NEXT || flow == FLOW_BRANCH) node->ways[0].pc = node->block.end;
    if (last->form->is_direct && flow != FLOW_CALL) node->ways[flow == FLOW_BRANCH].pc = target_of(last);
}

static void consider(struct context *context, u64 pc, u32 *used) {
    if (node_count == UNIT_NODES || *used + BLOCK_INSTRUCTIONS > UNIT_INSTRUCTIONS || node_at(pc) != NO_NODE) return;
    if (node_count && distance(pc, nodes[0].block.pc) > NEAR_BYTES) return;
    const struct entry *entry = find_entry(pc, QUIET);
    u8 rebuilds = entry ? entry->rebuilds : 0;
    if (rebuilds == MAX_REBUILDS || (rebuilds && node_count >= REBUILT_NODES)) return;
    struct node node = {.weight = executions_at(context, pc), .step_index = -1, .rebuilds = rebuilds + 1};
    if (!node.weight || decode_block(context, pc, instructions + *used, &node.block) != DECODED) return;
    if (node_count && node.block.can_change != nodes[0].block.can_change) return;
    if (!can_be_quiet(&node.block) || last_of(&node.block)->form->flow == FLOW_TRAP) return;
    *used += node.count = node.block.count;
    set_ways(&node);
    nodes[node_count++] = node;
}

/* Code that can change is compared with its source, all of it, at each entry. That pays for a loop alone. */
static void keep_loop(void) {
    u8 leads_back[UNIT_NODES] = {1};
    for (int has_grown = 1; has_grown--;)
        for (int i = 1; i < node_count; i++)
            for (int way = 0; way < 2 && !leads_back[i]; way++) {
                int next = nodes[i].ways[way].pc ? node_at(nodes[i].ways[way].pc) : NO_NODE;
                has_grown |= leads_back[i] = next != NO_NODE && leads_back[next];
            }
    int kept = 0, instructions_kept = 0;
    for (int i = 0; i < node_count; i++)
        if (leads_back[i]) instructions_kept += (nodes[kept++] = nodes[i]).count;
    node_count = kept * instructions_kept <= GUARDED_INSTRUCTIONS ? kept : 1;
}

static void gather(struct context *context, u64 pc) {
    u32 used = 0;
    node_count = 0;
    consider(context, pc, &used);
    for (int i = 0; i < node_count; i++)
        for (int way = 0; way < 2; way++)
            if (nodes[i].ways[way].pc) consider(context, nodes[i].ways[way].pc, &used);
    if (node_count && nodes[0].block.can_change) keep_loop();
    for (int i = 1; i < node_count; i++)
        for (int j = i; j && nodes[j].block.pc < nodes[j - 1].block.pc; j--) {
            struct node lower = nodes[j];
            nodes[j] = nodes[j - 1];
            nodes[j - 1] = lower;
        }
}

/* A block that runs into the next one ends there, as in the program's own code. Returns whether it does. */
static int cut_at(struct node *node, struct node *next) {
    if (next->block.end != node->block.end || next->block.count >= node->count) return 0;
    u32 count = node->count - next->block.count;
    if (node->block.instructions[count].pc != next->block.pc) return 0;
    node->count = count;
    node->ways[0].pc = next->block.pc;
    node->ways[1].pc = 0;
    next->weight += node->weight;
    return 1;
}

static void connect(void) {
    for (int place = 0; place < before(node_count); place++) parents[place] = place;
    for (int i = 0; i + 1 < node_count; i++) cut_at(&nodes[i], &nodes[i + 1]);
    for (int i = 0; i < node_count; i++) {
        if (!nodes[i].ways[0].pc) join(after(i), OUTSIDE);
        for (struct way *way = nodes[i].ways; way < nodes[i].ways + 2; way++) {
            way->slot = NO_SLOT;
            if ((way->node = way->pc ? node_at(way->pc) : NO_NODE) == NO_NODE) continue;
            join(after(i), before(way->node));
            nodes[way->node].has_predecessor = 1;
            nodes[way->node].is_loop_head |= way->node <= i;
        }
    }
    for (int i = 0; i < node_count; i++)
        if (!nodes[i].has_predecessor) join(before(i), OUTSIDE);
}

static struct candidate *propose(int from, int to, u64 weight, int *slot) {
    *slot = NO_SLOT;
    candidates[candidate_count] = (struct candidate){{root_of(from), root_of(to), NO_SLOT, 1}, weight, slot, NULL, 0};
    return &candidates[candidate_count++];
}

/* What a node gets beyond all that its predecessors could give must come from outside. */
static u64 entry_weight(int index) {
    u64 given = 0;
    for (const struct node *each = nodes; each < nodes + node_count; each++)
        if (each->ways[0].node == index || each->ways[1].node == index) given += each->weight;
    return nodes[index].weight > given ? nodes[index].weight - given : 0;
}

static void propose_arcs(struct context *context) {
    candidate_count = 0;
    for (int i = 0; i < node_count; i++) {
        struct node *node = &nodes[i];
        u64 cost = counting_cost(&node->block, node->count);
        struct candidate *own = propose(before(i), after(i), node->weight * cost, &node->slot);
        own->node = node;
        own->arc.account = node->block.account;
        own->arc.overlapped = node->count < node->block.count ? nodes[i + 1].block.account : 0;
        if (node->ways[1].node == i && node->ways[0].node != i)
            node->step_index = find_step(&node->block, &own->arc.step);
        node->entry_slot = NO_SLOT;
        if (node->has_predecessor) propose(OUTSIDE, before(i), entry_weight(i), &node->entry_slot);
        for (struct way *way = node->ways; way < node->ways + 2; way++)
            if (way->pc && way->node == NO_NODE)
                propose(after(i), OUTSIDE, 2 * least(executions_at(context, way->pc), node->weight), &way->slot);
    }
}

/* Returns how many arcs are left out of it. */
static int choose_tree(void) {
    int left_out = candidate_count;
    for (int place = 0; place < before(node_count); place++) parents[place] = place;
    for (;; left_out--) {
        struct candidate *best = NULL;
        for (struct candidate *each = candidates; each < candidates + candidate_count; each++)
            if ((!best || each->weight > best->weight) && root_of(each->arc.from) != root_of(each->arc.to)) best = each;
        if (!best) return left_out;
        best->is_in_tree = join(best->arc.from, best->arc.to);
    }
}

static void put(struct candidate *candidate, struct arc *arcs, int index) {
    arcs[index] = candidate->arc;
    if (candidate->node) candidate->node->arc = index;
}

/* First those with counters. Then each of the tree's when it is the last unknown one at a place. Its `step` tells at
 * which of its ends: 1 for `to`. */
static void order_arcs(struct arc *arcs, int slot) {
    u16 unknown[COUNT_OF(parents)] = {0};
    int count = 0;
    for (struct candidate *each = candidates; each < candidates + candidate_count; each++) {
        if (each->is_in_tree) {
            unknown[each->arc.from]++, unknown[each->arc.to]++;
            continue;
        }
        each->arc.slot = *each->slot = slot++;
        each->arc.updates =
            each->node && each->node->step_index < 0 ? counting_cost(&each->node->block, each->node->count) : 0;
        put(each, arcs, count++);
    }
    while (count < candidate_count)
        for (struct candidate *each = candidates; each < candidates + candidate_count; each++) {
            int by_end = each->arc.to != OUTSIDE && unknown[each->arc.to] == 1;
            if (!each->is_in_tree || !(by_end || (each->arc.from != OUTSIDE && unknown[each->arc.from] == 1))) continue;
            each->is_in_tree = 0;
            each->arc.step = by_end;
            unknown[each->arc.from]--, unknown[each->arc.to]--;
            put(each, arcs, count++);
        }
    /* Each entry into a loop that a register counts costs about two updates, which show at the node after it. */
    for (const struct node *each = nodes; each < nodes + node_count; each++)
        if (each->step_index >= 0 && each->ways[0].node != NO_NODE) arcs[nodes[each->ways[0].node].arc].updates += 2;
}

/* Without room, the blocks stay as they are. */
int build_unit(struct context *context, u64 pc) {
    const struct entry *hot = find_entry(pc, QUIET);
    if (!hot || hot->translation->unit || header->units_used + MAX_CONTEXTS >= MAX_UNITS) return 0;
    begin_reading(pc);
    gather(context, pc);
    if (!node_count) return 0;
    connect();
    propose_arcs(context);
    u32 slots = choose_tree(), first_slot = ADD(&header->slots_used, slots);
    u32 first_arc = ADD(&header->arcs_used, candidate_count), number = ADD(&header->units_used, 1) + 1;
    if (first_slot + slots > MAX_SLOTS || first_arc + candidate_count > MAX_ARCS) return 0;
    struct translation *translation = open_translation(pc, QUIET);
    if (!translation) return 0;
    order_arcs((struct arc *)header->arc_room + first_arc, first_slot);
    header->units[number] = (struct unit){first_arc, first_slot, candidate_count, before(node_count), slots};
    for (int i = 0; i < node_count; i++) header->units[number].traits |= header->sources[nodes[i].block.account].traits;
    translation->unit = number;
    translation->can_change = nodes[0].block.can_change;
    close_translation(translation, write_unit(context, translation, nodes, node_count));
    return 1;
}

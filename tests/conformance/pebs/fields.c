#include "tests/conformance/pebs/fields.h"

#include "lib/x86/instructions.h"
#include "lib/x86/xstate.h"
#include "tests/conformance/pebs/lbr_state.h"

/*
 * In the trace, perf's decoder starts each block of 32 items with a new entry, and ours lets an entry run on
 * into the next block. No recording says which is right, and they agree on these.
 */
#define ENTRIES_IN_FIRST_BLOCK 10

static uint64_t slots[2 * LOOP_SLOTS];

static bool sample(const struct pmu *pmu, struct sampler *sampler, bool via_trace)
{
    if (via_trace)
        sampler_use_trace(pmu, sampler);
    return sampler_sample(pmu, sampler);
}

void fields_expect_tsc(const struct pmu *pmu, bool via_trace)
{
    struct sampler sampler = sampler_of(pmu, 3);
    struct pebs_record record;
    uint64_t start = x86_rdtsc(), previous = 0;
    bool sampled = sample(pmu, &sampler, via_trace);
    uint64_t end = x86_rdtsc();

    /* Nothing says that a guest's offset and scaling apply to records. */
    enum strength strength = pmu->identity.virtual_machine ? ADVISED : pebs_strength(pmu);
    while (sampled && sampler_next(&sampler, &record) && !result_findings()) {
        expect_that(pebs_strength(pmu), record.tsc > previous, "a later time", "the same or an earlier one",
                    "the TSC in record %u, against the one before", sampler.taken);
        expect_that(strength, record.tsc >= start && record.tsc <= end, "a time within the run",
                    "one outside it", "the TSC in record %u, against RDTSC", sampler.taken);
        previous = record.tsc;
    }
}

struct sampler fields_memory_sampler(const struct pmu *pmu, enum pebs_event event)
{
    struct sampler sampler = sampler_on(pmu, bits_next(pebs_source(pmu, event).counters, 0), 2);

    sampler.setup.groups = PEBS_GROUP_MEMORY | PEBS_GROUP_GPRS;
    sampler.loop = &loop_memory;
    sampler.event = event;
    sampler.first += 3; /* away from the start of a cache line */
    sampler.state.slots = slots;
    return sampler;
}

void fields_expect_data_addresses(const struct pmu *pmu, enum pebs_event event, bool via_trace)
{
    struct sampler sampler = fields_memory_sampler(pmu, event);
    uint64_t table = (uintptr_t)&slots[event == PEBS_STORES ? LOOP_SLOTS : 0];
    struct pebs_record record;
    unsigned given = 0;

    if (!sample(pmu, &sampler, via_trace))
        return;
    sampler_repeat_if_misplaced(pmu, &sampler);
    while (sampler_next(&sampler, &record) && !result_findings()) {
        uint64_t address = record.memory.address;
        uint64_t slot =
            pmu->pebs.groups & PEBS_GROUP_GPRS ? record.gpr[PEBS_RDI] : (address - table) / sizeof(slots[0]);

        sampler_expect_ip(pmu, &sampler, &record);
        /* From Alder Lake on, 0 says that the address could not be had. A guest may be on one unawares. */
        if (!address && pmu->pebs.format >= PEBS_FORMAT_ADAPTIVE)
            continue;
        given++;
        sampler_expect_field(pebs_strength(pmu), &sampler, "the data address",
                             table + slot % LOOP_SLOTS * sizeof(slots[0]), address);
    }
    if (!result_findings())
        expect_count(ADVISED, 1, UNBOUNDED, given, "records of " SAMPLER_FORMAT " that give a data address",
                     SAMPLER_NAME(&sampler));
}

/* The other flags and the cycles are those of the last transaction, however long ago. */
void fields_expect_no_abort(const struct pmu *pmu, bool via_trace)
{
    struct sampler sampler = sampler_of(pmu, 2);
    struct pebs_record record;

    sampler.setup.groups = PEBS_GROUP_MEMORY;
    if (sample(pmu, &sampler, via_trace) && sampler_next(&sampler, &record))
        expect_value(ADVISED, 0, record.memory.transaction & (TX_HLE_ABORT | TX_RTM_ABORT),
                     "the abort flags in a record from outside any transaction");
}

void fields_expect_xmm(const struct pmu *pmu, bool via_trace)
{
    struct sampler sampler = sampler_of(pmu, 1);
    struct pebs_record record;
    uint64_t values[PEBS_XMM_WORDS], any = 0;

    for (unsigned i = 0; i < PEBS_XMM_WORDS; i++)
        values[i] = LOOP_PATTERN + 0x80 + i;
    /* The group needs "SSE enabled", which may mean in XCR0. An OS sets that bit; firmware often does not. */
    if (xstate_offered() & XSTATE_SSE)
        xstate_open(XSTATE_SSE);
    loop_load_xmm(values);
    /* With groups before it, so that its offset is tested too. */
    sampler.setup.groups = PEBS_GROUP_MEMORY | PEBS_GROUP_GPRS | PEBS_GROUP_XMM;
    if (!sample(pmu, &sampler, via_trace) || !sampler_next(&sampler, &record))
        return;
    if (!expect_that(ADVISED, !record.unwritten, "set", "clear",
                     "the SSE bit of XSTATE_BV, with the XMM registers in use"))
        return;
    for (unsigned i = 0; record.xmm && i < PEBS_XMM_WORDS; i++)
        any |= record.xmm[i];
    /* The manual has zeros there unless "SSE is enabled", and does not say what that takes. */
    if (!expect_that(ADVISED, any, "the registers", "nothing but zeros", "the XMM group"))
        return;
    for (unsigned i = 0; i < PEBS_XMM_WORDS && !result_findings(); i++) {
        char field[24];

        format(field, sizeof(field), "the %s half of XMM%u", i % 2 ? "high" : "low", i / 2);
        sampler_expect_field(pebs_strength(pmu), &sampler, field, values[i], record.xmm[i]);
    }
}

static void expect_branch_information(const struct lbr *lbr, const struct lbr_slot *slots_in_record)
{
    unsigned predicted = 0, timed = 0, conditional = 0, plain = 0;
    struct lbr_stack stack;

    branch_decode_stack(lbr, slots_in_record, 0, &stack);
    for (const struct branch *branch = stack.entries; branch < stack.entries + stack.count; branch++) {
        predicted += !branch->mispredicted;
        timed += branch->cycles || !lbr->cycles;
        conditional += branch->type == BRANCH_CONDITIONAL || !lbr->types;
        plain += !branch->in_transaction && !branch->aborts;
    }
    expect_count(ADVISED, lbr->depth / 2, lbr->depth, predicted,
                 "predicted entries of a steady loop in the LBR group");
    expect_count(ADVISED, lbr->depth / 2, lbr->depth, timed, "entries with a cycle count in the LBR group");
    expect_count(ADVISED, lbr->depth, lbr->depth, min_u64(conditional, plain),
                 "entries in the LBR group that show a conditional branch outside any transaction");
}

/* The loop has branched more often than any stack is deep, so every entry is its one branch. */
void fields_expect_branches(const struct pmu *pmu, const struct lbr *lbr, bool via_trace)
{
    struct window recorder = lbr_prepare(lbr, &(struct lbr_config){0});
    struct sampler sampler = sampler_of(pmu, 1);
    struct pebs_record record;

    sampler.setup = (struct pebs_setup){.groups = PEBS_GROUP_XMM | PEBS_GROUP_LBR, .branches = lbr->depth};
    sampler.recorder = &recorder;
    lbr_state_plant(pmu);
    if (!sample(pmu, &sampler, via_trace) || !sampler_next(&sampler, &record))
        return;
    for (unsigned i = 0; i < min_u64(record.branch_count, lbr->depth) && !result_findings(); i++) {
        enum strength strength = via_trace && i >= ENTRIES_IN_FIRST_BLOCK ? ADVISED : pebs_strength(pmu);

        sampler_expect_field(strength, &sampler, "a branch's source",
                             loop_address(sampler.loop, loop_length(sampler.loop) - 1),
                             record.branches[i].from);
        sampler_expect_field(strength, &sampler, "a branch's target", loop_address(sampler.loop, 0),
                             record.branches[i].to);
    }
    expect_count(via_trace && record.branch_count >= ENTRIES_IN_FIRST_BLOCK ? ADVISED : pebs_strength(pmu),
                 lbr->depth, lbr->depth, record.branch_count, "entries in the LBR group");
    if (!result_findings())
        expect_branch_information(lbr, record.branches);
    if (record.lbr_state && lbr->kind == LBR_ARCHITECTURAL)
        lbr_state_expect(&sampler, record.lbr_state);
}

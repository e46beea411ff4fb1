/* The bits of each register in the table. tests/unit/test_recorded_registers.c holds them against silicon. */
#include "tests/conformance/support/register_table.h"

#include "pmu/lbr/registers.h"
#include "pmu/pebs/pebs.h"
#include "tests/conformance/support/erratum.h"
#include "tests/conformance/support/reserved.h"

#define ALL_BITS (~UINT64_C(0))

#define EVTSEL_EQ            BIT(36)
#define EVTSEL_NO_USER_RDPMC BIT(37)
#define EVTSEL_UMASK2        BITS(47, 40)
#define FIXED_CTRL_NO_RDPMC  BIT(33)
#define STATUS_ENCLAVE       BIT(60)
#define STATUS_UNCORE        BIT(61)
#define DEBUGCTL_AMD_PINS    BITS(5, 2)
#define DEBUGCTL_UNCORE_PMI  BIT(13)
#define DATA_CFG_LBR_ENTRIES BITS(28, 24)
#define LOW_HALF_ADDRESS     BITS(46, 0)
#define IBS_PERIOD           BITS(15, 0)

static uint64_t when(bool condition, uint64_t bits)
{
    return condition ? bits : 0;
}

static bool has_extension(const struct pmu *pmu, unsigned bit)
{
    return bits_test(raw_cpuid(&pmu->raw, 7, 1).eax, 8) && bits_test(raw_cpuid(&pmu->raw, 0x23, 0).ebx, bit);
}

/* AnyThread came with version 3. Below that, a guest must not get to count its sibling thread. */
static void add_any_thread(const struct pmu *pmu, struct register_bits *bits, uint64_t any_thread)
{
    if (pmu->version >= 3 && !bits_test(raw_cpuid(&pmu->raw, 0xa, 0).edx, 15))
        bits->advised |= any_thread;
    else if (pmu->version >= 3 || !pmu->identity.virtual_machine)
        bits->open |= any_thread;
}

/* Architectural PEBS has the baseline's flag, and no use for its bits. */
static void add_adaptive(const struct pmu *pmu, struct register_bits *bits, uint64_t adaptive)
{
    bits->advised |= when(pmu->pebs.adaptive, adaptive);
    bits->open |= when(pmu->capabilities & PERF_CAP_PEBS_BASELINE, adaptive);
}

static struct register_bits selector_bits(const struct pmu *pmu, unsigned counter)
{
    /* Pin control faults on some good parts, and has crashed hosts. */
    struct register_bits bits = {.open = EVTSEL_PIN_CONTROL | pmu->errata.missing_cmask_bits};

    bits.required = BITS(31, 0) & ~EVTSEL_ANY_THREAD & ~bits.open;
    if (pmu->kind == PMU_AMD) {
        bits.required |= when(!pmu->errata.narrow_selector, EVTSEL_AMD_EVENT_HIGH);
        /* Whether the modes are kept depends on SVM. Zen 3 keeps bit 42. */
        bits.open |= EVTSEL_AMD_HOST_ONLY | EVTSEL_AMD_GUEST_ONLY | BIT(42);
        return bits;
    }
    bits.required |= when(has_extension(pmu, 0), EVTSEL_UMASK2) | when(has_extension(pmu, 1), EVTSEL_EQ);
    bits.advised = when(pmu->hle || pmu->rtm, EVTSEL_IN_TX | when(counter == 2, EVTSEL_IN_TXCP)) |
                   when(bits_test(pmu->lbr.stack.logged_counters, counter), EVTSEL_LBR_LOG);
    bits.open |= when(has_extension(pmu, 2), EVTSEL_NO_USER_RDPMC);
    bits.unlisted = BITS(47, 32);
    add_any_thread(pmu, &bits, EVTSEL_ANY_THREAD);
    add_adaptive(pmu, &bits, EVTSEL_ADAPTIVE);
    return bits;
}

static uint64_t fields_of(uint64_t counters, uint64_t bits)
{
    uint64_t fields = 0;

    for_each_bit (index, bits_field(counters, COUNTER_FIXED(7), COUNTER_FIXED(0)))
        fields |= FIXED_CTRL_AT(index, bits);
    return fields;
}

static struct register_bits fixed_ctrl_bits(const struct pmu *pmu)
{
    struct register_bits bits = {
        .required = fields_of(pmu->fixed, FIXED_CTRL_OS | FIXED_CTRL_USR | FIXED_CTRL_PMI),
        .unlisted = BITS(62, 32),
        .open = fields_of(pmu->errata.unlisted_counters & ~pmu->fixed, FIXED_CTRL_FIELD) |
                when(has_extension(pmu, 2), fields_of(pmu->fixed, FIXED_CTRL_NO_RDPMC)),
    };

    add_any_thread(pmu, &bits, fields_of(pmu->fixed, FIXED_CTRL_ANY_THREAD));
    add_adaptive(pmu, &bits, fields_of(pmu->fixed, FIXED_CTRL_ADAPTIVE));
    return bits;
}

static struct register_bits counter_bits(const struct pmu *pmu, unsigned counter)
{
    /* The narrow write has a check of its own. */
    if (counter_is_narrow_at(pmu, counter, ADDRESS_USUAL))
        return (struct register_bits){.required = BITS(30, 0), .open = ALL_BITS};
    /* KVM drops the excess of a fixed counter, which does no harm. */
    return (struct register_bits){
        .required = counter_mask(pmu, counter),
        .unlisted = when(counter_is_fixed(counter) && pmu->identity.virtual_machine, ALL_BITS)};
}

static struct register_bits global_ctrl_bits(const struct pmu *pmu)
{
    bool metrics = pmu->capabilities & PERF_CAP_METRICS;

    /* From version 5, the metrics may work although PERF_CAPABILITIES denies them. */
    return (struct register_bits){
        .required = pmu->counters,
        .advised = when(metrics && bits_test(pmu->fixed, COUNTER_FIXED(3)), GLOBAL_METRICS),
        .open = pmu->errata.unlisted_counters | when(metrics || pmu->version >= 5, GLOBAL_METRICS),
    };
}

static struct register_bits status_bits(const struct pmu *pmu)
{
    const uint64_t frozen = GLOBAL_STATUS_LBR_FROZEN | GLOBAL_STATUS_CTR_FROZEN;
    struct register_bits bits = global_ctrl_bits(pmu);

    if (pmu->kind == PMU_AMD) {
        bits.open |= frozen;
        return bits;
    }

    /*
     * The manual gives every version the DS buffer's bit, with no condition on DS. But no silicon lacks DS,
     * and without it the bit is never set, so a hypervisor that refuses it harms little.
     */
    uint64_t defined = GLOBAL_STATUS_COND_CHGD | GLOBAL_STATUS_DS_BUFFER | when(pmu->version >= 4, frozen);
    bool traces = bits_test(raw_cpuid(&pmu->raw, 7, 0).ebx, 25);

    bits.required |=
        when(reserved_strength(pmu) == REQUIRED, defined & ~when(!pmu->debug_store, GLOBAL_STATUS_DS_BUFFER));
    bits.advised |= defined | when(pmu->pebs.architectural, GLOBAL_STATUS_ARCH_PEBS) |
                    when(traces && bits_test(raw_cpuid(&pmu->raw, 0x14, 0).ecx, 0), GLOBAL_STATUS_TRACE_TOPA);
    bits.unlisted = GLOBAL_METRICS | BITS(59, 54);
    bits.open |= STATUS_ENCLAVE | STATUS_UNCORE | when(traces, GLOBAL_STATUS_TRACE_TOPA);
    return bits;
}

static struct register_bits debugctl_bits(const struct pmu *pmu)
{
    const struct lbr_caps *caps = &pmu->lbr;
    const uint64_t bts = DEBUGCTL_BTS | DEBUGCTL_BTINT, filters = DEBUGCTL_BTS_OFF_OS | DEBUGCTL_BTS_OFF_USR;
    bool intel = pmu->kind == PMU_INTEL;
    bool freezes = intel && pmu->version >= 2 && raw_msr(&pmu->raw, MSR_PERF_CAPABILITIES);
    /* KVM leaves these out on purpose, and Centaur has no manual. */
    uint64_t withheld = DEBUGCTL_BTF | when(freezes, DEBUGCTL_FREEZE_COUNTERS);
    bool may_withhold = pmu->identity.virtual_machine || pmu->identity.vendor == VENDOR_CENTAUR;

    return (struct register_bits){
        .required = when(!may_withhold, withheld) | when(caps->stack.freeze, DEBUGCTL_FREEZE_LBRS) |
                    when(pmu->capabilities & PERF_CAP_SMM_FREEZE, DEBUGCTL_FREEZE_IN_SMM) |
                    when(caps->bts, bts) | when(caps->bts_ring_filter, filters),
        .advised = withheld | when(caps->bts_unknown, bts) | when(caps->bts, DEBUGCTL_TR) |
                   when(intel && pmu->rtm, DEBUGCTL_RTM) |
                   when(intel && bits_test(raw_cpuid(&pmu->raw, 7, 0).ecx, 24), DEBUGCTL_BUS_LOCK),
        .unlisted = BITS(23, 0),
        .open = DEBUGCTL_LBR | DEBUGCTL_TR | bts | filters | DEBUGCTL_FREEZE_LBRS | DEBUGCTL_FREEZE_COUNTERS |
                (intel ? DEBUGCTL_UNCORE_PMI | when(pmu->hle, DEBUGCTL_RTM) : DEBUGCTL_AMD_PINS),
    };
}

static struct register_bits pebs_enable_bits(const struct pmu *pmu)
{
    const struct pebs_caps *caps = &pmu->pebs;
    bool fixed_format = caps->format < PEBS_FORMAT_ADAPTIVE;
    bool load_latency =
        fixed_format && caps->format && bits_test(pmu->errata.implied_pebs_msrs, IMPLIED_PEBS_LD_LAT);

    return (struct register_bits){
        .required = caps->counters | when(caps->via_pt, PEBS_ENABLE_OUTPUT_PT | PEBS_ENABLE_PMI_EACH_RECORD),
        .advised = when(load_latency, caps->counters << 32),
        .unlisted = ~(BITS(23, 8) | BITS(55, 52)),
        .open = pmu->errata.unlisted_counters | when(pmu->capabilities & PERF_CAP_PEBS_VIA_PT, BITS(62, 60)) |
                (fixed_format ? BITS(35, 32) | BITS(7, 0) | PEBS_ENABLE_PRECISE_STORE : 0),
    };
}

static struct register_bits data_cfg_bits(const struct pmu *pmu)
{
    const struct pebs_caps *caps = &pmu->pebs;
    uint64_t groups = (caps->groups & ~PEBS_GROUP_COUNTERS) | DATA_CFG_LBR_ENTRIES;
    uint64_t counters = bits_field(pmu->counters, 15, 0) << 32 | bits_field(pmu->counters, 39, 32) << 48;
    bool counters_group = caps->groups & PEBS_GROUP_COUNTERS;

    /* The manual has writes ignored while MISC_ENABLE[7] is clear. */
    return (struct register_bits){
        .required = when(pmu->misc_enable & MISC_ENABLE_PERFMON, groups),
        .advised =
            groups | when(counters_group, PEBS_GROUP_COUNTERS | counters) | when(caps->metrics, PEBS_METRICS),
        .field = DATA_CFG_LBR_ENTRIES,
        .unlisted = ~BITS(23, 16),
        .open = BITS(31, 24) | when(counters_group, BITS(55, 32) | PEBS_METRICS),
    };
}

/* The manual lists those of Tremont and Gracemont. That later counters follow on is inferred. */
static struct register_bits reload_bits(const struct pmu *pmu, unsigned counter)
{
    uint64_t width = counter_mask(pmu, counter);

    return (struct register_bits){.required = when(bits_test(BITS(34, 32) | BITS(5, 0), counter), width),
                                  .advised = width,
                                  .unlisted = ALL_BITS};
}

static struct register_bits lbr_ctl_bits(const struct lbr *lbr)
{
    return (struct register_bits){
        .required = LBR_CTL_ENABLE | when(lbr->ring_filter, LBR_CTL_RING0 | LBR_CTL_RING3) |
                    when(lbr->type_filter, LBR_CTL_TYPES) | when(lbr->call_stack, LBR_CTL_CALL_STACK),
        .unlisted = BITS(30, 0),
    };
}

static struct register_bits ibs_bits(const struct pmu *pmu, bool op)
{
    uint32_t features = pmu->ibs.features;

    /* The other bits start a sample or belong to one. */
    return (struct register_bits){
        .required = IBS_PERIOD,
        .advised = when(features & IBS_L3_MISSES, op ? BIT(16) : BIT(59)) |
                   when(op && (features & IBS_COUNTS_OPS), BIT(19)) |
                   when(op && (features & IBS_LONG_PERIOD), BITS(26, 20)),
        .open = ALL_BITS,
    };
}

/* Its masks may overlap, and the earlier one counts. */
static struct register_bits describe(const struct pmu *pmu, const struct pmu_register *row)
{
    const struct lbr *lbr = &pmu->lbr.stack;
    /* Linux writes more than 0 to a stack only to restore a call stack. */
    uint64_t restored = when(lbr->call_stack, ALL_BITS);

    switch (row->kind) {
    case REGISTER_SELECTOR:
        return selector_bits(pmu, row->number);
    case REGISTER_FIXED_CTRL:
        return fixed_ctrl_bits(pmu);
    case REGISTER_GLOBAL_CTRL:
        return global_ctrl_bits(pmu);
    case REGISTER_COUNTER:
    case REGISTER_FIXED_COUNTER:
        return counter_bits(pmu, row->number);
    case REGISTER_STATUS_RESET:
    case REGISTER_STATUS_SET:
        return status_bits(pmu);
    case REGISTER_DEBUGCTL:
        return debugctl_bits(pmu);
    case REGISTER_DS_AREA: /* Five-level paging makes more addresses canonical. */
        return (struct register_bits){.required = LOW_HALF_ADDRESS & ~BITS(6, 0), .open = BITS(55, 0)};
    case REGISTER_PEBS_ENABLE:
        return pebs_enable_bits(pmu);
    case REGISTER_PEBS_DATA_CFG:
        return data_cfg_bits(pmu);
    case REGISTER_PEBS_LD_LAT:
        return (struct register_bits){.advised = BITS(15, 0), .open = ALL_BITS};
    case REGISTER_PEBS_RELOAD:
        return reload_bits(pmu, row->number);
    case REGISTER_LBR_CTL:
        return lbr_ctl_bits(lbr);
    case REGISTER_LBR_SELECT: /* Call-stack mode is defined only beside certain filters. */
        return (struct register_bits){.required = LBR_SELECT_FILTERS, .open = LBR_SELECT_CALL_STACK};
    case REGISTER_LBR_TOS:
        return (struct register_bits){.advised = restored & (lbr->depth - 1),
                                      .field = restored & (lbr->depth - 1),
                                      .unlisted = ALL_BITS,
                                      .open = ~restored};
    case REGISTER_LBR_FROM:
    case REGISTER_LBR_TO:
        return (struct register_bits){.required = restored & LOW_HALF_ADDRESS, .open = ALL_BITS};
    case REGISTER_IBS_FETCH_CTL:
    case REGISTER_IBS_OP_CTL:
        return ibs_bits(pmu, row->kind == REGISTER_IBS_OP_CTL);
    default:
        return (struct register_bits){.open = ALL_BITS};
    }
}

struct register_bits register_bits(const struct pmu *pmu, const struct pmu_register *row)
{
    struct register_bits bits = describe(pmu, row);

    bits.advised &= ~bits.required;
    bits.open &= ~(bits.required | bits.advised);
    bits.unlisted &= ~(bits.required | bits.advised | bits.open);
    return bits;
}

uint64_t register_spoilt_bits(const struct pmu *pmu, const struct pmu_register *row, enum erratum *erratum)
{
    uint64_t taken = counters_taken_by_microcode(pmu);
    bool misread = row->kind == REGISTER_SELECTOR && counter_selector_may_misread(pmu, row->number);

    *erratum = misread ? ERRATUM_HIGH_SELECTORS_MISREAD : ERRATUM_TSX_TAKES_COUNTER_3;
    if (row->kind == REGISTER_SELECTOR || row->kind == REGISTER_COUNTER)
        return when(misread || bits_test(taken, row->number), ALL_BITS);
    return when(row->kind == REGISTER_GLOBAL_CTRL || row->kind == REGISTER_INUSE, taken);
}

enum strength register_strength(const struct pmu *pmu, const struct pmu_register *row, uint64_t wrong,
                                enum strength otherwise)
{
    enum erratum erratum;
    uint64_t spoilt = register_spoilt_bits(pmu, row, &erratum);

    return unless_erratum(pmu, erratum, wrong && !(wrong & ~spoilt), otherwise);
}

uint64_t register_harmless_value(const struct pmu *pmu, const struct pmu_register *row)
{
    const uint64_t starting = BIT(REGISTER_STATUS_RESET) | BIT(REGISTER_STATUS_SET) | BIT(REGISTER_DEBUGCTL);
    uint64_t bits = register_bits(pmu, row).required & ~(row->kind == REGISTER_LBR_CTL ? BIT(0) : 0);

    return bits_test(starting, row->kind) ? 0 : bits & -bits;
}

#include "pmu/pebs/pebs.h"

#include "lib/base/format.h"
#include "lib/x86/cpu.h"
#include "pmu/cpu/debug_store.h"

#define GUARD_WORDS (PAGE_SIZE / sizeof(uint64_t))

/* The manual asks for a quiet period after PEBS is stopped, and gives no length. */
#define QUIET_PAUSES 16

#define INDEX_OFFSET           BITS(26, 4)
#define INDEX_FULL             BIT(31)
#define INDEX_THRESHOLD_ENABLE BIT(32)
#define INDEX_THRESHOLD(bytes) ((uint64_t)(bytes) / 16 << 36)

#define CONFIG_RELOAD          BITS(31, 0)
#define CONFIG_ALLOW_IN_RECORD BIT(35)
#define CONFIG_ENABLE          BIT(63)

static struct sampler {
    struct pebs_setup setup;
    size_t size, record_size;
    uint64_t armed;
    char refusal[32]; /* the first fault on an architectural register since the buffer was opened */
    _Alignas(PAGE_SIZE) uint64_t before[GUARD_WORDS];
    uint64_t words[PEBS_BUFFER_SIZE / sizeof(uint64_t) + GUARD_WORDS];
} samplers[CPU_ROLES];

static struct sampler *own_sampler(void)
{
    return &samplers[cpu_role()];
}

static size_t guarded_words(const struct sampler *sampler)
{
    return sampler->size / sizeof(uint64_t) + GUARD_WORDS;
}

static void note_fault(uint32_t index, int vector)
{
    struct sampler *sampler = own_sampler();

    if (vector != NO_FAULT && !sampler->refusal[0])
        format(sampler->refusal, sizeof(sampler->refusal), "%s from MSR %#x", fault_name(vector), index);
}

static void set_architectural(uint32_t index, uint64_t value)
{
    note_fault(index, msr_write(index, value));
}

static uint64_t architectural_index(void)
{
    uint64_t value = 0;

    note_fault(MSR_PEBS_INDEX, msr_read(MSR_PEBS_INDEX, &value));
    return value;
}

static void open_architectural(const struct pmu *pmu, struct sampler *sampler, size_t threshold)
{
    unsigned order = 0;

    while ((size_t)PAGE_SIZE << order < sampler->size)
        order++;
    sampler->size = (size_t)PAGE_SIZE << order;
    set_architectural(MSR_PEBS_BASE, (uintptr_t)sampler->words | order);
    set_architectural(MSR_PEBS_INDEX, threshold ? INDEX_THRESHOLD(threshold) | INDEX_THRESHOLD_ENABLE : 0);
    for_each_bit (counter, pmu->pebs.counters)
        set_architectural(pebs_config_msr(counter),
                          bits_test(sampler->setup.counters, counter) ? CONFIG_ALLOW_IN_RECORD : 0);
}

uint64_t pebs_open_configuration(void)
{
    const struct pebs_setup *setup = &own_sampler()->setup;
    uint64_t branches = setup->groups & PEBS_GROUP_LBR ? (uint64_t)(uint8_t)(setup->branches - 1) << 24 : 0;

    return setup->groups | branches | bits_field(setup->counters, 15, 0) << 32 |
           bits_field(setup->counters, 39, 32) << 48;
}

void pebs_open(const struct pmu *pmu, const struct pebs_setup *wanted)
{
    struct sampler *sampler = own_sampler();
    struct pebs_setup *setup = &sampler->setup;

    *setup = *wanted;
    setup->groups &= pmu->pebs.groups;
    if (!(setup->groups & PEBS_GROUP_COUNTERS))
        setup->counters = 0;
    else if (setup->metrics)
        setup->groups |= PEBS_METRICS;
    sampler->armed = 0;
    sampler->refusal[0] = '\0';
    sampler->record_size = pebs_record_size(pmu->pebs.format, setup->keep_basic ? 0 : setup->groups,
                                            setup->branches, bits_count(setup->counters));

    /* Linux found that Core 2 hangs on a buffer of more than a page. */
    size_t fitting = (pmu->pebs.format ? PEBS_BUFFER_SIZE : PAGE_SIZE) / sampler->record_size;
    size_t threshold = setup->threshold * sampler->record_size;

    sampler->size = min_u64(setup->capacity ? setup->capacity : fitting, fitting) * sampler->record_size;
    if (pmu->pebs.architectural)
        open_architectural(pmu, sampler, threshold);
    else
        debug_store_describe(&(setup->keep_ds_area ? debug_store_area() : debug_store_install())->pebs,
                             sampler->words, sampler->size, threshold);
    if (pmu->pebs.adaptive)
        msr_set(MSR_PEBS_DATA_CFG, pebs_open_configuration());
    for (size_t i = 0; i < GUARD_WORDS; i++)
        sampler->before[i] = PEBS_FILLER;
    for (size_t i = 0; i < guarded_words(sampler); i++)
        sampler->words[i] = PEBS_FILLER;
    counter_clear_status(pmu, counter_status(pmu) & (pmu->counters | pebs_status_bit(pmu)));
}

static unsigned reload_slot(const struct pmu *pmu, unsigned counter)
{
    return counter_is_fixed(counter) && pmu->pebs.format < 5 ? 8 + counter_index(counter) : counter;
}

static void enable_in_debug_store(const struct pmu *pmu, unsigned counter, uint64_t period)
{
    const struct sampler *sampler = own_sampler();

    if (sampler->setup.modes & PEBS_ENABLE_OUTPUT_PT) {
        msr_set(pebs_reload_msr(counter), -period & counter_mask(pmu, counter));
        period = PEBS_NEVER;
    }
    debug_store_area()->reload[reload_slot(pmu, counter)] = -period & counter_mask(pmu, counter);
    msr_set(MSR_PEBS_ENABLE, sampler->armed | sampler->setup.modes);
}

struct window pebs_arm(const struct pmu *pmu, unsigned counter, uint64_t evtsel, uint64_t first,
                       uint64_t period)
{
    struct sampler *sampler = own_sampler();
    const struct pebs_setup *setup = &sampler->setup;

    if (pmu->pebs.adaptive && setup->groups && !setup->keep_basic)
        evtsel |= EVTSEL_ADAPTIVE;
    counter_write(pmu, counter, -first);

    struct window window = counter_prepare(pmu, counter, evtsel);
    sampler->armed |= BIT(counter);
    if (!pmu->pebs.architectural)
        enable_in_debug_store(pmu, counter, period);
    else if (!sampler->refusal[0]) /* or the records might go to another buffer than ours */
        set_architectural(pebs_config_msr(counter),
                          CONFIG_ENABLE | pebs_architectural_bits(setup->groups) | (-period & CONFIG_RELOAD) |
                              (bits_test(setup->counters, counter) ? CONFIG_ALLOW_IN_RECORD : 0));
    window.start.value = sampler->armed;
    return window;
}

void pebs_disable(const struct pmu *pmu, uint64_t counters)
{
    struct sampler *sampler = own_sampler();

    counters &= sampler->armed;
    sampler->armed &= ~counters;
    if (!pmu->pebs.architectural) {
        msr_set(MSR_PEBS_ENABLE, sampler->armed);
        return;
    }
    for_each_bit (counter, counters)
        set_architectural(pebs_config_msr(counter), 0);
}

void pebs_pause(const struct pmu *pmu, bool paused)
{
    const struct sampler *sampler = own_sampler();

    if (!pmu->pebs.architectural)
        msr_set(MSR_PEBS_ENABLE, paused ? 0 : sampler->armed | sampler->setup.modes);
}

void pebs_disarm(const struct pmu *pmu)
{
    uint64_t armed = own_sampler()->armed;

    msr_set(MSR_PERF_GLOBAL_CTRL, 0);
    pebs_disable(pmu, armed);
    for (unsigned i = 0; i < QUIET_PAUSES; i++)
        x86_pause();
    for_each_bit (counter, armed)
        counter_configure(pmu, counter, 0);
}

struct pebs_reader pebs_read(const struct pmu *pmu)
{
    const struct sampler *sampler = own_sampler();
    struct pebs_reader reader = {.words = sampler->words, .format = pmu->pebs.format};
    size_t limit = guarded_words(sampler) * sizeof(uint64_t);
    bool inside = true;

    if (pmu->pebs.architectural) {
        uint64_t offset = architectural_index() & INDEX_OFFSET;

        inside = offset <= limit;
        reader.size = inside ? offset : 0;
    } else {
        inside = debug_store_used(&debug_store_area()->pebs, sampler->words, limit, &reader.size);
    }
    if (!inside)
        reader.damage = "an index that points outside the buffer";
    if (sampler->refusal[0])
        reader.damage = sampler->refusal;
    return reader;
}

void pebs_rewind(const struct pmu *pmu)
{
    if (pmu->pebs.architectural)
        set_architectural(MSR_PEBS_INDEX, architectural_index() & ~(INDEX_OFFSET | INDEX_FULL));
    else
        debug_store_area()->pebs.index = (uintptr_t)own_sampler()->words;
}

unsigned pebs_words_disturbed(size_t offset)
{
    const struct sampler *sampler = own_sampler();
    unsigned count = 0;

    for (size_t i = 0; i < GUARD_WORDS; i++)
        count += sampler->before[i] != PEBS_FILLER;
    for (size_t i = offset / sizeof(uint64_t); i < guarded_words(sampler); i++)
        count += sampler->words[i] != PEBS_FILLER;
    return count;
}

size_t pebs_open_size(void)
{
    return own_sampler()->size;
}

size_t pebs_open_record_size(void)
{
    return own_sampler()->record_size;
}

uint64_t pebs_status_bit(const struct pmu *pmu)
{
    return pmu->pebs.architectural ? GLOBAL_STATUS_ARCH_PEBS : GLOBAL_STATUS_DS_BUFFER;
}

uint64_t pebs_default_select(const struct pmu *pmu)
{
    return pebs_source(pmu, pebs_default_event(pmu)).select;
}

uint32_t pebs_reload_msr(unsigned counter)
{
    return counter_is_fixed(counter) ? MSR_RELOAD_FIXED_CTR(counter_index(counter)) : MSR_RELOAD_PMC(counter);
}

uint32_t pebs_config_msr(unsigned counter)
{
    return counter_is_fixed(counter) ? MSR_PMC_FX_CFG_C(counter_index(counter)) : MSR_PMC_GP_CFG_C(counter);
}

int pebs_probe_write(uint32_t index)
{
    return msr_write(index, msr_read_or_zero(index));
}

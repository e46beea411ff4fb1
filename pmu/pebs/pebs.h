/*
 * Samples with PEBS, DS-based or architectural, into a guarded buffer. A fault ends the check, unless it is
 * on a register of architectural PEBS: then pebs_read() gives it as damage.
 *
 *     pebs_open(pmu, &(struct pebs_setup){0});
 *     struct window window = pebs_arm(pmu, 0, pebs_default_select(pmu) | EVTSEL_ALL_RINGS, 128, 128);
 *     window_run(&window, ...);
 *     pebs_disarm(pmu);
 *     for (struct pebs_reader reader = pebs_read(pmu); pebs_record_next(&reader, &record);) ...
 */
#pragma once

#include "pmu/counter/counter.h"
#include "pmu/pebs/record.h"

#define MSR_PEBS_DATA_CFG       0x3f2
#define MSR_PEBS_BASE           0x3f4
#define MSR_PEBS_INDEX          0x3f5
#define MSR_PEBS_LD_LAT         0x3f6
#define MSR_PEBS_FRONTEND       0x3f7
#define MSR_RELOAD_FIXED_CTR(n) (0x1309 + (n))
#define MSR_RELOAD_PMC(n)       (0x14c1 + (n))
#define MSR_PMC_GP_CFG_C(n)     (0x1903 + 4 * (n))
#define MSR_PMC_FX_CFG_C(n)     (0x1983 + 4 * (n))

#define PEBS_ENABLE_LOAD_LATENCY(n) BIT(32 + (n))
#define PEBS_ENABLE_PMI_EACH_RECORD BIT(60)
#define PEBS_ENABLE_OUTPUT_PT       BIT(61)
#define PEBS_ENABLE_PRECISE_STORE   BIT(63)

/* Several generations misbehave below this period, and Broadwell wants a multiple of 64. */
#define PEBS_MINIMUM_PERIOD 128
/* A wrap only arms classic PEBS, and the events of the next few cycles pass unrecorded and uncounted. */
#define PEBS_SKID 33
/* A period that no check reaches. */
#define PEBS_NEVER BIT(30)

#define PEBS_BUFFER_SIZE (8 * PAGE_SIZE)
/* What an open buffer holds where nothing has been written. */
#define PEBS_FILLER UINT64_C(0xa5a5a5a5a5a5a5a5)

struct pebs_setup {
    uint64_t groups;    /* beyond the basic one; those that the CPU lacks are left out */
    unsigned branches;  /* entries in the LBR group: the depth of the stack */
    uint64_t counters;  /* those in the counters group */
    uint64_t modes;     /* the bits of PEBS_ENABLE besides the counters' own */
    unsigned capacity;  /* in records; 0 for all that fit. Architectural PEBS rounds up to its page sizes. */
    unsigned threshold; /* the number of records at which a PMI is raised; 0 for never */
    bool keep_basic;    /* configure the groups, but leave the counters' adaptive bits clear */
    bool keep_ds_area;  /* DS_AREA is left as an earlier pebs_open() in this check wrote it */
    bool metrics;       /* in the counters group */
};

/* Empties the buffer and sets the record's layout. Every counter must be stopped. */
void pebs_open(const struct pmu *pmu, const struct pebs_setup *wanted);

/*
 * Makes a counter sample after `first` events and every `period` from then on, without starting it. The
 * window starts and stops every counter that is armed. `evtsel` needs its rings, and no INT. With output to
 * the trace, the period goes to the reload register, and the DS area gets one that never ends.
 */
struct window pebs_arm(const struct pmu *pmu, unsigned counter, uint64_t evtsel, uint64_t first,
                       uint64_t period);

/* Makes these counters ordinary ones again, and changes nothing else. */
void pebs_disable(const struct pmu *pmu, uint64_t counters);

/* Clears PEBS_ENABLE, or sets it again, as Linux does around each change of its events. */
void pebs_pause(const struct pmu *pmu, bool paused);

/* Stops the counters, disables PEBS, and leaves time for a late record. The status is kept. */
void pebs_disarm(const struct pmu *pmu);

/* The records so far. An index that points outside the buffer counts as damage. */
struct pebs_reader pebs_read(const struct pmu *pmu);

/* Moves the index back to the start, as a PMI handler does. */
void pebs_rewind(const struct pmu *pmu);

/* How many words have changed, of those that lie before the buffer or from `offset` on. */
unsigned pebs_words_disturbed(size_t offset);

/* The size of the open buffer and of each record in it. */
size_t pebs_open_size(void);
size_t pebs_open_record_size(void);

/* What PEBS_DATA_CFG was given for it. */
uint64_t pebs_open_configuration(void);

/* The GLOBAL_STATUS bit that the threshold sets. */
uint64_t pebs_status_bit(const struct pmu *pmu);

uint64_t pebs_default_select(const struct pmu *pmu);

/* Where a counter's reload value is kept when records go to Processor Trace. */
uint32_t pebs_reload_msr(unsigned counter);

/* A counter's CFG_C register, which configures architectural PEBS. */
uint32_t pebs_config_msr(unsigned counter);

/* Writes back what a register holds, or 0 if it cannot be read, as Linux would. Returns the vector. */
int pebs_probe_write(uint32_t index);

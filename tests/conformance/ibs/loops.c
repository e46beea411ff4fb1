#include "tests/conformance/ibs/loops.h"

#include "lib/runner/result.h"
#include "lib/x86/cpu.h"
#include "lib/x86/instructions.h"
#include "lib/x86/msr.h"
#include "lib/x86/mtrr.h"
#include "tests/conformance/support/cache_lines.h"
#include "tests/conformance/support/recording.h"

/* More pages than a first-level TLB holds. They share a few frames, and use a line each. */
#define CHASE_PAGES 128
#define CODE_PAGES  256
#define FRAMES      8
/* Four lines apart, so that no link is fetched along with another. The warm page has the lines between. */
#define LINK_SPACING 256
#define FIRST_LINK   0x40

/* One page table holds all three. */
#define CHASE_ALIAS UINT64_C(0x7e0000000000)
#define WARM_ALIAS  (CHASE_ALIAS + (uint64_t)CHASE_PAGES * PAGE_SIZE)
#define CODE_ALIAS  (WARM_ALIAS + PAGE_SIZE)

/* The page above theirs, for either size. */
#define LARGE_ALIAS(shift) (CHASE_ALIAS + BIT(shift))

/* Beside the branch workloads' alias, so that they share their page tables. */
#define HIGH_ALIAS (BRANCH_CODE_ALIAS + BRANCH_CODE_ALIAS_SIZE)

/* A fetch is reported by the start of its block, and runs a little ahead. */
#define FETCH_REACH 64

#define MSR_PAT             0x277
#define PAT_WRITE_COMBINING UINT64_C(1)

window_body ibs_plain, ibs_accesses, ibs_branches, ibs_chase, ibs_memory_types, ibs_decoding, ibs_forwarding,
    ibs_lone, ibs_load_conflicts, ibs_store_conflicts, ibs_widening, ibs_burst, ibs_ring, ibs_cold_code,
    ibs_calls, ibs_streaming;
extern const struct site ibs_plain_sites[], ibs_accesses_sites[], ibs_branches_sites[], ibs_chase_sites[],
    ibs_memory_types_sites[], ibs_decoding_sites[], ibs_forwarding_sites[], ibs_lone_sites[],
    ibs_load_conflicts_sites[], ibs_store_conflicts_sites[], ibs_widening_sites[], ibs_burst_sites[],
    ibs_ring_sites[], ibs_streaming_sites[];
/* The addresses of the chase, in its order. */
uint64_t ibs_links[CHASE_PAGES];
/* They are never written, so a second mapping with another type can hold nothing stale. */
_Alignas(PAGE_SIZE) uint8_t ibs_typed_pages[2][PAGE_SIZE];

static const struct site warm_code_sites[2] = {{.kind = SITE_WARM_FETCH, .length = 1}};
static const struct site cold_code_sites[2] = {{.kind = SITE_COLD_FETCH, .length = 1}};

/*
 * Each runs for many periods where it can, since the hardware starts again whenever the op that it tagged is
 * squashed. A loop without calls could run from a buffer that fetches nothing, so warm code is the chain.
 */
static const struct {
    window_body *body;
    const struct site *sites;
    unsigned iterations;
} loops[] = {
    [LOOP_PLAIN] = {ibs_plain, ibs_plain_sites, 8192},
    [LOOP_ACCESSES] = {ibs_accesses, ibs_accesses_sites, 256},
    [LOOP_BRANCHES] = {ibs_branches, ibs_branches_sites, 512},
    [LOOP_CHASE] = {ibs_chase, ibs_chase_sites, CHASE_PAGES},
    [LOOP_MEMORY_TYPES] = {ibs_memory_types, ibs_memory_types_sites, 256},
    [LOOP_DECODING] = {ibs_decoding, ibs_decoding_sites, 256},
    [LOOP_FORWARDING] = {ibs_forwarding, ibs_forwarding_sites, 256},
    [LOOP_LONE] = {ibs_lone, ibs_lone_sites, 256},
    [LOOP_LOAD_CONFLICTS] = {ibs_load_conflicts, ibs_load_conflicts_sites, 256},
    [LOOP_STORE_CONFLICTS] = {ibs_store_conflicts, ibs_store_conflicts_sites, 256},
    [LOOP_WIDENING] = {ibs_widening, ibs_widening_sites, 256},
    [LOOP_BURST] = {ibs_burst, ibs_burst_sites, CHASE_PAGES},
    [LOOP_LARGE_DATA] = {ibs_lone, ibs_lone_sites, 256},
    [LOOP_RING] = {ibs_ring, ibs_ring_sites, LINES_COUNT},
    [LOOP_STREAMING] = {ibs_streaming, ibs_streaming_sites, 256},
    [LOOP_HIGH_OPS] = {ibs_calls, warm_code_sites, 256},
    [LOOP_WARM_CODE] = {workload_chain, warm_code_sites, 2048},
    [LOOP_HIGH_CODE] = {ibs_calls, warm_code_sites, 512},
    [LOOP_COLD_CODE] = {ibs_cold_code, cold_code_sites, CODE_PAGES},
    [LOOP_LARGE_CODE] = {ibs_calls, warm_code_sites, 512},
};

static _Alignas(PAGE_SIZE) uint8_t frames[FRAMES][PAGE_SIZE];

static struct {
    enum page_shift shift; /* 0 while there is none */
    uint64_t frame;
    uint64_t inside; /* the linear address that the loops use */
} large;

static bool is_in_large_page(uint64_t linear)
{
    return large.shift && linear >> large.shift == large.inside >> large.shift;
}

uint64_t loop_physical(uint64_t linear)
{
    uint64_t page = (linear - CHASE_ALIAS) / PAGE_SIZE, code = (uintptr_t)ibs_cold_code;

    /* Backwards, since Zen gives consecutive pages in consecutive frames one TLB entry. */
    if (page <= CHASE_PAGES)
        return (uintptr_t)&frames[FRAMES - 1 - page % FRAMES][linear % PAGE_SIZE];
    if (page <= CHASE_PAGES + CODE_PAGES)
        return code - code % PAGE_SIZE + linear % PAGE_SIZE;
    if (is_in_large_page(linear))
        return large.frame + (linear & bits_mask(large.shift));
    return paging_in_image(linear) ? linear : 0;
}

static uint64_t link_address(uint64_t page)
{
    return CHASE_ALIAS + page * PAGE_SIZE + page / FRAMES * LINK_SPACING;
}

static void map_alias(uint64_t linear, uint64_t physical, unsigned access)
{
    if (paging_map(linear, physical, access))
        return;
    result_error("no page tables are left for the aliases");
    cpu_abandon(&(struct cpu_stop){.cause = STOP_REQUESTED});
}

static void prepare_memory(void)
{
    static bool prepared;

    if (prepared)
        return;
    for (uint64_t page = CHASE_ALIAS; page < CODE_ALIAS + (uint64_t)CODE_PAGES * PAGE_SIZE; page += PAGE_SIZE)
        map_alias(page, loop_physical(page), page < CODE_ALIAS ? PAGE_WRITABLE : PAGE_EXECUTABLE);
    map_alias(HIGH_ALIAS, (uintptr_t)ibs_calls, PAGE_EXECUTABLE);
    /* One cycle through every page, with no stride for a prefetcher to follow. */
    for (unsigned link = 0, page = 0; link < CHASE_PAGES; link++) {
        ibs_links[link] = link_address(page);
        page = (5 * page + 1) % CHASE_PAGES;
        *(uint64_t *)ibs_links[link] = link_address(page);
    }
    *(uint64_t *)(WARM_ALIAS + FIRST_LINK) = link_address(0);
    prepared = true;
}

void loops_prepare_memory_types(void)
{
    uint64_t uncached = (uintptr_t)ibs_typed_pages[0], combining = (uintptr_t)ibs_typed_pages[1];

    msr_set(MSR_PAT, (msr_get(MSR_PAT) & ~BITS(39, 32)) | PAT_WRITE_COMBINING << 32);
    paging_map(uncached, uncached, PAGE_DEVICE);
    paging_map(combining, combining, PAGE_PAT_4);
    x86_write_cr3(x86_read_cr3());
    for (unsigned offset = 0; offset < sizeof(ibs_typed_pages); offset += LINE_SIZE)
        x86_flush_line((void *)(uncached + offset));
}

static void unmap_large(void)
{
    if (large.shift)
        paging_unmap(LARGE_ALIAS(large.shift), large.shift);
    large.shift = 0;
}

bool loops_map_large(enum page_shift shift)
{
    uint64_t target = (uintptr_t)ibs_calls;

    /* An address that has lost its offset looks right in the first 4 KiB, so the copy in the next serves
     * there. */
    if (!(target & BITS(PAGE_2M - 1, PAGE_4K)))
        target += PAGE_SIZE;

    bool uniform = mtrr_is_uniform(target & ~bits_mask(shift), BIT(shift));

    /* The page takes the strictest type, so the part of it that is read must have that type elsewhere too. */
    if (!uniform) {
        loops_prepare_memory_types();
        target = (uintptr_t)ibs_typed_pages[0];
    }
    /* This makes the tables that lead to the alias. */
    prepare_memory();
    unmap_large();
    cpu_defer(unmap_large);
    large.shift = shift;
    large.frame = target & ~bits_mask(shift);
    large.inside = LARGE_ALIAS(shift) + (target - large.frame);
    paging_map_sized(LARGE_ALIAS(shift), large.frame, uniform ? PAGE_EXECUTABLE : PAGE_DEVICE, shift);
    return uniform;
}

enum ibs_unit loop_unit(enum loop loop)
{
    return loop >= LOOP_WARM_CODE ? IBS_UNIT_FETCH : IBS_UNIT_OP;
}

static bool is_high(enum loop loop)
{
    return loop == LOOP_HIGH_OPS || loop == LOOP_HIGH_CODE;
}

uint64_t loop_entry(enum loop loop)
{
    uint64_t body = (uintptr_t)loops[loop].body;

    if (loop == LOOP_LARGE_CODE)
        return large.inside;
    if (is_high(loop))
        return HIGH_ALIAS + body % PAGE_SIZE;
    return loop == LOOP_COLD_CODE ? CODE_ALIAS + body % PAGE_SIZE : body;
}

/* Puts the caches and TLBs into the state that the loop is about, and returns its second argument. */
static void *set_up(enum loop loop)
{
    prepare_memory();
    for (unsigned link = 0; link < CHASE_PAGES && (loop == LOOP_CHASE || loop == LOOP_BURST); link++)
        x86_flush_line((void *)ibs_links[link]);
    if (loop == LOOP_CHASE || loop == LOOP_COLD_CODE) {
        x86_write_cr3(x86_read_cr3());
        (void)*(volatile uint64_t *)(WARM_ALIAS + FIRST_LINK);
    }
    if (loop == LOOP_RING) {
        uint64_t *ring = lines_link(LINES_SPREAD);

        partner_run(CPU_PEER, lines_modify);
        return ring;
    }
    return (void *)(loop == LOOP_LARGE_DATA ? large.inside - FIRST_LINK : WARM_ALIAS);
}

void loop_run(enum loop loop)
{
    ((window_body *)loop_entry(loop))(loops[loop].iterations, set_up(loop));
}

struct ibs_sample loop_sample(const struct pmu *pmu, enum loop loop, struct ibs_settings settings,
                              unsigned iterations)
{
    window_body *body = (window_body *)loop_entry(loop);
    void *memory = set_up(loop);

    ibs_route(false);
    ibs_start(pmu, loop_unit(loop), settings);
    body(iterations == ALL_ITERATIONS ? loops[loop].iterations : iterations, memory);
    return ibs_finish(pmu, loop_unit(loop));
}

const struct site *loop_sites(enum loop loop)
{
    return loops[loop].sites;
}

const struct site *loop_site_at(enum loop loop, uint64_t address)
{
    const struct site *site = loops[loop].sites;

    if (loop == LOOP_WARM_CODE)
        return address + FETCH_REACH >= (uintptr_t)workload_chain &&
                       address < (uintptr_t)workload_chain_cpuid + FETCH_REACH
                   ? site
                   : NULL;
    if (loop == LOOP_COLD_CODE)
        return (address - CODE_ALIAS) / PAGE_SIZE < CODE_PAGES ? site : NULL;
    if (is_high(loop))
        return address - HIGH_ALIAS < PAGE_SIZE ? site : NULL;
    if (loop == LOOP_LARGE_CODE)
        return is_in_large_page(address) ? site : NULL;
    while (site->length &&
           address - loop_entry(loop) - site->offset >= (site->kind >= SITE_FUSED_JUMP ? site->length : 1))
        site++;
    return site->length ? site : NULL;
}

uint64_t loop_operand(const struct site *site)
{
    return WARM_ALIAS + site->operand;
}

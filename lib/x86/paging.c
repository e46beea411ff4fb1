#include "lib/x86/paging.h"

#include "lib/x86/image.h"
#include "lib/x86/instructions.h"

#define TABLE_COUNT 32

static _Alignas(PAGE_SIZE) uint64_t tables[TABLE_COUNT][PTES_PER_TABLE];
static unsigned tables_used, top_shift;
static bool no_execute;

static uint64_t *leaf_entry(uint64_t linear, enum page_shift size)
{
    uint64_t *table = tables[0];

    for (unsigned shift = top_shift; shift > size; shift -= 9) {
        uint64_t *entry = &table[(linear >> shift) % PTES_PER_TABLE];

        if (!*entry) {
            if (tables_used == TABLE_COUNT)
                return NULL;
            *entry = (uintptr_t)tables[tables_used++] | PTE_PRESENT | PTE_WRITABLE | PTE_USER | PTE_ACCESSED;
        }
        table = (uint64_t *)(*entry & PTE_ADDRESS);
    }
    return &table[(linear >> size) % PTES_PER_TABLE];
}

bool paging_map_sized(uint64_t linear, uint64_t physical, unsigned access, enum page_shift size)
{
    uint64_t *entry = leaf_entry(linear, size);

    if (!entry)
        return false;
    /* PEBS and BTS cannot set the accessed and dirty bits themselves. */
    *entry = (physical & PTE_ADDRESS) | PTE_PRESENT | PTE_ACCESSED | (size > PAGE_4K ? PTE_LARGE : 0) |
             (access & PAGE_WRITABLE ? PTE_WRITABLE | PTE_DIRTY : 0) | (access & PAGE_USER ? PTE_USER : 0) |
             (access & PAGE_DEVICE ? PTE_UNCACHED : 0) | (access & PAGE_PAT_4 ? PTE_PAT : 0) |
             (access & PAGE_SHADOW_STACK ? PTE_DIRTY : 0) |
             (no_execute && !(access & PAGE_EXECUTABLE) ? PTE_NO_EXECUTE : 0);
    return true;
}

bool paging_map(uint64_t linear, uint64_t physical, unsigned access)
{
    return paging_map_sized(linear, physical, access, PAGE_4K);
}

void paging_unmap(uint64_t linear, enum page_shift size)
{
    uint64_t *entry = leaf_entry(linear, size);

    if (entry)
        *entry = 0;
    x86_write_cr3(x86_read_cr3());
}

static void map_section(const char *start, const char *end, unsigned access)
{
    for (uint64_t page = (uintptr_t)start; page < (uintptr_t)end; page += PAGE_SIZE)
        paging_map(page, page, access);
}

uint64_t paging_root(void)
{
    if (!tables_used) {
        tables_used = 1;
        top_shift = x86_read_cr4() & X86_CR4_LA57 ? 48 : 39;
        no_execute = bits_test(x86_cpuid(0x80000001, 0).edx, 20);
        map_section(image_text, image_user_text, PAGE_EXECUTABLE);
        map_section(image_user_text, image_rodata, PAGE_EXECUTABLE | PAGE_USER);
        map_section(image_rodata, image_data, PAGE_READ_ONLY);
        map_section(image_data, image_user_data, PAGE_WRITABLE);
        map_section(image_user_data, image_bss, PAGE_WRITABLE | PAGE_USER);
        map_section(image_bss, image_end, PAGE_WRITABLE);
    }
    return (uintptr_t)tables[0];
}

bool paging_uses_no_execute(void)
{
    return no_execute;
}

bool paging_in_image(uint64_t address)
{
    return address >= (uintptr_t)image_text && address < (uintptr_t)image_end;
}

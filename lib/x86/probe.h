/* Instructions that may fault although CPUID offers them. Each returns the vector, or NO_FAULT. */
#pragma once

#include "lib/x86/fault.h"

int x86_probe_write_cr4(uint64_t value);

/* The low half, which has every component that we know. */
int x86_probe_read_xcr0(uint32_t *value);
int x86_probe_write_xcr0(uint32_t value);

/* The first two use the standard form, and the last two the compacted one. */
int x86_probe_xsave(void *area, uint32_t components);
int x86_probe_xrstor(const void *area, uint32_t components);
int x86_probe_xsaves(void *area, uint32_t components);
int x86_probe_xrstors(const void *area, uint32_t components);

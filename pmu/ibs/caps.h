/* What instruction-based sampling this CPU offers. */
#pragma once

#include "lib/base/bits.h"

struct pmu;

/* CPUID 0x8000001B EAX */
#define IBS_FLAGS_VALID     BIT(0)
#define IBS_FETCH           BIT(1)
#define IBS_OP              BIT(2)
#define IBS_COUNT_WRITABLE  BIT(3)
#define IBS_COUNTS_OPS      BIT(4)
#define IBS_BRANCH_TARGET   BIT(5)
#define IBS_LONG_PERIOD     BIT(6)
#define IBS_RIP_INVALID     BIT(7)
#define IBS_FUSED_FLAG      BIT(8)
#define IBS_FETCH_EXTENDED  BIT(9)
#define IBS_DATA4           BIT(10)
#define IBS_L3_MISSES       BIT(11)
#define IBS_LATENCY_FILTER  BIT(12)
#define IBS_DISABLE_BIT     BIT(13)
#define IBS_FETCH_LATENCY   BIT(14)
#define IBS_ADDRESS_FILTER  BIT(15)
#define IBS_STREAM_SOCKET   BIT(16) /* streaming stores and remote sockets */
#define IBS_SECOND_CONTROL  BITS(16, 13)
#define IBS_PAGE_SIZE_FIELD BIT(19)

struct ibs_caps {
    uint32_t features; /* the bits above; 0 without IBS */
    bool early_zen3;   /* errata 1238, 1293 and 1347 */
    bool zen6;         /* a fetch has no status without a physical address, and erratum 1606 is gone */
    /* Fields of an op sample that CPUID does not enumerate */
    bool k10;         /* the flag for a bank conflict with a store */
    bool early_flags; /* bank conflict with a load, cancelled forwarding, resync, mispredicted return */
    bool forwarding, microcode;
    bool details; /* IbsOpData3[31:20] and [63:48] */
    bool remote_node, cache_state;
};

struct ibs_caps ibs_caps_decode(const struct pmu *pmu);

/* What depends on the processor. */
#pragma once

#if defined(__TARGET_ARCH_x86)
#include "ghc/x86_64.h"
#else
#include "ghc/arm64.h"
#endif

#define ghc_base(registers) ((registers)->GHC_BASE)
#define ghc_hp(registers) ((registers)->GHC_HP)
#define ghc_r2(registers) ((registers)->GHC_R2)

/* The arguments of stat_endGC. */
#define ghc_live_words(registers) ((registers)->C_ARG3)
#define ghc_generation(registers) ((__u32)(registers)->C_ARG6)

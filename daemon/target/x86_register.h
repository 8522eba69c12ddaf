/* Zydis's registers as the processor numbers them. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdint.h>

/* The number, from 0 for rax to 15, of the general register that `name` is or is part of; `none`
 * for any other register. */
static inline uint8_t x86_general_register(ZydisRegister name, uint8_t none)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return none;
    return whole - ZYDIS_REGISTER_RAX;
}

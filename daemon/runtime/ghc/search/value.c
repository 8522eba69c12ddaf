#include "runtime/ghc/search/value.h"

struct value value_entry(enum register_name name)
{
    return (struct value){.root = name, .inputs = 1U << name};
}

struct value value_number(int64_t number)
{
    return value_plus((struct value){.root = ROOT_ZERO}, number);
}

struct value value_unknown(uint32_t inputs)
{
    return (struct value){.root = ROOT_UNKNOWN, .inputs = inputs};
}

struct value value_plus(struct value value, int64_t offset)
{
    int32_t *last = &value.offsets[value.loads];

    if (value.root == ROOT_UNKNOWN || __builtin_add_overflow(*last, offset, last))
        return value_unknown(value.inputs);
    return value;
}

struct value value_load(struct value address, uint8_t size)
{
    if (address.root == ROOT_UNKNOWN || address.loads == VALUE_LOADS_MAX)
        return value_unknown(address.inputs);
    address.loads++;
    address.load_size = size;
    return address;
}

struct value value_field(struct value base, int64_t offset)
{
    return value_load(value_plus(base, offset), sizeof(uint64_t));
}

bool value_offset_from(struct value value, struct value base, int32_t *offset)
{
    if (value.root == ROOT_UNKNOWN || value.root != base.root || value.loads != base.loads)
        return false;
    for (size_t i = 0; i < value.loads; i++) {
        if (value.offsets[i] != base.offsets[i])
            return false;
    }
    return !__builtin_sub_overflow(value.offsets[value.loads], base.offsets[base.loads], offset);
}

bool value_equal(struct value left, struct value right)
{
    int32_t offset;

    return value_offset_from(left, right, &offset) && offset == 0;
}

uint64_t value_as_address(struct value value)
{
    bool known = value.root == ROOT_ZERO && value.loads == 0 && value.offsets[0] > 0;

    return known ? value.offsets[0] : 0;
}

uint64_t value_as_global(struct value value)
{
    bool known = value.root == ROOT_ZERO && value.loads == 1 && value.offsets[0] > 0;

    return known && value.offsets[1] == 0 ? value.offsets[0] : 0;
}

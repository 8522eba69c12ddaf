/* Spends its time in a template, an inlined method and an operator. */
#include "../workload.h"

namespace shop
{

volatile long calls;

struct Till {
    __attribute__((noinline)) void operator()(long duration_us) const
    {
        spin_us(duration_us);
    }
};

template <typename Item> struct Basket {
    __attribute__((always_inline)) void weigh(Item duration_us)
    {
        Till()(duration_us);
        calls = calls + 1;
    }

    __attribute__((noinline)) void pay(Item duration_us)
    {
        weigh(duration_us);
    }
};

} // namespace shop

static void buy(char **arguments)
{
    shop::Basket<long>().pay(number(arguments[0]));
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"buy", 1, buy}, {}};

    return workload_main(argc, argv, commands);
}

// C++ with no markers, whose functions throw, catch and clean up.
#include <stdexcept>

#include "workload.h"

#define WHOLE __attribute__((noinline))

static volatile long cleanups;

namespace shop
{
struct Guard {
    ~Guard()
    {
        cleanups = cleanups + 1;
    }
};

struct Cart {
    long total = 0;

    WHOLE long add(long price);
    WHOLE long add(double price);
    WHOLE long checkout(long price);
};

long Cart::add(long price)
{
    Guard guard;

    if (price % 4 == 0)
        throw std::runtime_error("sold out");
    return total += price;
}

long Cart::add(double price)
{
    return total += static_cast<long>(price);
}

long Cart::checkout(long price)
{
    try {
        return add(price) + 1;
    } catch (const std::runtime_error &) {
        return -1;
    }
}

template <typename Number> WHOLE Number twice(Number value)
{
    return value + value;
}
} // namespace shop

static void buy(char **arguments)
{
    shop::Cart cart;
    long sum = 0;

    for (long i = 0; i < number(arguments[0]); i++)
        sum += cart.checkout(i) + cart.add(0.5 * static_cast<double>(i)) + shop::twice(i);
    printf("{\"sum\": %ld, \"cleanups\": %ld}", sum, cleanups);
}

int main(int argc, char **argv)
{
    static const command commands[] = {{"buy", 1, buy}, {nullptr, 0, nullptr}};

    return workload_main(argc, argv, commands);
}

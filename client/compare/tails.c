#include "compare/tails.h"

#include <math.h>

/* Past these the distributions are as good as normal, and the fraction would converge slowly. */
#define MAX_DEGREES 1e5
#define MAX_EXACT_VARIANCE 1e4
#define MAX_TERMS 1000

static double off_zero(double value)
{
    return fabs(value) < 1e-300 ? 1e-300 : value;
}

/* The continued fraction of the incomplete beta function, by Lentz's method. */
static double beta_fraction(double x, double a, double b)
{
    double result = 1, above = 1, below = 0;

    for (int n = 1; n < MAX_TERMS; n++) {
        double m = floor(n / 2.0);
        double term = (n % 2 ? -(a + m) * (a + b + m) : m * (b - m)) * x / ((a + n - 1) * (a + n));

        below = 1 / off_zero(1 + term * below);
        above = off_zero(1 + term / above);
        result *= above * below;
        if (fabs(above * below - 1) < 1e-12)
            break;
    }
    return result;
}

/* The regularised incomplete beta function. */
static double beta(double x, double a, double b)
{
    double front = exp(lgamma(a + b) - lgamma(a) - lgamma(b) + a * log(x) + b * log1p(-x));

    return x < (a + 1) / (a + b + 2) ? front / (a * beta_fraction(x, a, b))
                                     : 1 - front / (b * beta_fraction(1 - x, b, a));
}

double tails_student(double tail, double degrees)
{
    double low = 1e-3, high = 1e12;

    degrees = fmin(degrees, MAX_DEGREES);
    while (high > low * (1 + 1e-6)) {
        double middle = sqrt(low * high);

        if (beta(degrees / (degrees + middle * middle), degrees / 2, 0.5) / 2 > tail)
            low = middle;
        else
            high = middle;
    }
    return high;
}

double tails_low_rank(double tail, double count, double quantile)
{
    double variance = count * quantile * (1 - quantile), low = 0, high = count + 1;

    if (variance > MAX_EXACT_VARIANCE)
        return floor(count * quantile - tails_student(tail, MAX_DEGREES) * sqrt(variance));
    while (high - low > 1) {
        double rank = floor((low + high) / 2);

        /* The chance that fewer than `rank` samples lie below the quantile. */
        if (beta(1 - quantile, count - rank + 1, rank) <= tail)
            low = rank;
        else
            high = rank;
    }
    return low;
}

double tails_high_rank(double tail, double count, double quantile)
{
    return count + 1 - tails_low_rank(tail, count, 1 - quantile);
}

/* The tails of Student's and of the binomial distribution. */
#pragma once

/* The value that Student's t exceeds with probability `tail`, which is below a half. */
double tails_student(double tail, double degrees);

/* The ranks, from 1, of the two order statistics of `count` samples that lie above and below a
 * quantile with a probability of at most `tail` each. Where no sample will do, the rank is 0 or
 * count + 1. */
double tails_low_rank(double tail, double count, double quantile);
double tails_high_rank(double tail, double count, double quantile);

/* A library that can reach a primop by its name, as one of Haskell code does. */
extern const char stg_setThreadAllocationCounterzh[];

const char *const primop = stg_setThreadAllocationCounterzh;

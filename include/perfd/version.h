/* Names and numbers that perfd and perfctl agree on. */
#pragma once

#define PERFD_VERSION "0.1.0"
#define PERFD_INTERFACE "io.perfd"
#define PERFD_DEFAULT_SOCKET "/run/perfd/perfd.sock"
#define PERFD_REPORT_SCHEMA 1
#define PERFD_DEFAULT_OVERHEAD_PERCENT 5

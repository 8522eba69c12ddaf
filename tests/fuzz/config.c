/* A configuration file with its event names. A refusal names the file and a line. */
#include <ctype.h>

#include "fuzz.h"
#include "rules/config_file.h"
#include "rules/rule.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct identity identity = {
        .exe = "/srv/app", .comm = "app", .unit = "app.service", .cgroup = "/a.slice/app.service"};
    static struct config config;
    int fd = fuzz_file(data, size);
    struct failure failure;
    char path[32];
    int length = snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);

    if (config_load(&config, &(struct config_source){.path = path}, &failure)) {
        REQUIRE(strncmp(failure.message, path, length) == 0 && failure.message[length] == ':');
        REQUIRE(isdigit((unsigned char)failure.message[length + 1]));
    } else {
        const struct rule *rule = rule_find(config.rules, config.rule_count, &identity);
        char service[RULE_TEXT_MAX];

        rule_service(rule, &identity, service);
        REQUIRE(service[0] && config.rule_count <= CONFIG_RULES_MAX);
    }
    close(fd);
    return 0;
}

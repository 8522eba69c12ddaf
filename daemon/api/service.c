#include "api/service.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <perfd/version.h>

#include "lib/attach_options.h"
#include "lib/memory.h"

#define SERVICE "org.varlink.service"
#define OPTIONS_PLACE "  # perfd puts the options of daemon/lib/attach_options.h here.\n"

static const unsigned char perfd_description[] = {
#include "interface.inc"
    0};

static const char service_description[] =
    "interface " SERVICE "\n"
    "method GetInfo() -> (vendor: string, product: string, version: string, url: string, "
    "interfaces: []string)\n"
    "method GetInterfaceDescription(interface: string) -> (description: string)\n"
    "error InterfaceNotFound (interface: string)\n"
    "error MethodNotFound (method: string)\n"
    "error MethodNotImplemented (method: string)\n"
    "error InvalidParameter (parameter: string)\n";

static void print_options(FILE *out, bool of_request)
{
    static const char *const types[][2] = {
        [KIND_SWITCH] = {"bool", "?bool"},        [KIND_EVENTS] = {"[]string", "?string"},
        [KIND_PERCENT] = {"?float", "?float"},    [KIND_FUNCTIONS] = {"[]string", "?[]string"},
        [KIND_PAIRS] = {"[]string", "?[]string"}, [KIND_ROUTES] = {"[]string", "?[]string"}};

    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        const struct attach_option *option = &attach_options[id];

        if (of_request)
            fprintf(out, "  # %s\n", option->wire_help ?: option->help);
        if (of_request && option->later == LATER_REFUSED)
            fputs("  # Fails with Conflict if the process is already traced otherwise.\n", out);
        if (of_request || option->in_status)
            fprintf(out, "  %s: %s,\n", option->wire, types[option->kind][of_request]);
    }
}

/* The first place for options is in Options, and the second in Process. */
static void write_description(struct writer *reply, const char *description)
{
    const char *rest = description, *place;
    char *text;
    size_t bytes;
    FILE *out = memory_checked(open_memstream(&text, &bytes));

    for (; (place = strstr(rest, OPTIONS_PLACE)); rest = place + strlen(OPTIONS_PLACE)) {
        fwrite(rest, 1, place - rest, out);
        print_options(out, rest == description);
    }
    fputs(rest, out);
    fclose(out);
    write_text(reply, "description", text);
    free(text);
}

static const char *description_of(const char *interface)
{
    if (strcmp(interface, PERFD_INTERFACE) == 0)
        return (const char *)perfd_description;
    return strcmp(interface, SERVICE) == 0 ? service_description : NULL;
}

static void get_info(struct call *call)
{
    struct writer *out = call_begin_reply(call);

    write_text(out, "vendor", "The perfctl authors");
    write_text(out, "product", "perfd");
    write_text(out, "version", PERFD_VERSION);
    write_text(out, "url", "man:perfd(8)");
    write_open(out, "interfaces", '[');
    write_text(out, NULL, SERVICE);
    write_text(out, NULL, PERFD_INTERFACE);
    write_close(out, ']');
    call_reply(call);
}

static void get_description(struct call *call)
{
    const char *interface = json_string_value(json_object_get(call->parameters, "interface"));

    if (!interface) {
        call_error(call, SERVICE ".InvalidParameter", "parameter", "interface");
    } else if (!description_of(interface)) {
        call_error(call, SERVICE ".InterfaceNotFound", "interface", interface);
    } else {
        write_description(call_begin_reply(call), description_of(interface));
        call_reply(call);
    }
}

void service_call(struct call *call)
{
    const char *dot = strrchr(call->method, '.');
    char interface[256];

    snprintf(interface, sizeof(interface), "%.*s", dot ? (int)(dot - call->method) : 0,
             call->method);
    if (strcmp(call->method, SERVICE ".GetInfo") == 0)
        get_info(call);
    else if (strcmp(call->method, SERVICE ".GetInterfaceDescription") == 0)
        get_description(call);
    else if (dot && !description_of(interface))
        call_error(call, SERVICE ".InterfaceNotFound", "interface", interface);
    else
        call_error(call, SERVICE ".MethodNotFound", "method", call->method);
}

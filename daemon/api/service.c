#include "api/service.h"

#include <stdio.h>
#include <string.h>

#include <perfd/version.h>

#define SERVICE "org.varlink.service"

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
        write_text(call_begin_reply(call), "description", description_of(interface));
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

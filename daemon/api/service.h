/* org.varlink.service, through which generic clients discover the interface. */
#pragma once

#include "api/server.h"

/* Answers any call outside perfd's own methods, with an error if need be. */
void service_call(struct call *call);

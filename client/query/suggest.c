#include "query/suggest.h"

#include "lib/listening.h"
#include "support/text.h"

#define CURE "if it serves HTTP, add --http to measure each request, with no markers"

void suggest_http(pid_t pid)
{
    struct listening listening = {0};
    int port = listening_port(&listening, pid);

    listening_clear(&listening);
    if (port == LISTENING_UNIX)
        text_say("process %d listens on a UNIX socket; " CURE, pid);
    else if (port > 0)
        text_say("process %d listens on port %d; " CURE, pid, port);
}

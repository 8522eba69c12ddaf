/* An HTTP server on a free port of loopback, which it prints. A request takes WORK_US of CPU time,
 * inside a window. */
#include <netinet/in.h>
#include <sys/socket.h>

#include <perfmark.h>

#include "workload.h"

#ifndef WORK_US
#define WORK_US 200
#endif

/* Takes each read for one request, as wrk sends them. */
static void *serve(void *argument)
{
    static const char reply[] = "HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n";
    int fd = (int)(long)argument;
    char request[1024];

    while (read(fd, request, sizeof(request)) > 0) {
        perfmark_start("GET /");
        spin_us(WORK_US);
        perfmark_end("GET /");
        send(fd, reply, sizeof(reply) - 1, MSG_NOSIGNAL);
    }
    close(fd);
    return NULL;
}

int main(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 64) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    printf("%d\n", ntohs(address.sin_port));
    fflush(stdout);
    for (;;) {
        long fd = accept(listener, NULL, NULL);
        pthread_t thread;

        CHECK(fd >= 0);
        CHECK(pthread_create(&thread, NULL, serve, (void *)fd) == 0);
        pthread_detach(thread);
    }
}

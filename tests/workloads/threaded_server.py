"""
Python's own HTTP server, with a thread for each connection, on a free port of loopback, which it
prints. /spin/N computes for N ms, and /sleep/N sleeps as long. Both answer with the CPU time that
the connection's thread has used so far.
"""

import http.server
import time


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        action, _, amount = self.path.partition("?")[0][1:].partition("/")
        if action == "spin":
            until_ns = time.thread_time_ns() + int(amount) * 1_000_000
            while time.thread_time_ns() < until_ns:
                pass
        elif action == "sleep":
            time.sleep(int(amount) / 1000)
        body = b"%d" % time.thread_time_ns()
        self.send_response({"spin": 200, "sleep": 200, "fail": 503}.get(action, 404))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 128


server = Server(("127.0.0.1", 0), Handler)
print(server.server_address[1], flush=True)
server.serve_forever()
